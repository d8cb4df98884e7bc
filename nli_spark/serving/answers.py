"""Predictions in the form that the HTTP API and the Try page return."""

from collections.abc import Sequence

import pyarrow as pa
from pydantic import BaseModel, Field

from nli_spark.models.answers import answer_columns
from nli_spark.models.model import FLAGS, Model
from nli_spark.models.predictor import Predictor
from nli_spark.readers.files import ReadOptions
from nli_spark.readers.in_memory import as_texts
from nli_spark.readers.reading import Input


class Answer(BaseModel):
    predicted: str | None = Field(description="The L1, or null where the model gives no answer.")
    scores: dict[str, float] = Field(description="By L1, the highest first: probabilities, or else decision values.")
    flags: list[str] = Field(description=" ".join(f"`{flag}`: {meaning}." for flag, meaning in FLAGS.items()))
    candidates: list[str] | None = Field(description="The L1s that hold the true one as often as the coverage says.")


def texts_as_input(model: Model, texts: Sequence[str], options: ReadOptions) -> Input:
    """Wrap raw texts as an input for the predictor."""
    return Predictor(model).read(pa.table({"text": pa.array(as_texts(texts), pa.large_string())}), options)


def predict_texts(model: Model, texts: Sequence[str], options: ReadOptions) -> list[Answer]:
    """Score the texts, and return one `Answer` for each."""
    columns = answer_columns(model)
    answers = []
    for row in Predictor(model).answer(texts_as_input(model, texts, options)).collect().to_pylist():
        scores = {label: row[columns[label]] for label in model.labels if row["length"]}
        ranking = sorted(scores, key=lambda label: -scores[label])
        candidates = _candidate_labels(ranking, row["candidates"]) if model.decision.coverage else None
        in_order = {label: scores[label] for label in ranking}
        answers.append(
            Answer(predicted=row["predicted"], scores=in_order, flags=row["flags"].split(), candidates=candidates)
        )
    return answers


def _candidate_labels(ranking: list[str], joined: str | None) -> list[str]:
    """Recover the candidates as a prefix of the ranking. Splitting on `|` would fail if a label contained one."""
    return next(ranking[:size] for size in range(len(ranking) + 1) if "|".join(ranking[:size]) == (joined or ""))
