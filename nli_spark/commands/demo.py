"""The `demo` job, which runs `sweep`, `train`, `predict` and `evaluate` on a synthetic sample."""

import shlex
from dataclasses import replace

import pyarrow as pa

from nli_spark.commands import evaluate, sweep
from nli_spark.commands.configuring import configure
from nli_spark.commands.job import OUTPUT_KEYS, TRAINING_KEYS, Job, Outcome, recipe_fitting_work
from nli_spark.commands.outputs import output_folder
from nli_spark.commands.predicting import predict_inputs
from nli_spark.commands.run import InMemoryInputs, Run
from nli_spark.commands.train import JOB as TRAIN
from nli_spark.commands.train import train
from nli_spark.corpus.loading import Corpus
from nli_spark.corpus.synthetic import synthetic_essays
from nli_spark.feedback.journal import Journal
from nli_spark.models.model_files import MARKER, write_model
from nli_spark.readers.conform import conform
from nli_spark.readers.reading import Input
from nli_spark.readers.schema import DOCUMENT_SCHEMA
from nli_spark.report.export import table_writer
from nli_spark.report.saved_runs import RUN_MARKER
from nli_spark.report.table import Table
from nli_spark.storage.publish import Draft, publish_folder

_SAMPLE_NAME = "synthetic-sample"
_SYNTHETIC_WARNING = "These essays and L1s are synthetic. The scores say nothing about real learners."


def main(run: Run) -> Outcome:
    run.journal.warn(_SYNTHETIC_WARNING)
    seed = run.study.seed
    with output_folder(run) as draft:
        sample = _save_as_input(run, draft, _SAMPLE_NAME, synthetic_essays(120, seed))
        corpus = run.corpus([sample], labelled=True)
        sweep_result = sweep.sweep(run, corpus)
        sweep.write_sweep(run, sweep_result, draft)
        with publish_folder(draft.folder / "model", MARKER, overwrite=False) as model_draft:
            model = train(run, corpus)
            write_model(model, model_draft)
        new_essays = _save_as_input(run, draft, "synthetic-new", synthetic_essays(1, seed + 1, "synthetic-new"))
        predictions = predict_inputs(run, [new_essays], model).table
        draft.write("predictions.csv", table_writer(predictions))
        _write_outputs_for_serve(run, draft, corpus)
    rows = zip(predictions["id"], new_essays.rows.collect()["l1"], predictions["predicted"], strict=True)
    table_rows = [[cell.as_py() or "–" for cell in row] for row in rows]
    serve_arguments = ["--model", f"{run.study.out}/best", "--results", f"{run.study.out}/results"]
    return Outcome(
        sweep.describe(sweep_result),
        [*sweep.main_tables(sweep_result), Table("New synthetic essays", ["Id", "L1", "Predicted"], table_rows, 3)],
        f"{run.study.out}; open report.html there",
        next_step=f"To explore and try it in a browser: nli-spark serve {shlex.join(serve_arguments)}",
    )


def _write_outputs_for_serve(run: Run, draft: Draft, corpus: Corpus) -> None:
    """Write an evaluation and a model for `serve` to show, using the default recipe, which gives probabilities."""
    overrides = {"corpus": f"{_SAMPLE_NAME}.jsonl", "title": run.study.title, "seed": run.study.seed}
    settings = configure(evaluate.JOB, overrides, None, run.locate)
    best_run = Run(
        evaluate.JOB, settings, InMemoryInputs(runner=run.runner), run.connection, Journal([_SYNTHETIC_WARNING])
    )
    with publish_folder(draft.folder / "results", RUN_MARKER, overwrite=False) as results_draft:
        evaluate.write_evaluation(best_run, evaluate.evaluate(best_run, corpus, {}), results_draft)
    with publish_folder(draft.folder / "best", MARKER, overwrite=False) as model_draft:
        write_model(train(replace(best_run, job=TRAIN), corpus), model_draft)


def _save_as_input(run: Run, draft: Draft, name: str, essays: list[dict[str, str]]) -> Input:
    """Return the essays as an input, and save them with the results as an example of the input format."""
    draft.write(f"{name}.jsonl", table_writer(pa.Table.from_pylist(essays), ".jsonl"))
    documents = conform(name, enumerate(essays, start=1), run.read_options())
    rows = run.runner.from_arrow(pa.Table.from_pylist(list(documents), DOCUMENT_SCHEMA))
    return Input(
        "corpus",
        "the synthetic sample",
        rows,
        run.study.limits,
        text_bytes=rows.collect().nbytes,
        cleaning=run.read_options().cleaning,
    )


_IGNORED_KEYS = ["corpus", "read", "split", "language_model"]
_KEYS = [key for key in [*TRAINING_KEYS, *OUTPUT_KEYS, "protocol", "sweep"] if key not in _IGNORED_KEYS]
JOB = Job("demo", _KEYS, recipe_fitting_work)
