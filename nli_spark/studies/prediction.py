"""Scores documents with a model, wherever they are."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from nli_spark.annotation.annotating import Engine, serves, warn_if_foreign
from nli_spark.corpus.reading import Input
from nli_spark.corpus.schema import DOCUMENTS
from nli_spark.learn.calibration import describe_prior
from nli_spark.learn.model import Model, ranked
from nli_spark.rows import DriverRows, Rows, SparkRows
from nli_spark.run import Run
from nli_spark.text.words import words

CONFIDENCE = pa.schema(
    [("confidence", pa.float64()), ("ranking", pa.string()), ("flags", pa.string()), ("prior", pa.string())]
)
RESERVED_COLUMNS = ("id", "source", "predicted", *CONFIDENCE.names)
CARRIED = [name for name in DOCUMENTS.names if name not in ("text", "conllu")]
# Fewer characters than this are annotated sooner than Spark starts.
MOST_ANNOTATED_ON_THE_DRIVER = 500_000


def _score_column(number: int) -> str:
    """Scores travel under numbered names, so that no label has to be a valid column name in Spark."""
    return f"score_{number}"


def annotated_for(run: Run, source: Input, model: Model, *, lazily: bool = False) -> Rows:
    """The source's rows, with annotation by the model's own annotator if it has one.

    With `lazily`, the rows may not depend on the run's scratch space, and so bypass the cache.
    """
    annotator, rows = model.annotator, source.rows
    if annotator is None or serves(source.annotator, annotator, annotator.layers):
        return rows
    engine = Engine.start(run, annotator, annotator.layers)
    warn_if_foreign(run, annotator, [words(text) for text in rows.head("text", 200)])
    is_small = isinstance(rows, DriverRows) and rows.table["text"].nbytes <= MOST_ANNOTATED_ON_THE_DRIVER
    if lazily or (is_small and annotator.kind == "spacy"):
        return engine.annotate_lazily(rows)
    return engine.annotate({source.name: rows}, DOCUMENTS)[source.name]


def answer_columns(model: Model) -> dict[str, str]:
    """The columns of `score_rows` that users get, by the names that they get them under."""
    scores = {label: _score_column(number) for number, label in enumerate(model.labels)}
    more = CONFIDENCE.names if model.recipe.gives_probabilities else []
    return {"predicted": "predicted", **scores} | {name: name for name in more}


def score_rows(rows: Rows, model: Model) -> Rows:
    """Replace `text` by `length`, `predicted`, a score for each label and the columns of CONFIDENCE."""
    scores = [(_score_column(number), pa.float64()) for number in range(len(model.labels))]
    answer = [("length", pa.int64()), ("predicted", pa.string()), *scores, *CONFIDENCE]
    schema, get_model = pa.schema([*map(DOCUMENTS.field, CARRIED), *answer]), _shared(rows, model)

    def score(documents: pa.RecordBatch) -> pa.RecordBatch:
        model = get_model()
        scores, lengths, answers, flags = model.score(documents)
        rankings = [" > ".join(model.labels[one] for one in ranked(row)) for row in scores]
        numbers = [pa.array(column, mask=lengths == 0) for column in (*scores.T, scores.max(axis=1))]
        remarks = [
            pa.array(np.array(rankings, object), pa.string(), mask=lengths == 0),
            list(map(" ".join, flags)),
            [describe_prior(model.recipe.prior)] * len(lengths),
        ]
        columns = [*documents.select(CARRIED).columns, lengths, answers, *numbers, *remarks]
        return pa.RecordBatch.from_arrays(columns, schema=schema)

    return rows.map(score, schema)


def _shared(rows: Rows, model: Model) -> Callable[[], Model]:
    if not isinstance(rows, SparkRows):
        return lambda: model
    broadcast = rows.frame.sparkSession.sparkContext.broadcast(model)
    return lambda: broadcast.value
