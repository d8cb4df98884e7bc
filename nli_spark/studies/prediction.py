"""Scores documents with a model, wherever they are."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from nli_spark.corpus.schema import DOCUMENTS
from nli_spark.learn.model import Model
from nli_spark.rows import Rows, SparkRows

RESERVED_COLUMNS = ("id", "source", "predicted")
CARRIED = [name for name in DOCUMENTS.names if name != "text"]


def score_column(number: int) -> str:
    """Scores travel under numbered names, so that no label has to be a valid column name in Spark."""
    return f"score_{number}"


def score_rows(rows: Rows, model: Model) -> Rows:
    """Replace `text` by `length`, `predicted` and a score for each label."""
    scores = [(score_column(number), pa.float64()) for number in range(len(model.labels))]
    schema = pa.schema([*map(DOCUMENTS.field, CARRIED), ("length", pa.int64()), ("predicted", pa.string()), *scores])
    get_model = _shared(rows, model)

    def score(documents: pa.RecordBatch) -> pa.RecordBatch:
        model = get_model()
        scored, lengths = model.score(documents)
        columns = [pa.array(column, mask=np.isnan(column)) for column in scored.T]
        return pa.RecordBatch.from_arrays(
            [*documents.select(CARRIED).columns, lengths, model.choose(scored), *columns], schema=schema
        )

    return rows.map(score, schema)


def _shared(rows: Rows, model: Model) -> Callable[[], Model]:
    if not isinstance(rows, SparkRows):
        return lambda: model
    broadcast = rows.frame.sparkSession.sparkContext.broadcast(model)
    return lambda: broadcast.value
