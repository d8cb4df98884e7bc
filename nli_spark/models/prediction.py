"""Scores documents with a model, wherever they are."""

import numpy as np
import pyarrow as pa

from nli_spark.corpus.schema import DOCUMENTS
from nli_spark.models.calibration import describe_prior
from nli_spark.models.model import Model, ranked
from nli_spark.runners.interface import Rows

CONFIDENCE = pa.schema(
    [("confidence", pa.float64()), ("ranking", pa.string()), ("flags", pa.string()), ("prior", pa.string())]
)
RESERVED_COLUMNS = ("id", "source", "predicted", *CONFIDENCE.names)
CARRIED = [name for name in DOCUMENTS.names if name not in ("text", "conllu")]


def _score_column(number: int) -> str:
    """Scores travel under numbered names, so that no label has to be a valid column name in Spark."""
    return f"score_{number}"


def answer_columns(model: Model) -> dict[str, str]:
    """The columns of `score_rows` that users get, by the names that they get them under."""
    scores = {label: _score_column(number) for number, label in enumerate(model.labels)}
    more = CONFIDENCE.names if model.recipe.gives_probabilities else []
    return {"predicted": "predicted", **scores} | {name: name for name in more}


def score_rows(rows: Rows, model: Model) -> Rows:
    """Replace `text` by `length`, `predicted`, a score for each label and the columns of CONFIDENCE."""
    scores = [(_score_column(number), pa.float64()) for number in range(len(model.labels))]
    answer = [("length", pa.int64()), ("predicted", pa.string()), *scores, *CONFIDENCE]
    schema = pa.schema([*map(DOCUMENTS.field, CARRIED), *answer])

    def score(documents: pa.RecordBatch) -> pa.RecordBatch:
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
