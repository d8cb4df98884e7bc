"""The `predict` job, which predicts the L1 of each text or author with a saved model."""

from collections import Counter
from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa

from nli_spark.commands.job import RUNNING, WRITING, Job, Outcome, Work
from nli_spark.commands.outputs import (
    output_table,
    parquet_folder,
    require_not_an_input,
    wants_parquet_folder,
    write_run,
)
from nli_spark.commands.predicting import Answers, answer
from nli_spark.commands.run import Run
from nli_spark.corpus.strings import Strings
from nli_spark.errors import InputError, listing, plural
from nli_spark.feedback import progress
from nli_spark.models.calibration import describe_prior
from nli_spark.models.explanation import Explanation, explain, require_linear
from nli_spark.models.model import Model
from nli_spark.models.prediction_table import flag_masks
from nli_spark.models.provenance import prediction_summary
from nli_spark.readers.files import stem
from nli_spark.readers.schema import FILE_ORDER
from nli_spark.report import score_tables
from nli_spark.report.export import table_file
from nli_spark.report.pages import explanation_page
from nli_spark.report.saved_runs import RUN_FORMAT, RUN_MARKER
from nli_spark.report.table import Table, percent
from nli_spark.storage.publish import json_bytes, publish_file

_SUMMARISED = pa.schema([("predicted", pa.string())])
_MOST_SHOWN = 10


def main(run: Run) -> Outcome:
    study = run.study
    explaining = study.predict.explain or bool(study.predict.against)
    if not (study.out or explaining):
        table = _answers(run).table
        return Outcome(_summary(run, table), [describe(table, most=len(table))])

    target = run.place("out") if wants_parquet_folder(run) else output_table(run)
    page = target.parent / f"{stem(target.name)}.html"
    model = run.model
    if explaining:
        require_linear(model)
        _against(run, model)  # reject an unknown L1 before any scoring
        require_not_an_input(run, page)
    with ExitStack() as outputs:
        page_file = outputs.enter_context(publish_file(page, overwrite=study.overwrite)) if explaining else None
        predict_to_output = _predict_to_folder if wants_parquet_folder(run) else _predict_to_file
        answers, table = predict_to_output(run, outputs)
        if page_file:
            page_file.write_bytes(explanation_page(model, explanations(run, model, answers), run.journal))
    return Outcome(_summary(run, table), [describe(table)], f"{target} and {page}" if explaining else str(target))


def _answers(run: Run, *, spread: bool = False) -> Answers:
    model = run.model
    progress.announce(
        f"Answering with version {model.version} of {run.study.model}, whose recipe is {model.recipe.name}"
    )
    return answer(run, run.inputs(), model, spread=spread)


def _predict_to_file(run: Run, outputs: ExitStack) -> tuple[Answers, pa.Table]:
    """Write the predictions to a single file, and then the run's record, which replaces any earlier record."""
    target = output_table(run)
    record = outputs.enter_context(publish_file(target.parent / f"{target.name}.{RUN_MARKER}", overwrite=True))
    file = outputs.enter_context(publish_file(target, overwrite=run.study.overwrite))
    answers = _answers(run)
    table = answers.table
    file.write_bytes(table_file(table, target.suffix))
    record.write_bytes(json_bytes(RUN_FORMAT | _record(run, answers, table)))
    return answers, table


def _predict_to_folder(run: Run, outputs: ExitStack) -> tuple[Answers, pa.Table]:
    """Write the predictions as a Parquet folder, and return them with the table that the summary shows."""
    draft = outputs.enter_context(parquet_folder(run))
    answers = _answers(run, spread=True)
    progress.stage("Writing the answers")
    run.runner.write((answers.rows, draft.folder))
    written = run.runner.read_parquet(draft.folder, _SUMMARISED).collect()
    if len(written) != answers.count:
        raise RuntimeError(f"Only {len(written):,} of {plural(answers.count, 'answer')} arrived in {draft.folder}.")
    write_run(draft, {}, _record(run, answers, written))
    return answers, answers.table if len(written) <= _MOST_SHOWN else written


def _record(run: Run, answers: Answers, written: pa.Table) -> dict[str, Any]:
    catalog = answers.catalog
    flags = {flag: int(raised.sum()) for flag, raised in flag_masks(catalog).items()}
    found = prediction_summary(run.model, len(catalog), Strings.of(written["predicted"]).counts(), flags)
    found["model"]["path"] = run.study.model
    about = {"recipe": run.model.record["recipe"], "runner": run.runner.name, "rows": len(written)}
    return run.record(None) | about | found


def _summary(run: Run, answers: pa.Table) -> str:
    recipe = run.model.recipe
    prior = f", with the prior {describe_prior(recipe.prior)}" if recipe.gives_probabilities else ""
    labels = run.model.labels
    return (
        f"Scored {plural(len(answers), run.study.predict.by)}{prior}. Every answer is one of the model's "
        f"{len(labels):,} languages ({listing(labels, 12)}): it cannot recognise any other."
    )


def explanations(run: Run, model: Model, answers: Answers) -> list[Explanation]:
    """Explain the predictions for the first `predict.explained_texts` texts that contain words."""
    non_empty = np.flatnonzero(answers.catalog["length"] > 0)
    most = run.study.predict.explained_texts
    if len(non_empty) > most:
        run.journal.note(f"The page explains the first {most:,} texts. --set predict.explained_texts=N changes that.")
    first = answers.catalog.take(non_empty[:most])
    against = _against(run, model)
    found = []
    for source, rows in answers.prepared.items():
        shown = first.take(first["source"] == source)
        table = rows.lookup(shown.to_table("key"), "key").collect().sort_by(FILE_ORDER)
        documents = (table.slice(row, 1).to_batches()[0] for row in range(len(table)))
        found += [
            explain(model, name, document, against) for name, document in zip(shown["id"], documents, strict=True)
        ]
    return found


def _against(run: Run, model: Model) -> str | None:
    asked = run.study.predict.against
    label = asked and run.labeller.resolve(asked, model.labels)
    if asked and not label:
        raise InputError(
            f"The model does not know the L1 {asked!r}. Choose --against from {listing(model.labels, 20)}."
        )
    return label


def describe(predictions: pa.Table, most: int = _MOST_SHOWN) -> Table:
    answers = Strings.of(predictions["predicted"].fill_null("–"))
    if len(answers) > most:
        return score_tables.label_counts("Predictions", dict(Counter(answers.counts()).most_common()))
    columns = {"Id": predictions["id"].to_pylist(), "L1": answers.tolist()}
    columns |= {
        name.title(): predictions[name].fill_null("").to_pylist()
        for name in ("candidates", "flags")
        if name in predictions.column_names and any(predictions[name].to_pylist())
    }
    texts = len(columns)
    if "confidence" in predictions.column_names:
        columns["Confidence (%)"] = list(map(percent, predictions["confidence"].to_pylist()))
    return Table("Predictions", list(columns), list(map(list, zip(*columns.values(), strict=True))), texts)


_KEYS = [*RUNNING, *WRITING, "corpus", "read", "limits", "l1", "cache", "annotator.model", "language_model"]
_KEYS += ["model", "predict", "prior", "min_confidence", "coverage"]
_KEYS += ["filter.where", "filter.labels", "filter.min_words", "filter.max_words", "filter.chunk_words"]
JOB = Job("predict", _KEYS, lambda settings: Work(model_at=settings.study.model), uses_model=True, is_light=True)
