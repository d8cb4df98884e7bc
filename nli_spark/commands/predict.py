"""The job `predict`."""

from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nli_spark.commands.job import RUNNING, WRITING, Job, Outcome, Work
from nli_spark.commands.outputs import output_table, unless_read
from nli_spark.commands.run import Run
from nli_spark.corpus.authors import with_persons
from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.filters import Sieve, require_documents
from nli_spark.corpus.labels import Labeller
from nli_spark.corpus.reading import Input
from nli_spark.corpus.schema import FILE_ORDER
from nli_spark.corpus.survey import make_catalog
from nli_spark.errors import InputError, listing, plural
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.models.answers import answer_batch, answer_columns, require_free, scored_in
from nli_spark.models.calibration import describe_prior
from nli_spark.models.explanation import Explanation, explain, require_linear
from nli_spark.models.familiarity import misfit
from nli_spark.models.model import CAUSES, FLAGS, Model, Scored
from nli_spark.models.pooling import pool
from nli_spark.models.predictor import CARRIED, Predictor
from nli_spark.report import views
from nli_spark.report.pages import explanation_page
from nli_spark.report.tables import WRITERS
from nli_spark.runners.interface import Rows
from nli_spark.storage.publish import publish_file


@dataclass(frozen=True)
class Answers:
    table: pa.Table  # one row for each document or author, in the input's order
    catalog: Catalog
    rows: dict[str, Rows]


def main(run: Run) -> Outcome:
    explaining, overwrite = run.study.predict.explain or bool(run.study.predict.against), run.study.overwrite
    target = output_table(run) if run.study.out or explaining else None
    model = run.model
    if not target:
        table = predict(run, run.inputs(), model).table
        return Outcome(_summary(run, table, model), [describe(table, most=len(table))])

    page = target.parent / f"{target.name.rpartition('.')[0]}.html"
    if explaining:
        require_linear(model)
        _against(run, model)  # refuses an unknown L1 before the work
        unless_read(run, page)
    with (
        publish_file(target, overwrite=overwrite) as file,
        publish_file(page, overwrite=overwrite) if explaining else nullcontext() as page_file,
    ):
        answers = predict(run, run.inputs(), model)
        file.write_bytes(WRITERS[target.suffix](answers.table))
        if page_file:
            page_file.write_bytes(explanation_page(model, explanations(run, model, answers), run.journal))
    written = f"{target} and {page}" if explaining else str(target)
    return Outcome(_summary(run, answers.table, model), [describe(answers.table)], written)


def _summary(run: Run, answers: pa.Table, model: Model) -> str:
    prior = f", with the prior {describe_prior(model.recipe.prior)}" if model.recipe.gives_probabilities else ""
    return f"Scored {plural(len(answers), run.study.predict.by)}{prior}."


def predict(run: Run, inputs: list[Input], model: Model) -> Answers:
    by_author = run.study.predict.by == "author"
    wanted = answer_columns(model, with_flags=run.study.predict.flags)
    if by_author:
        require_free(model, ["author", "texts"])
    predictor = Predictor(model, run.journal, run.annotation)
    rows, tables = {}, []
    for source in inputs:
        progress.detail(f"Scoring {source.origin}")
        rows[source.name] = predictor.prepare(source)
        tables.append(predictor.score(rows[source.name]).collect().sort_by(FILE_ORDER))
    catalog = _kept(run, inputs, tables)
    table = pa.concat_tables(tables).take(catalog["number"])
    scored = scored_in(table, model)
    _report_flags(model, scored, catalog["id"], "flags" in wanted, run.journal)

    named = catalog
    about = {}
    if by_author:
        authors, named = _authors(catalog, run.journal)
        table = answer_batch(model, pool(model, scored, authors))
        about = {"author": named.to_table("author")["author"], "texts": np.bincount(authors)}
    if len(inputs) > 1:
        about["source"] = named["source"]
    columns = {name: table[column] for name, column in wanted.items()}
    return Answers(pa.table({"id": named["id"], **columns, **about}), catalog, rows)


def _kept(run: Run, inputs: list[Input], tables: list[pa.Table]) -> Catalog:
    """The documents that the filters leave, each with its `number` among the rows of all the tables."""
    study = run.study
    labeller = Labeller(study.l1, Journal())  # labels matter here only to --labels
    sieve = Sieve(labeller, study.seed, run.journal)
    catalogs = []
    first = 0
    for source, table in zip(inputs, tables, strict=True):
        catalog = make_catalog(source, table.select([*CARRIED, "length"]), labeller, run.journal)
        catalog = catalog.with_columns(number=first + np.arange(len(table)))
        catalogs.append(sieve.by_length(sieve.by_label(catalog, source.filter), source.filter))
        first += len(table)
    if study.predict.by == "author":
        catalogs = with_persons(catalogs, study.read, run.journal)
    catalog = sieve.by_length(sieve.by_label(Catalog.concatenate(catalogs), study.filter), study.filter)
    require_documents(catalog, ", ".join(source.origin for source in inputs), run.journal)
    return catalog


def _authors(catalog: Catalog, journal: Journal) -> tuple[np.ndarray, Catalog]:
    """Each text's author as a number, in order of appearance, and a row for each author with their name as its id."""
    if not catalog.has("person"):
        raise InputError("--by author needs authors, and no text has one. Name their column with --column author=NAME.")
    if anonymous := int((catalog["person"] == "").sum()):
        journal.note(f"No author is known for {plural(anonymous, 'text')}, each of which has its own answer.")
    numbers: dict[str | int, int] = {}
    authors = np.array([numbers.setdefault(name or row, len(numbers)) for row, name in enumerate(catalog["person"])])
    first = catalog.take(np.unique(authors, return_index=True)[1])
    named = first.take(first["person"] != "")
    are_distinct = len({*zip(named["source"], named["author"], strict=True)}) == len(named)
    names = first["author" if are_distinct else "person"]
    return authors, first.with_columns(id=np.where(first["person"] == "", first["id"], names))


def _report_flags(model: Model, scored: Scored, ids: np.ndarray, are_written: bool, journal: Journal) -> None:
    if empty := int((scored.lengths == 0).sum()):
        journal.note(f"No answer for {plural(empty, 'text')} with no words.")
    for flag, meaning in FLAGS.items():
        flagged = ids[scored.raised[flag]]
        if len(flagged):
            journal.note(f"Flagged {plural(len(flagged), 'text')} as {flag}, for {meaning}: {listing(flagged, 3)}.")
            if not are_written:
                journal.note("--flags adds each text's flags to the output.")
    is_unjudged = ~model.can_judge(scored.lengths, scored.raised) & (scored.lengths > 0)
    for is_foreign, cause in CAUSES.items():
        if len(named := ids[is_unjudged & (scored.raised["foreign"] == is_foreign)]):
            journal.note(f"No answer for {plural(len(named), 'text')} with {cause}: {listing(named, 3)}.")
    if found := misfit(int(scored.raised["unfamiliar"].sum()), len(ids)):
        journal.warn(
            f"The model does not fit this data: {found}. Trust none of these answers, and train on texts of this kind."
        )


def explanations(run: Run, model: Model, answers: Answers) -> list[Explanation]:
    worded = np.flatnonzero(answers.catalog["length"] > 0)
    most = run.study.predict.explained_texts
    if len(worded) > most:
        run.journal.note(f"The page explains the first {most:,} texts. --set predict.explained_texts=N changes that.")
    first = answers.catalog.take(worded[:most])
    against = _against(run, model)
    found = []
    for source, rows in answers.rows.items():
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


def describe(predictions: pa.Table, most: int = 10) -> views.View:
    answers = predictions["predicted"].fill_null("–").to_pylist()
    if len(answers) > most:
        return views.label_counts("Predictions", dict(Counter(answers).most_common()))
    columns = {"Id": predictions["id"].to_pylist(), "L1": answers}
    columns |= {
        name.title(): predictions[name].fill_null("").to_pylist()
        for name in ("candidates", "flags")
        if name in predictions.column_names and any(predictions[name].to_pylist())
    }
    texts = len(columns)
    if "confidence" in predictions.column_names:
        columns["Confidence (%)"] = list(map(views.percent, predictions["confidence"].to_pylist()))
    return views.View("Predictions", list(columns), list(map(list, zip(*columns.values(), strict=True))), texts)


_KEYS = [*RUNNING, *WRITING, "corpus", "read", "limits", "l1", "cache", "annotator.model", "language_model"]
_KEYS += ["model", "predict", "prior", "min_confidence", "coverage"]
_KEYS += ["filter.where", "filter.labels", "filter.min_words", "filter.max_words"]
JOB = Job("predict", main, _KEYS, lambda settings: Work(model_at=settings.study.model), uses_model=True, is_light=True)
