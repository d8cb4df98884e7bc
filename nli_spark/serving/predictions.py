"""Predictions in the form that the HTTP API and the Try page return."""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from nli_spark.models.model import Model
from nli_spark.models.predictor import Predictor
from nli_spark.models.scoring import FLAGS
from nli_spark.readers.files import ReadOptions


class Answer(BaseModel):
    predicted: str | None = Field(description="The L1, or null where the model gives no answer.")
    scores: dict[str, float] = Field(description="By L1, the highest first: probabilities, or else decision values.")
    flags: list[str] = Field(description=" ".join(f"`{flag}`: {meaning}." for flag, meaning in FLAGS.items()))
    candidates: list[str] | None = Field(description="The fewest L1s that include the true one at the set coverage.")


def predict_texts(model: Model, texts: Sequence[str], options: ReadOptions) -> list[Answer]:
    """Score the texts, and return one `Answer` for each."""
    scored = Predictor(model).predict_texts(texts, options)
    return [
        Answer(
            predicted=label,
            scores=scored.ranked_scores(row, model.labels),
            flags=flags,
            candidates=scored.ranked_candidates(row, model.labels),
        )
        for row, (label, flags) in enumerate(zip(scored.predicted, scored.flags, strict=True))
    ]
