"""Scores a run's inputs with a model.

The predictions stay with the runner, and this process holds only the catalog.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from nli_spark.commands.run import Run
from nli_spark.corpus.authors import author_names, author_numbers, require_authors, with_persons
from nli_spark.corpus.catalog import Catalog, firsts
from nli_spark.corpus.filters import CorpusFilter, require_documents
from nli_spark.corpus.labels import Labeller
from nli_spark.corpus.survey import checked_catalog, columns_read, in_file_order
from nli_spark.errors import listing, plural
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.models.familiarity import unfamiliar_texts_warning
from nli_spark.models.model import Model
from nli_spark.models.prediction_table import (
    FLAG_COLUMNS,
    answer_batch,
    answer_columns,
    answer_schema,
    flag_masks,
    require_no_label_collision,
    scored_from_table,
)
from nli_spark.models.predictor import CARRIED, Predictor, pool
from nli_spark.models.scoring import CAUSES, FLAGS
from nli_spark.readers.prose import flag_non_prose
from nli_spark.readers.reading import Input
from nli_spark.readers.schema import DOCUMENTS
from nli_spark.runners.interface import Rows, partition_count_for


@dataclass(frozen=True)
class Answers:
    """The predictions for a run's inputs, with the catalog and the prepared rows of the documents that were scored."""

    rows: Rows  # one for each document or author, in the input's order
    count: int
    catalog: Catalog
    prepared: dict[str, Rows]  # by source

    @property
    def table(self) -> pa.Table:
        return self.rows.collect()


def answer(run: Run, inputs: list[Input], model: Model, *, spread: bool = False) -> Answers:
    """Score the inputs with the model, and return one prediction for each document or author.

    With `spread`, the scores are kept in scratch space and are not collected into this process.
    """
    by_author = run.study.predict.by == "author"
    wanted = answer_columns(model, with_flags=run.study.predict.flags)
    if by_author:
        require_no_label_collision(model, ["author", "texts"])
    inputs = run.chunked(inputs, model)
    predictor = Predictor(model, run.journal, run.annotation)
    prepared, scored = {}, {}
    for source in inputs:
        progress.detail(f"Scoring {source.origin}")
        prepared[source.name] = predictor.prepare(replace(source, rows=source.rows.map(flag_non_prose, DOCUMENTS)))
        rows = predictor.score(prepared[source.name])
        scored[source.name] = run.runner.spread(rows).keep() if spread else run.runner.rows(rows.collect())
    catalog = _filtered_catalog(run, inputs, scored)
    _report_flags(model, catalog, "flags" in wanted, run.journal)
    _note_text_column(model, catalog, run.journal)
    warn_of_untaught(model, catalog.counts("l1"), run.labeller, run.journal)

    numbers, named = np.arange(len(catalog)), catalog
    if by_author:
        require_authors(catalog, run.study.read, run.journal)
        numbers = author_numbers(catalog)
        named = catalog.with_columns(id=author_names(catalog)).take(firsts(numbers))
    rows = _with_answer_numbers(scored, catalog, numbers, answer_schema(model).names)
    about = named.to_table("id").append_column("number", pa.array(np.arange(len(named))))
    if by_author:
        schema = answer_schema(model).append(about.field("number"))
        rows = rows.map_ranges(
            "number", len(named), partial(_pool_by_author, model), schema, partition_count_for(len(catalog))
        )
        about = about.append_column("author", named["author"].to_arrow())
        about = about.append_column("texts", pa.array(np.bincount(numbers)))
    if len(inputs) > 1:
        about = about.append_column("source", named["source"].to_arrow())
    rows = rows.select("number", *wanted.values()).lookup(about, "number")
    columns = {"id": "id"} | wanted | {name: name for name in about.column_names[2:]}
    ordered = rows.in_order("number", len(named), partition_count_for(len(named)))
    return Answers(ordered.select(**columns), len(named), catalog, prepared)


def _filtered_catalog(run: Run, inputs: list[Input], scored: dict[str, Rows]) -> Catalog:
    """Return the catalog of the documents that pass the label and length filters."""
    study = run.study
    labeller = Labeller(study.l1, Journal())  # labels matter here only to --labels
    corpus_filter = CorpusFilter(labeller, study.seed, run.journal)
    catalogs = []
    for source in inputs:
        catalog = in_file_order(scored[source.name].select(*CARRIED, "length", *FLAG_COLUMNS.values()))
        catalog = checked_catalog(source, catalog, labeller, run.journal)
        catalogs.append(corpus_filter.by_length(corpus_filter.by_label(catalog, source.filter), source.filter))
    if study.predict.by == "author":
        catalogs = with_persons(catalogs, study.read, run.journal)
    catalog = corpus_filter.by_length(corpus_filter.by_label(Catalog.concatenate(catalogs), study.filter), study.filter)
    require_documents(catalog, ", ".join(source.origin for source in inputs), run.journal)
    return catalog


def _with_answer_numbers(scored: dict[str, Rows], catalog: Catalog, numbers: np.ndarray, columns: list[str]) -> Rows:
    """Join each scored document to its `place` in the catalog and the `number` of the prediction it belongs to."""
    by_source = []
    for source, rows in scored.items():
        places = np.flatnonzero(catalog["source"] == source)
        keys = pa.table({"key": catalog["key"][places].to_arrow(), "place": places, "number": numbers[places]})
        by_source.append(rows.select("key", *columns).lookup(keys, "key"))
    first, *others = by_source
    return first.union(*others)


def _pool_by_author(model: Model, answers: pa.Table) -> Iterator[pa.RecordBatch]:
    """Pool the scores of each author's documents into one prediction."""
    answers = answers.drop_columns(["key", "likeliest", "ranking", "prior", "candidates"]).sort_by("place")
    numbers, authors = np.unique(answers["number"].to_numpy(), return_inverse=True)
    yield answer_batch(model, pool(model, scored_from_table(answers, model), authors)).append_column(
        "number", pa.array(numbers)
    )


def warn_of_untaught(model: Model, stated: Mapping[str, int], labeller: Labeller, journal: Journal) -> None:
    """Warn about L1s that the input is labelled with but that the model was not trained on and cannot predict."""
    aliases = [
        *model.labels,
        *(
            typed
            for source in model.record["data"]["sources"]
            for typed, name in source["label_mapping"].items()
            if name in model.labels
        ),
    ]
    known = set(map(labeller.standard, aliases))
    if unknown := {label: texts for label, texts in stated.items() if labeller.standard(label) not in known}:
        journal.warn(
            f"The input gives the L1 {listing(unknown)} for {plural(sum(unknown.values()), 'text')}. The model was "
            f"never taught that L1, so it can only answer with one of its own {len(model.labels):,}."
        )


def _note_text_column(model: Model, catalog: Catalog, journal: Journal) -> None:
    trained, read = model.columns["text"], columns_read(catalog).get("text", ["text"])
    if read == trained == ["text"]:
        return
    if read == trained:
        journal.note(f"Read the column {listing(read)}, as in training. --column text=NAME names another.")
    elif trained and (catalog["row"] > 1).any():  # a file that is one text has no columns
        journal.note(f"The model was trained on the column {listing(trained)}, and here read {listing(read)}.")


def _report_flags(model: Model, catalog: Catalog, are_written: bool, journal: Journal) -> None:
    ids, lengths = catalog["id"], catalog["length"]
    raised = flag_masks(catalog)
    if empty := int((lengths == 0).sum()):
        journal.note(f"No answer for {plural(empty, 'text')} with no words.")
    for flag, meaning in FLAGS.items():
        flagged = ids[raised[flag]]
        if len(flagged):
            journal.note(f"Flagged {plural(len(flagged), 'text')} as {flag}, for {meaning}: {listing(flagged, 3)}.")
            if not are_written:
                journal.note("--flags adds each text's flags to the output.")
    is_unjudged = ~model.can_judge(lengths, raised) & (lengths > 0)
    for is_foreign, cause in CAUSES.items():
        if len(named := ids[is_unjudged & (raised["foreign"] == is_foreign)]):
            journal.note(f"No answer for {plural(len(named), 'text')} with {cause}: {listing(named, 3)}.")
    if found := unfamiliar_texts_warning(int(raised["unfamiliar"].sum()), len(ids)):
        journal.warn(
            f"The model does not fit this data: {found}. Trust none of these answers, and train on texts of this kind."
        )
