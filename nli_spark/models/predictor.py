"""The prediction pipeline that all entry points use: jobs, Python calls, estimators, stages and the registry's gate.

`read_options`   cleans texts as the training texts were cleaned, and keeps the columns that the model reads
`prepare`        rejects input that the model cannot score, and annotates the rest
`score`          scores the texts in batches of bounded size
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import softmax

from nli_spark.annotation.annotating import TEXTS_PER_CALL, AnnotationService
from nli_spark.annotation.in_process import annotate_batch
from nli_spark.corpus.boilerplate import Boilerplate
from nli_spark.corpus.survey import require_within_limit
from nli_spark.errors import InputError, plural, quote_list
from nli_spark.features.blocks.block import required_columns
from nli_spark.features.extraction import with_cached_columns
from nli_spark.feedback.journal import Journal
from nli_spark.models.held_out_predictions import pool_evidence, within_author_correlation
from nli_spark.models.prediction_table import prediction_schema, predictions_from_table, predictions_to_arrow
from nli_spark.models.scoring import SHORT_TEXT_WORDS, FittedModel, PredictionBatch
from nli_spark.readers.corrected import CORRECTIONS_HINT
from nli_spark.readers.files import ReadOptions
from nli_spark.readers.in_memory import InMemoryTable, table_of_texts
from nli_spark.readers.reading import Input
from nli_spark.readers.schema import DOCUMENT_SCHEMA, TOO_LONG, UNCORRECTED
from nli_spark.runners.interface import Rows, slices_by_size
from nli_spark.runners.local.runner import LocalRunner
from nli_spark.runners.local.workers import Workers
from nli_spark.settings.study import Limits

# Scoring needs about 200 bytes of memory for each byte of text.
MAX_BATCH_BYTES = 500_000
# The document columns that are copied to its prediction.
PASSTHROUGH_COLUMNS = [name for name in DOCUMENT_SCHEMA.names if name not in ("text", "conllu", "extras", "others")]
_MAJORITY_FLAGS = ("unknown", "unfamiliar", "typing", "foreign")


def read_options_for_model(model: FittedModel, options: ReadOptions) -> ReadOptions:
    """Return read options that clean texts as in training and keep the columns that the model needs.

    A cleaning option that the user sets replaces the model's own, so that nothing is removed twice.
    """
    cleaning = model.cleaning
    as_trained = {"markup": cleaning.markup, "remove": list(cleaning.remove), "word_breaks": cleaning.word_breaks}
    file_options = options.file.model_copy(
        update=as_trained | options.file.model_dump(include={*as_trained}, exclude_unset=True)
    )
    limits = options.limits
    if "text_chars" not in limits.model_fields_set:
        max_chars = max(limits.text_chars, model.record["study"]["limits"]["text_chars"])
        limits = limits.model_copy(update={"text_chars": max_chars})
    needed_columns = required_columns(model.recipe.blocks)
    return replace(
        options,
        file=file_options,
        limits=limits,
        extra_columns=needed_columns,
        preferred_columns=model.training_columns,
    )


@dataclass(frozen=True)
class Predictor:
    """Validates, annotates and scores texts with one model."""

    model: FittedModel
    journal: Journal = field(default_factory=Journal)
    annotation: AnnotationService | None = None  # the run's, with its cache; if None, each batch is annotated directly

    def predict(self, source: Input) -> Rows:
        return self.score(self.prepare(source))

    def predict_table(self, data: Any, options: ReadOptions, *, is_streaming: bool = False) -> PredictionBatch:
        """Score a pandas or Arrow table in this process, keeping the order of its rows."""
        source = replace(self.read(data, options), is_streaming=is_streaming)
        return predictions_from_table(self.predict(source).collect(), self.model)

    def predict_texts(self, texts: Iterable[str | None], options: ReadOptions) -> PredictionBatch:
        """Score raw texts in this process, keeping their order."""
        return self.predict_table(table_of_texts(texts), options)

    def read(self, data: Any, options: ReadOptions) -> Input:
        table = InMemoryTable(data, read_options_for_model(self.model, options), "the texts")
        return table.read(LocalRunner(Workers()), "corpus", is_test=False)

    def prepare(self, source: Input, *, lazily: bool = False) -> Rows:
        """Validate the rows, and add the annotation and cached features that the model needs.

        With `lazily`, the returned rows can still be used after the run has ended.
        """
        model = self.model
        rows = self.validate(source)
        if model.annotator and not model.accepts_annotation(source.annotator):
            if self.annotation:
                validated = replace(source, rows=rows)
                rows = self.annotation.annotate_input(validated, model.annotator, model.preparation, lazily=lazily)
            else:
                rows = rows.map(
                    partial(annotate_batch, model.annotator, model.preparation), DOCUMENT_SCHEMA, TEXTS_PER_CALL
                )
        if self.annotation and not lazily and any(block.is_cached for block in model.recipe.blocks):
            cache = self.annotation.cache
            rows = with_cached_columns(rows, DOCUMENT_SCHEMA, model.recipe.blocks, model.preparation, cache).persist()
        return rows

    def score(self, prepared: Rows) -> Rows:
        """Score prepared rows, and return the `PASSTHROUGH_COLUMNS` followed by the prediction table's columns."""
        schema = pa.schema([*map(DOCUMENT_SCHEMA.field, PASSTHROUGH_COLUMNS), *prediction_schema(self.model)])
        return prepared.map(partial(_predict_batch, self.model, schema), schema)

    def validate(self, source: Input) -> Rows:
        """Return the rows with the training boilerplate removed, rejecting any that the model cannot score."""
        fields = sorted({name for block in self.model.recipe.blocks for name in block.needed_fields})
        if fields and not source.is_streaming:
            zeros = np.zeros(1 + len(fields), int)  # the total of no rows is a plain 0
            n_texts, *field_counts = zeros + source.rows.map_sum(partial(_count_texts_with_fields, fields))
            for name, n_with_field in zip(fields, field_counts, strict=True):
                _require_field(source.origin, name, n_texts, n_with_field)
                if n_with_field < n_texts:
                    self.journal.warn(
                        f"The model uses each text's {name}, which is missing for "
                        f"{plural(n_texts - n_with_field, 'text')}."
                    )
        if self.model.cleaning.remove and source.cleaning.remove == self.model.cleaning.remove:
            self.journal.note(
                f"Anything that matches {quote_list(source.cleaning.remove)} was removed from each text, as in "
                "training. To keep it, pass --set read.remove= (with no value)."
            )
        elif source.annotator and set(self.model.cleaning.remove) - set(source.cleaning.remove):
            self.journal.warn(
                f"Anything that matches {quote_list(self.model.cleaning.remove)} was removed from the training texts, "
                f"but it cannot be removed from {source.origin}, which is already annotated. Annotate the original "
                "texts again with the same --set read.remove=PATTERN."
            )
        rows = source.rows
        if self.model.cleaning.boilerplate and "boilerplate" not in self.journal.allowed:
            self.journal.note("Any boilerplate that was removed from the training texts was removed from these too.")
            rows = rows.map(Boilerplate(self.model.cleaning.boilerplate), DOCUMENT_SCHEMA)
        per_batch_fields = fields if source.is_streaming else []
        return rows.map(partial(_validate_batch, source.origin, source.limits, per_batch_fields), DOCUMENT_SCHEMA)


def _count_texts_with_fields(fields: list[str], documents: pa.RecordBatch) -> np.ndarray:
    """Return the number of non-empty texts, followed by how many of them have each field."""
    texts = documents.filter(pc.not_equal(documents["text"], ""))
    return np.array([len(texts), *(len(texts) - texts[name].null_count for name in fields)])


def _require_field(origin: str, name: str, n_texts: int, n_with_field: int) -> None:
    if n_texts and not n_with_field:
        raise InputError(
            f"The model uses each text's {name}, and there is none in {origin}. Give a table with that column, and "
            f"name it with --column {name}=NAME if necessary."
        )


def _validate_batch(origin: str, limits: Limits, fields: list[str], documents: pa.RecordBatch) -> pa.RecordBatch:
    too_long = documents.filter(pc.equal(documents["excluded"], TOO_LONG)).to_pylist()
    require_within_limit(origin, limits, list(map(_document_name, too_long)))
    if uncorrected := documents.filter(pc.equal(documents["excluded"], UNCORRECTED)).to_pylist():
        raise InputError(
            f"The model uses each text's corrections, but in {origin} they are missing or do not match the text for "
            f"{quote_list(map(_document_name, uncorrected), 3)}. {CORRECTIONS_HINT}"
        )
    n_texts, *field_counts = _count_texts_with_fields(fields, documents)
    for name, n_with_field in zip(fields, field_counts, strict=True):
        _require_field(origin, name, n_texts, n_with_field)
    return documents


def _document_name(document: dict[str, Any]) -> str:
    return document["id"] or f"{document['file']} row {document['row']}".strip()


def _predict_batch(model: FittedModel, schema: pa.Schema, documents: pa.RecordBatch) -> pa.RecordBatch:
    if not len(documents):
        return pa.RecordBatch.from_pylist([], schema)
    batches = slices_by_size(pc.binary_length(documents["text"]).to_numpy(), MAX_BATCH_BYTES)
    predictions = pa.concat_batches([predictions_to_arrow(model, model.score(documents[rows])) for rows in batches])
    return pa.record_batch([*documents.select(PASSTHROUGH_COLUMNS).columns, *predictions.columns], schema)


def pool_by_author(model: FittedModel, scored: PredictionBatch, authors: np.ndarray) -> PredictionBatch:
    """Combine the scores of each author's texts into one prediction per author.

    `authors` gives each text's author, numbered from 0. A text that cannot be classified is ignored, unless that is
    true of all of its author's texts.
    """
    n_authors = authors.max() + 1
    is_classifiable = model.is_classifiable(scored.lengths, scored.flag_masks)
    is_used = (scored.lengths > 0) & (is_classifiable | (np.bincount(authors, is_classifiable) == 0)[authors])
    used_authors, codes = np.unique(authors[is_used], return_inverse=True)
    held_out, shares = model.learned.held_out, model.learned.shares
    correlation = within_author_correlation(held_out, shares)
    scores = np.full((n_authors, len(model.labels)), np.nan)
    lengths = np.bincount(authors, scored.lengths * is_used, n_authors).astype(np.int64)
    if len(used_authors) and model.recipe.gives_probabilities:
        log_prior = model.discount.log_prior
        evidence = np.log(scored.scores[is_used] + 1e-300) - log_prior(scored.lengths[is_used])
        scores[used_authors] = softmax(
            pool_evidence(evidence, codes, correlation) + log_prior(lengths[used_authors]), axis=1
        )
    elif len(used_authors):
        scores[used_authors] = pool_evidence(scored.scores[is_used], codes, 1)
    n_texts = np.bincount(authors, is_used, n_authors)
    flag_masks = {
        flag: 2 * np.bincount(authors, scored.flag_masks[flag] & is_used, n_authors) > n_texts
        for flag in _MAJORITY_FLAGS
    }
    by_author = held_out.pool_by_author(shares, correlation) if held_out else None
    return model.decide(scores, lengths, flag_masks | {"short": lengths < SHORT_TEXT_WORDS}, by_author)
