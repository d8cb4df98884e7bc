"""The `concordance` job, which shows a query's matches in context and their rate in each L1."""

from contextlib import ExitStack
from dataclasses import replace

from nli_spark.analysis.concordance import Concordance, Hits
from nli_spark.analysis.search.query import Query
from nli_spark.commands.job import ANNOTATION_KEYS, OUTPUT_KEYS, Configuration, Job, Outcome, Work
from nli_spark.commands.outputs import output_table_location, parquet_folder, wants_parquet_folder, write_run
from nli_spark.commands.run import Run
from nli_spark.commands.streams import block_for_stream, work_for_stream
from nli_spark.errors import InputError, plural
from nli_spark.report import concordance_tables
from nli_spark.report.export import table_writer
from nli_spark.storage.publish import publish_file


def main(run: Run) -> Outcome:
    result = concordance(run, every_line=False)
    return replace(describe(result, run.study.concordance.lines), written=run.study.out or "")


def concordance(run: Run, *, every_line: bool = True) -> Concordance:
    """Search the corpus for the query, and write the matching lines if the study names an output.

    Without `every_line`, the result may hold only the sample of lines that will be displayed.
    """
    options = run.study.concordance
    if not options.query.strip():
        raise InputError("The query has no word or tag. Give it after the corpus, in quotes.")
    query = Query.parse(
        options.query, options.stream, block_for_stream(options.stream, run.settings) if options.stream else None
    )
    if query.block and query.survives_normalisation and not query.block.needed_layers:
        # As in the evidence, so that each of its rows can be looked up. Other queries need the texts as typed.
        query = replace(query, preparation=run.recipe.preparation([query.block]))
    for note in query.notes:
        run.journal.note(note)
    draft = file = None
    with ExitStack() as outputs:
        if wants_parquet_folder(run):
            draft = outputs.enter_context(parquet_folder(run))
        elif run.study.out:
            file = outputs.enter_context(publish_file(output_table_location(run), overwrite=run.study.overwrite))
        corpus = run.corpus(labelled=False)
        if query.block:
            query.block.resolve_for_corpus(corpus, run.annotation, run.journal)
        hits = Hits.from_corpus(run.annotation.annotate_corpus(corpus, query.target.layers), query)
        if not hits.counts.any():
            run.journal.warn(f"Nothing matches {query.description}. {query.advice_if_unmatched}")
        lines = hits.lines().collect() if every_line or file else hits.sample(options.lines)
        if file:
            file.write_bytes(table_writer(lines, run.require_location("out").suffix))
        if draft:
            run.runner.write((hits.lines(), draft.folder))
            write_run(draft, {}, run.record(corpus))
    return Concordance(query, hits.rates(), lines)


def describe(result: Concordance, max_lines: int) -> Outcome:
    n_hits = sum(rate["hits"] for rate in result.rates)
    rates = [concordance_tables.rates(result.rates)] if n_hits else []
    lines = [concordance_tables.context_table(result.lines, max_lines, n_hits)] if n_hits and max_lines else []
    return Outcome(f"Found {plural(n_hits, 'line')} for {result.query.description}.", [*rates, *lines])


def _work(settings: Configuration) -> Work:
    name = settings.study.concordance.stream
    return replace(work_for_stream(name, block_for_stream(name, settings), settings), blocks=()) if name else Work()


JOB = Job("concordance", [*ANNOTATION_KEYS, *OUTPUT_KEYS, "even_typing", "concordance"], _work)
