"""The job `predict`."""

from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nli_spark.commands.outcome import Outcome, required
from nli_spark.commands.run import Run
from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.filters import Sieve, require_documents
from nli_spark.corpus.labels import Labeller
from nli_spark.corpus.reading import Input
from nli_spark.corpus.schema import FILE_ORDER
from nli_spark.corpus.survey import make_catalog
from nli_spark.errors import InputError, listing, plural
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.models.calibration import describe_prior
from nli_spark.models.explanation import Explanation, explain, require_linear
from nli_spark.models.model import FLAGS, Model
from nli_spark.models.prediction import CARRIED, answer_columns, score_rows
from nli_spark.registry.store import open_model
from nli_spark.report import views
from nli_spark.report.tables import WRITERS
from nli_spark.runners.interface import Rows
from nli_spark.storage.publish import publish_file


@dataclass(frozen=True)
class Answers:
    table: pa.Table  # one row for each document, in the input's order
    catalog: Catalog
    rows: dict[str, Rows]


def main(run: Run) -> Outcome:
    if not (run.study.out or run.study.predict.explain):
        model = _model(run)
        table = predict(run, run.inputs(), model).table
        return Outcome(_summary(table, model), [describe(table, most=len(table))])
    target = run.locate(required(run.study.out, "--out"))
    if target.suffix not in WRITERS:
        raise InputError(f"Cannot tell which format to write {target} in. End it in one of {listing(WRITERS)}.")
    inputs = [run.locate(source.path).uri for source in run.study.corpus]
    if target.exists() and any(f"{target.uri}/".startswith(f"{uri}/") for uri in inputs):
        raise InputError(f"{target} is the input, or is in its folder. Choose another path for --out.")
    model = _model(run)
    page = target.parent / f"{target.name.rpartition('.')[0]}.html"
    explaining, overwrite = run.study.predict.explain, run.study.overwrite
    if explaining:
        require_linear(model)
    with (
        publish_file(target, overwrite=overwrite) as file,
        publish_file(page, overwrite=overwrite) if explaining else nullcontext() as page_file,
    ):
        answers = predict(run, run.inputs(), model)
        file.write_bytes(WRITERS[target.suffix](answers.table))
        if page_file:
            from nli_spark.report.pages import explanation_page

            page_file.write_bytes(explanation_page(model, _explain(run, model, answers), run.journal))
    written = f"{target} and {page}" if explaining else str(target)
    return Outcome(_summary(answers.table, model), [describe(answers.table)], written)


def _model(run: Run) -> Model:
    return open_model(run.locate(required(run.study.model, "--model"))).deciding(run.study.decision)


def _summary(answers: pa.Table, model: Model) -> str:
    prior = f", with the prior {describe_prior(model.recipe.prior)}" if model.recipe.gives_probabilities else ""
    return f"Scored {plural(len(answers), 'text')}{prior}."


def predict(run: Run, inputs: list[Input], model: Model) -> Answers:
    labeller = Labeller(run.study.l1, Journal())  # labels matter here only to --labels
    sieve = Sieve(labeller, run.study.seed, run.journal)
    tables: list[pa.Table] = []
    catalogs, rows = [], {}
    for source in inputs:
        progress.detail(f"Scoring {source.origin}")
        rows[source.name] = run.annotation.for_model(source, model.annotator)
        scored = score_rows(rows[source.name], model).collect().sort_by(FILE_ORDER)
        catalog = make_catalog(source, scored.select([*CARRIED, "length"]), labeller, run.journal)
        catalog = catalog.with_columns(number=sum(map(len, tables)) + np.arange(len(catalog)))
        catalogs.append(sieve.by_length(sieve.by_label(catalog, source.filter), source.filter))
        tables.append(scored)
    catalog = sieve.by_length(sieve.by_label(Catalog.concatenate(catalogs), run.study.filter), run.study.filter)
    require_documents(catalog, ", ".join(source.origin for source in inputs), run.journal)
    table = pa.concat_tables(tables).take(catalog["number"])
    if empty := int((catalog["length"] == 0).sum()):
        run.journal.note(f"No answer for {plural(empty, 'text')} with no words.")
    for flag, meaning in FLAGS.items():
        if len(ids := catalog["id"][np.array([flag in flags for flags in table["flags"].to_pylist()])]):
            run.journal.note(f"Flagged {plural(len(ids), 'text')} as {flag}, for {meaning}: {listing(ids, 3)}.")
    columns = {name: table[column] for name, column in answer_columns(model).items()}
    sources = {"source": catalog["source"]} if len(inputs) > 1 else {}
    return Answers(pa.table({"id": catalog["id"], **columns, **sources}), catalog, rows)


def _explain(run: Run, model: Model, answers: Answers) -> list[Explanation]:
    worded, most = np.flatnonzero(answers.catalog["length"] > 0), run.study.predict.explained_texts
    if len(worded) > most:
        run.journal.note(f"The page explains the first {most:,} texts. --set predict.explained_texts=N changes that.")
    first, explanations = answers.catalog.take(worded[:most]), []
    for source, rows in answers.rows.items():
        own = first.take(first["source"] == source)
        table = rows.lookup(own.to_table("key"), "key").collect().sort_by(FILE_ORDER)
        explanations += [
            explain(model, name, table.slice(row, 1).to_batches()[0]) for row, name in enumerate(own["id"])
        ]
    return explanations


def describe(predictions: pa.Table, most: int = 10) -> views.View:
    answers = predictions["predicted"].fill_null("–").to_pylist()
    if len(answers) > most:
        return views.label_counts("Predictions", dict(Counter(answers).most_common()))
    columns = {"Id": predictions["id"].to_pylist(), "L1": answers}
    if "confidence" in predictions.column_names:
        columns["Confidence (%)"] = list(map(views.percent, predictions["confidence"].to_pylist()))
    return views.View("Predictions", list(columns), list(map(list, zip(*columns.values(), strict=True))), 2)
