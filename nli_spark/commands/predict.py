"""The `predict` job, which predicts the L1 of each text or author with a saved model."""

from collections import Counter
from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa

from nli_spark.commands.job import OUTPUT_KEYS, RUNNER_KEYS, Job, Outcome, Work
from nli_spark.commands.outputs import (
    output_table_location,
    parquet_folder,
    require_not_an_input,
    wants_parquet_folder,
    write_run,
)
from nli_spark.commands.predicting import RunPredictions, predict_inputs
from nli_spark.commands.run import Run
from nli_spark.corpus.strings import Strings
from nli_spark.errors import InputError, plural, quote_list
from nli_spark.feedback import progress
from nli_spark.models.calibration import describe_prior
from nli_spark.models.explanation import Explanation, explain, require_linear
from nli_spark.models.model import Model
from nli_spark.models.prediction_table import read_flag_masks
from nli_spark.models.provenance import prediction_summary
from nli_spark.readers.files import stem
from nli_spark.readers.schema import FILE_ORDER
from nli_spark.report import score_tables
from nli_spark.report.export import table_writer
from nli_spark.report.pages import explanation_page
from nli_spark.report.saved_runs import RUN_FORMAT, RUN_MARKER
from nli_spark.report.table import Table, percent
from nli_spark.storage.publish import json_bytes, publish_file

_SUMMARY_SCHEMA = pa.schema([("predicted", pa.string())])
_MAX_ROWS_SHOWN = 10
_PRIOR_MEANINGS = {
    "training": "Each L1 was assumed to be as common as in the training texts",
    "halfway": "L1s with few training texts were weighted up",
    "equal": "All L1s were assumed to be equally common",
}


def main(run: Run) -> Outcome:
    study = run.study
    should_explain = study.predict.explain or bool(study.predict.against)
    if not (study.out or should_explain):
        table = _predict(run).table
        return Outcome(_summary(run, table), [describe(table, max_rows=len(table))])

    target = run.require_location("out") if wants_parquet_folder(run) else output_table_location(run)
    page = target.parent / f"{stem(target.name)}.html"
    model = run.model
    if should_explain:
        require_linear(model)
        _contrast_label(run, model)  # reject an unknown L1 before any scoring
        require_not_an_input(run, page)
    with ExitStack() as outputs:
        page_file = outputs.enter_context(publish_file(page, overwrite=study.overwrite)) if should_explain else None
        predict_to_output = _predict_to_folder if wants_parquet_folder(run) else _predict_to_file
        predictions, table = predict_to_output(run, outputs)
        if page_file:
            page_file.write_bytes(explanation_page(model, explanations(run, model, predictions), run.journal))
    return Outcome(_summary(run, table), [describe(table)], f"{target} and {page}" if should_explain else str(target))


def _predict(run: Run, *, distributed: bool = False) -> RunPredictions:
    model = run.model
    progress.announce(
        f"Predicting with version {model.version} of {run.study.model}, whose recipe is {model.recipe.name}"
    )
    return predict_inputs(run, run.inputs(), model, distributed=distributed)


def _predict_to_file(run: Run, outputs: ExitStack) -> tuple[RunPredictions, pa.Table]:
    """Write the predictions to a single file, and then the run's record, which replaces any earlier record."""
    target = output_table_location(run)
    record_file = outputs.enter_context(publish_file(target.parent / f"{target.name}.{RUN_MARKER}", overwrite=True))
    file = outputs.enter_context(publish_file(target, overwrite=run.study.overwrite))
    predictions = _predict(run)
    table = predictions.table
    file.write_bytes(table_writer(table, target.suffix))
    record_file.write_bytes(json_bytes(RUN_FORMAT | _record(run, predictions, table)))
    return predictions, table


def _predict_to_folder(run: Run, outputs: ExitStack) -> tuple[RunPredictions, pa.Table]:
    """Write the predictions as a Parquet folder, and return them with the table that the summary shows."""
    draft = outputs.enter_context(parquet_folder(run))
    predictions = _predict(run, distributed=True)
    progress.stage("Writing the answers")
    run.runner.write((predictions.rows, draft.folder))
    written = run.runner.read_parquet(draft.folder, _SUMMARY_SCHEMA).collect()
    if len(written) != predictions.count:
        raise RuntimeError(f"Only {len(written):,} of {plural(predictions.count, 'answer')} arrived in {draft.folder}.")
    write_run(draft, {}, _record(run, predictions, written))
    return predictions, predictions.table if len(written) <= _MAX_ROWS_SHOWN else written


def _record(run: Run, predictions: RunPredictions, written: pa.Table) -> dict[str, Any]:
    catalog = predictions.catalog
    flag_counts = {flag: int(mask.sum()) for flag, mask in read_flag_masks(catalog).items()}
    summary = prediction_summary(
        run.model, len(catalog), Strings.from_values(written["predicted"]).counts(), flag_counts
    )
    summary["model"]["path"] = run.study.model
    run_details = {"recipe": run.model.record["recipe"], "runner": run.runner.name, "rows": len(written)}
    return run.record(None) | run_details | summary


def _summary(run: Run, predictions: pa.Table) -> str:
    recipe = run.model.recipe
    name = describe_prior(recipe.prior)
    meaning = _PRIOR_MEANINGS.get(name, "The L1s were weighted as specified")
    prior = f" {meaning} (--prior {name})." if recipe.gives_probabilities else ""
    labels = run.model.labels
    return (
        f"Scored {plural(len(predictions), run.study.predict.by)}.{prior} Every answer is one of the model's "
        f"{len(labels):,} languages ({quote_list(labels, 12)}): it cannot recognise any other."
    )


def explanations(run: Run, model: Model, predictions: RunPredictions) -> list[Explanation]:
    """Explain the predictions for the first `predict.explained_texts` texts that contain words."""
    non_empty = np.flatnonzero(predictions.catalog["length"] > 0)
    max_texts = run.study.predict.explained_texts
    if len(non_empty) > max_texts:
        run.journal.note(
            f"The HTML page explains only the first {plural(max_texts, 'text')}. To explain more, pass --set "
            "predict.explained_texts=N."
        )
    explained = predictions.catalog.take(non_empty[:max_texts])
    against = _contrast_label(run, model)
    results = []
    for source, rows in predictions.prepared.items():
        from_source = explained.take(explained["source"] == source)
        table = rows.join(pa.table({"key": from_source["key"]}), "key").collect().sort_by(FILE_ORDER)
        documents = (table.slice(row, 1).to_batches()[0] for row in range(len(table)))
        results += [
            explain(model, text_id, document, against)
            for text_id, document in zip(from_source["id"], documents, strict=True)
        ]
    return results


def _contrast_label(run: Run, model: Model) -> str | None:
    requested = run.study.predict.against
    label = requested and run.labeller.resolve(requested, model.labels)
    if requested and not label:
        raise InputError(
            f"The model does not know the L1 {requested!r}. Choose --against from {quote_list(model.labels, 20)}."
        )
    return label


def describe(predictions: pa.Table, max_rows: int = _MAX_ROWS_SHOWN) -> Table:
    labels = Strings.from_values(predictions["predicted"].fill_null("–"))
    if len(labels) > max_rows:
        return score_tables.label_counts("Predictions", dict(Counter(labels.counts()).most_common()))
    columns = {"Id": predictions["id"].to_pylist(), "L1": labels.tolist()}
    columns |= {
        name.title(): predictions[name].fill_null("").to_pylist()
        for name in ("candidates", "flags")
        if name in predictions.column_names and any(predictions[name].to_pylist())
    }
    n_text_columns = len(columns)
    if "confidence" in predictions.column_names:
        columns["Confidence (%)"] = list(map(percent, predictions["confidence"].to_pylist()))
    return Table("Predictions", list(columns), list(map(list, zip(*columns.values(), strict=True))), n_text_columns)


_KEYS = [*RUNNER_KEYS, *OUTPUT_KEYS, "corpus", "read", "limits", "l1", "cache", "annotator.model", "language_model"]
_KEYS += ["model", "predict", "prior", "min_confidence", "coverage"]
_KEYS += ["filter.where", "filter.labels", "filter.min_words", "filter.max_words", "filter.chunk_words"]
JOB = Job(
    "predict", _KEYS, lambda settings: Work(model_path=settings.study.model), uses_model=True, starts_spark_lazily=True
)
