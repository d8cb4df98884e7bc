"""The `sweep` job, which scores each n-gram length n and each range [1, n] for each stream."""

from dataclasses import replace
from functools import partial

from nli_spark.analysis.audit import audit_splits
from nli_spark.commands.job import FITTING_KEYS, OUTPUT_KEYS, Configuration, Job, Outcome, Work, first_ngram_block_keys
from nli_spark.commands.outputs import optional_output, write_run
from nli_spark.commands.run import Run
from nli_spark.corpus.loading import Corpus
from nli_spark.evaluation.protocols import plan_sweep
from nli_spark.evaluation.sweeping import Sweep, sweep_streams, swept_blocks
from nli_spark.evaluation.unfamiliar import check_test_familiarity
from nli_spark.feedback import progress
from nli_spark.report import score_tables
from nli_spark.report.export import rows_as_csv
from nli_spark.report.pages import sweep_files
from nli_spark.report.sweep_tables import sweep_tables
from nli_spark.report.table import Table, percent
from nli_spark.storage.publish import Draft, json_bytes
from nli_spark.text.streams import PAPER_STREAMS, stream_layers


def run_sweep(run: Run) -> Sweep:
    with optional_output(run) as draft:
        result = sweep(run, run.corpus(labelled=True))
        if draft:
            write_sweep(run, result, draft)
    return result


def main(run: Run) -> Outcome:
    run.require_location("out")
    result = run_sweep(run)
    return Outcome(describe(result), main_tables(result), f"{run.study.out}; open report.html there")


def sweep(run: Run, corpus: Corpus) -> Sweep:
    plan = plan_sweep(
        corpus.catalog, run.study.protocol, run.study.seed, run.journal, include_test=run.study.train.include_test
    )
    audit_splits(corpus.with_catalog(plan.catalog), plan.splits, run.journal, masks_names=run.settings.masks_names)
    streams, annotated_corpus = _streams(run, corpus.with_catalog(plan.catalog))
    check_test_familiarity(annotated_corpus, plan, run.recipe.preparation(), run.study.seed, run.journal)
    result = sweep_streams(annotated_corpus, plan, streams, run.recipe, run.study.sweep, run.trainer())
    record = run.record(corpus, annotated_corpus.annotator, used=plan.catalog) | result.record
    return replace(result, record=record, first=result.first and replace(result.first, record=record))


def _streams(run: Run, corpus: Corpus) -> tuple[list[str], Corpus]:
    """Return the streams to sweep, and the corpus with the annotation that they need."""
    annotate = partial(
        run.annotation.annotate_corpus, corpus, preparation=run.recipe.preparation(list(run.work.blocks))
    )
    if streams := list(dict.fromkeys(run.study.sweep.streams)):
        return streams, annotate(stream_layers(streams))
    if annotator := run.annotation.find_suitable_annotator(corpus):
        return PAPER_STREAMS, annotate(stream_layers(PAPER_STREAMS), annotator)
    run.journal.note(
        "Only the stream 'word' was run, because no spaCy pipeline is installed for the texts' language. The "
        "part-of-speech streams 'pos' and 'ocpos' need one. For English, run `nli-spark setup`."
    )
    return ["word"], corpus


def describe(result: Sweep) -> str:
    baselines = ", ".join(
        f"{name} {percent(accuracy)}%" for name, accuracy in score_tables.baselines(result.scores).items()
    )
    return f"Protocol: {result.record['protocol']['description']}. Baselines: {baselines}."


def main_tables(result: Sweep) -> list[Table]:
    return [table for name, table in sweep_tables(result).items() if name in ("best", "drop")]


def write_sweep(run: Run, result: Sweep, draft: Draft) -> None:
    progress.stage("Writing the report")
    tables = {"results.csv": result.results, "summary.csv": result.summary, "splits.csv": result.splits}
    files = {name: rows_as_csv(rows) for name, rows in tables.items()} | {"best.json": json_bytes(result.best)}
    write_run(draft, files | sweep_files(result, run.journal), result.record)


def _work(settings: Configuration) -> Work:
    recipe, options = settings.recipe, settings.study.sweep
    keys = [f"learner.{key}" for key in ["kind", *recipe.learner.own_keys]]
    keys += first_ngram_block_keys(recipe, "min_df", "weighting")
    return Work(swept_blocks(options.streams or PAPER_STREAMS, recipe, options), [recipe.learner], extra_keys=keys)


JOB = Job("sweep", [*FITTING_KEYS, *OUTPUT_KEYS, "test", "protocol", "sweep", "train"], _work)
