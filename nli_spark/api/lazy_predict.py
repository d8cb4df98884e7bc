"""`predict` for a Spark DataFrame. Limits and filters are applied row by row, so that the result stays lazy."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from nli_spark.commands.predicting import warn_of_unseen_labels
from nli_spark.commands.run import Run
from nli_spark.corpus.filters import CorpusFilter
from nli_spark.corpus.labels import LabelNormaliser
from nli_spark.errors import InputError
from nli_spark.feedback.journal import Journal
from nli_spark.models.prediction_table import prediction_columns
from nli_spark.models.predictor import Predictor
from nli_spark.readers.schema import DOCUMENT_SCHEMA, TOO_LONG, UNCORRECTED
from nli_spark.settings.study import Filters
from nli_spark.text.words import words

_INTEGER_TYPES = ("tinyint", "smallint", "int", "bigint")
_LABEL_COUNTS_SCHEMA = pa.schema([("l1", pa.string()), ("documents", pa.int64())])


def predict_lazily(run: Run) -> Any:
    """Return a lazy DataFrame of predictions. Non-streaming input is read once first, to reject bad rows early."""
    if run.study.predict.by == "author":
        raise InputError(
            "Predictions for a Spark DataFrame cannot be combined by author. Use the command line: nli-spark predict "
            "--by author."
        )
    (source,) = run.chunk_inputs(run.inputs(), run.model)
    predictor = Predictor(run.model.with_shipped_files(run.runner.ship_files), run.journal, run.annotation)
    columns = prediction_columns(run.model, with_flags=run.study.predict.flags)
    filters = run.study.filter
    labeller = LabelNormaliser(run.study.l1, Journal())
    kept_labels = filters.labels  # a stream's labels are not known in advance, so they are matched row by row
    if not source.is_streaming:
        count_rows = (
            predictor.validate(source).map(_label_counts, _LABEL_COUNTS_SCHEMA).sum_by("l1", "documents").to_pylist()
        )
        counts = {row["l1"]: row["documents"] for row in count_rows}
        standard_names = labeller.map_labels(source.name, source.origin, counts, None)
        if kept_labels:
            kept_names = CorpusFilter(labeller, run.study.seed, run.journal).resolve_labels(
                filters, set(standard_names.values())
            )
            kept_labels = [label for label, name in standard_names.items() if name in kept_names]
        kept_counts = {label: counts[label] for label in kept_labels or counts if standard_names[label]}
        warn_of_unseen_labels(run.model, kept_counts, labeller, run.journal)

    rows = source.rows.map(
        partial(_filter_batch, filters, labeller, set(map(labeller.normalise, kept_labels))), DOCUMENT_SCHEMA
    )
    scored = predictor.score(predictor.prepare(replace(source, rows=rows), lazily=True))
    frame = run.runner.require_spark("A DataFrame").distribute(scored).frame
    return frame.select(frame["id"].cast(_id_type(run)), *columns.values()).toDF("id", *columns)


def _id_type(run: Run) -> str:
    """Return the type of the caller's ids if they are integers, so that a join needs no cast."""
    types = dict(run.in_memory.frames["corpus"].dtypes)
    names = [name for name in types if name == run.study.read.columns.get("id", "id")]
    is_chunked = run.study.filter.chunk_words or run.model.cleaning.chunk_words
    return types[names[0]] if names and not is_chunked and types[names[0]] in _INTEGER_TYPES else "string"


def _label_counts(documents: pa.RecordBatch) -> pa.RecordBatch:
    labels = documents["l1"].filter(documents["excluded"].is_null())
    return pa.RecordBatch.from_arrays(labels.drop_null().value_counts().flatten(), schema=_LABEL_COUNTS_SCHEMA)


def _filter_batch(
    filters: Filters, labeller: LabelNormaliser, labels: Collection[str], documents: pa.RecordBatch
) -> pa.RecordBatch:
    def is_kept(row: dict[str, Any]) -> bool:
        if row["excluded"]:
            return row["excluded"] in (TOO_LONG, UNCORRECTED)  # kept so that the predictor rejects them
        if labels and labeller.normalise(row["l1"] or "") not in labels:
            return False
        has_bounds = filters.min_words or filters.max_words
        return not has_bounds or filters.min_words <= len(words(row["text"])) <= (filters.max_words or np.inf)

    rows = documents.select(["text", "l1", "excluded"]).to_pylist()
    return documents.filter(pa.array(map(is_kept, rows), pa.bool_()))
