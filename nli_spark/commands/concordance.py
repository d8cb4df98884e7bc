"""The job `concordance`."""

from contextlib import nullcontext
from dataclasses import replace

from nli_spark.analysis import concordance as concordances
from nli_spark.analysis.concordance import Concordance, Query
from nli_spark.commands.job import ANNOTATING, WRITING, Configuration, Job, Outcome, Work
from nli_spark.commands.outputs import output_table
from nli_spark.commands.run import Run
from nli_spark.commands.streams import block_named, work_on
from nli_spark.errors import plural
from nli_spark.report import concordance_tables
from nli_spark.report.tables import WRITERS
from nli_spark.storage.publish import publish_file


def main(run: Run) -> Outcome:
    found = concordance(run)
    return replace(describe(found, run.study.concordance.lines), written=run.study.out or "")


def concordance(run: Run) -> Concordance:
    """Also writes its lines, if the study names a file."""
    wanted = run.study.concordance
    query = Query.parse(
        wanted.query, wanted.stream, block_named(wanted.stream, run.settings) if wanted.stream else None
    )
    target = output_table(run) if run.study.out else None
    with publish_file(target, overwrite=run.study.overwrite) if target else nullcontext() as file:
        corpus = run.corpus(labelled=False)
        if query.block:
            query.block.settled(corpus, run.annotation, run.journal)
        found = concordances.concordance(run.annotation.of_corpus(corpus, query.layers), query)
        if file and target:
            file.write_bytes(WRITERS[target.suffix](found.lines))
    return found


def describe(found: Concordance, most: int) -> Outcome:
    query = found.query
    read_as = f"in the stream {query.stream}" if query.stream else "as words and tags"
    lines = [concordance_tables.in_context(found.lines, most)] if len(found.lines) and most else []
    return Outcome(
        f"Found {plural(len(found.lines), 'line')} for {' '.join(query.items)!r}, {read_as}.",
        [concordance_tables.rates(found.rates), *lines],
    )


def _work(settings: Configuration) -> Work:
    name = settings.study.concordance.stream
    return replace(work_on(name, block_named(name, settings), settings), blocks=()) if name else Work()


JOB = Job("concordance", main, [*ANNOTATING, *WRITING, "concordance"], _work)
