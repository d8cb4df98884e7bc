"""Scores a run's inputs with a model.

The predictions stay with the runner, and this process holds only the catalog.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from nli_spark.commands.run import Run
from nli_spark.corpus.authors import author_names, factorize_authors, require_authors, with_persons
from nli_spark.corpus.catalog import Catalog, first_indices
from nli_spark.corpus.filters import CorpusFilter, require_documents
from nli_spark.corpus.labels import LabelNormaliser
from nli_spark.corpus.survey import checked_catalog, collect_catalogs, columns_read
from nli_spark.errors import plural, quote_list
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.models.familiarity import unfamiliar_texts_warning
from nli_spark.models.model import Model
from nli_spark.models.prediction_table import (
    FLAG_COLUMNS,
    prediction_columns,
    prediction_schema,
    predictions_from_table,
    predictions_to_arrow,
    read_flag_masks,
    require_no_label_collision,
)
from nli_spark.models.predictor import Predictor, pool_by_author
from nli_spark.models.scoring import ABSTENTION_CAUSES, FLAGS
from nli_spark.readers.prose import flag_non_prose
from nli_spark.readers.reading import Input
from nli_spark.readers.schema import DOCUMENT_SCHEMA
from nli_spark.runners.interface import Rows, partition_count_for

# What to do about a flag on the command line. `FLAGS` names no option, because web pages show it too.
_FLAG_ADVICE = {
    "typing": " To avoid this, train the model again with --set even_typing=true.",
    "unsure": " That minimum is set by --min-confidence.",
}


@dataclass(frozen=True)
class RunPredictions:
    """The predictions for a run's inputs, with the catalog and the prepared rows of the documents that were scored."""

    rows: Rows  # one for each document or author, in the input's order
    count: int
    catalog: Catalog
    prepared: dict[str, Rows]  # by source

    @property
    def table(self) -> pa.Table:
        return self.rows.collect()


def predict_inputs(run: Run, inputs: list[Input], model: Model, *, distributed: bool = False) -> RunPredictions:
    """Score the inputs with the model, and return one prediction for each document or author.

    With `distributed`, the scores are kept in scratch space and are not collected into this process.
    """
    by_author = run.study.predict.by == "author"
    output_columns = prediction_columns(model, with_flags=run.study.predict.flags)
    if by_author:
        require_no_label_collision(model, ["author", "texts"])
    inputs = run.chunk_inputs(inputs, model)
    predictor = Predictor(model, run.journal, run.annotation)
    prepared, scored = {}, {}
    for source in inputs:
        progress.detail(f"Scoring {source.origin}")
        prepared[source.name] = predictor.prepare(
            replace(source, rows=source.rows.map(flag_non_prose, DOCUMENT_SCHEMA))
        )
        rows = predictor.score(prepared[source.name])
        scored[source.name] = (
            run.runner.distribute(rows).persist() if distributed else run.runner.from_arrow(rows.collect())
        )
    catalog = _filtered_catalog(run, inputs, scored)
    _report_flags(model, catalog, "flags" in output_columns, run.journal)
    _note_text_column(model, catalog, run.journal)
    warn_of_unseen_labels(model, catalog.counts("l1"), run.labeller, run.journal)

    prediction_ids, output_catalog = np.arange(len(catalog)), catalog
    if by_author:
        require_authors(catalog, run.study.read, run.journal)
        prediction_ids = factorize_authors(catalog)
        output_catalog = catalog.with_columns(id=author_names(catalog)).take(first_indices(prediction_ids))
    rows = _with_prediction_ids(scored, catalog, prediction_ids, prediction_schema(model).names)
    metadata = output_catalog.to_table("id").append_column("number", pa.array(np.arange(len(output_catalog))))
    if by_author:
        schema = prediction_schema(model).append(metadata.field("number"))
        rows = rows.map_ranges(
            "number", len(output_catalog), partial(_pool_by_author, model), schema, partition_count_for(len(catalog))
        )
        metadata = metadata.append_column("author", output_catalog["author"].to_arrow())
        metadata = metadata.append_column("texts", pa.array(np.bincount(prediction_ids)))
    if len(inputs) > 1:
        metadata = metadata.append_column("source", output_catalog["source"].to_arrow())
    rows = rows.select("number", *output_columns.values()).join(metadata, "number")
    columns = {"id": "id"} | output_columns | {name: name for name in metadata.column_names[2:]}
    ordered = rows.sort_by("number", len(output_catalog), partition_count_for(len(output_catalog)))
    return RunPredictions(ordered.select(**columns), len(output_catalog), catalog, prepared)


def _filtered_catalog(run: Run, inputs: list[Input], scored: dict[str, Rows]) -> Catalog:
    """Return the catalog of the documents that pass the label and length filters."""
    study = run.study
    labeller = LabelNormaliser(study.l1, Journal())  # labels matter here only to --labels
    corpus_filter = CorpusFilter(labeller, study.seed, run.journal)
    catalogs = []
    sources = [(source.origin, scored[source.name]) for source in inputs]
    for source, unchecked in zip(inputs, collect_catalogs(sources, run.runner, [*FLAG_COLUMNS.values()]), strict=True):
        catalog = checked_catalog(source, unchecked, labeller, run.journal)
        catalogs.append(
            corpus_filter.filter_by_length(corpus_filter.filter_by_label(catalog, source.filter), source.filter)
        )
    if study.predict.by == "author":
        catalogs = with_persons(catalogs, study.read, run.journal)
    catalog = corpus_filter.filter_by_length(
        corpus_filter.filter_by_label(Catalog.concatenate(catalogs), study.filter), study.filter
    )
    require_documents(catalog, ", ".join(source.origin for source in inputs), run.journal)
    return catalog


def _with_prediction_ids(
    scored: dict[str, Rows], catalog: Catalog, prediction_ids: np.ndarray, columns: list[str]
) -> Rows:
    """Join each scored document to its `place` in the catalog and the `number` of the prediction it belongs to."""
    by_source = []
    for source, rows in scored.items():
        positions = np.flatnonzero(catalog["source"] == source)
        keys = pa.table({"key": catalog["key"][positions], "place": positions, "number": prediction_ids[positions]})
        by_source.append(rows.select("key", *columns).join(keys, "key"))
    first, *others = by_source
    return first.union(*others)


def _pool_by_author(model: Model, scores: pa.Table) -> Iterator[pa.RecordBatch]:
    """Pool the scores of each author's documents into one prediction."""
    scores = scores.drop_columns(["key", "likeliest", "ranking", "prior", "candidates"]).sort_by("place")
    prediction_ids, author_codes = np.unique(scores["number"].to_numpy(), return_inverse=True)
    yield predictions_to_arrow(
        model, pool_by_author(model, predictions_from_table(scores, model), author_codes)
    ).append_column("number", pa.array(prediction_ids))


def warn_of_unseen_labels(
    model: Model, label_counts: Mapping[str, int], labeller: LabelNormaliser, journal: Journal
) -> None:
    """Warn about L1s that the input is labelled with but that the model was not trained on and cannot predict."""
    aliases = [
        *model.labels,
        *(
            alias
            for source in model.record["data"]["sources"]
            for alias, name in source["label_mapping"].items()
            if name in model.labels
        ),
    ]
    known = set(map(labeller.normalise, aliases))
    if unknown := {label: count for label, count in label_counts.items() if labeller.normalise(label) not in known}:
        journal.warn(
            f"The input gives the L1 {quote_list(unknown)} for {plural(sum(unknown.values()), 'text')}. The model can "
            f"answer only with one of the {len(model.labels):,} L1s that it was trained on, so it cannot be right "
            "about those texts."
        )


def _note_text_column(model: Model, catalog: Catalog, journal: Journal) -> None:
    training_columns, input_columns = model.training_columns["text"], columns_read(catalog).get("text", ["text"])
    if input_columns == training_columns == ["text"]:
        return
    if input_columns == training_columns:
        journal.note(
            f"Read the column {quote_list(input_columns)}, as in training. To read another column, pass --column "
            "text=NAME."
        )
    elif training_columns and (catalog["row"] > 1).any():  # a file that is one text has no columns
        journal.note(
            f"The model was trained on the column {quote_list(training_columns)}, but these texts were read from "
            f"{quote_list(input_columns)}. If that is the wrong column, pass --column text=NAME."
        )


def _report_flags(model: Model, catalog: Catalog, writes_flags: bool, journal: Journal) -> None:
    ids, lengths = catalog["id"], catalog["length"]
    masks = read_flag_masks(catalog)
    if n_empty := int((lengths == 0).sum()):
        journal.note(f"No answer for {plural(n_empty, 'text')} with no words.")
    for flag, meaning in FLAGS.items():
        flagged_ids = ids[masks[flag]]
        if len(flagged_ids):
            journal.note(
                f"Flagged {plural(len(flagged_ids), 'text')} as {flag}: {quote_list(flagged_ids, 3)}. Such a text has "
                f"{meaning}.{_FLAG_ADVICE.get(flag, '')}"
            )
            if not writes_flags:
                journal.note("To add each text's flags to the output, pass --flags.")
    has_abstained = ~model.is_classifiable(lengths, masks) & (lengths > 0)
    for is_foreign, cause in ABSTENTION_CAUSES.items():
        if len(abstained_ids := ids[has_abstained & (masks["foreign"] == is_foreign)]):
            journal.note(
                f"No answer for {plural(len(abstained_ids), 'text')}: {quote_list(abstained_ids, 3)}. Such a text has "
                f"{cause}."
            )
    if warning := unfamiliar_texts_warning(int(masks["unfamiliar"].sum()), len(ids)):
        journal.warn(
            f"The model does not fit this data: {warning}. Do not trust any of these answers. Train a model on texts "
            "of this kind instead."
        )
