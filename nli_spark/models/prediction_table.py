"""The table of a model's predictions.

Code reads its typed columns: a score and a mask for each label, and a mask for each flag. The columns `ranking`,
`flags` and `candidates` spell the same values out for users, and are never parsed.
"""

import numpy as np
import pyarrow as pa

from nli_spark.corpus.catalog import Catalog
from nli_spark.errors import InputError, quote_list
from nli_spark.models.calibration import describe_prior
from nli_spark.models.scoring import FLAGS, FittedModel, PredictionBatch, argsort_descending

CONFIDENCE_COLUMNS = ["confidence", "ranking", "flags", "prior"]
RESERVED_COLUMNS = ("id", "source", "predicted", *CONFIDENCE_COLUMNS)
FLAG_COLUMNS = {flag: f"is_{flag}" for flag in [*FLAGS, "foreign"]}


def _score_column(index: int) -> str:
    """Return a numbered name for a score column, because a label may not be a valid column name in Spark."""
    return f"score_{index}"


def _candidate_columns(model: FittedModel) -> list[str]:
    return [f"is_candidate_{index}" for index in range(len(model.labels))] if model.decision.coverage else []


def prediction_columns(model: FittedModel, *, with_flags: bool = False) -> dict[str, str]:
    """Map the name of each output column that users see to its column in `predictions_to_arrow`."""
    scores = {label: _score_column(index) for index, label in enumerate(model.labels)}
    extra_columns = []
    if model.recipe.gives_probabilities:
        extra_columns += CONFIDENCE_COLUMNS
    elif with_flags:
        extra_columns.append("flags")
    if model.decision.coverage:
        extra_columns.append("candidates")
    require_no_label_collision(model, extra_columns)
    return {"predicted": "predicted", **scores} | {name: name for name in extra_columns}


def require_no_label_collision(model: FittedModel, columns: list[str]) -> None:
    """Raise an InputError if a label has the same name as one of these output columns."""
    if colliding := [label for label in model.labels if label.lower() in columns]:
        raise InputError(
            f"The L1 {quote_list(colliding)} has the same name as a column of the output. Rename it, and train again."
        )


def prediction_schema(model: FittedModel) -> pa.Schema:
    floats = [*map(_score_column, range(len(model.labels))), "confidence"]
    strings = ["predicted", "likeliest", "ranking", "flags", "prior", "candidates"]
    other_types = {"length": pa.int64()} | dict.fromkeys(
        [*FLAG_COLUMNS.values(), *_candidate_columns(model)], pa.bool_()
    )
    return pa.schema(other_types | dict.fromkeys(floats, pa.float64()) | dict.fromkeys(strings, pa.string()))


def predictions_to_arrow(model: FittedModel, scored: PredictionBatch) -> pa.RecordBatch:
    """Convert a batch of predictions to an Arrow record batch. A text with no words gets null scores."""
    order = argsort_descending(scored.scores)
    ranking = np.array(model.labels, object)[order]
    is_empty = scored.lengths == 0
    columns = {
        "length": scored.lengths,
        **{column: scored.flag_masks[flag] for flag, column in FLAG_COLUMNS.items()},
        **{_score_column(index): pa.array(scores, mask=is_empty) for index, scores in enumerate(scored.scores.T)},
        "confidence": pa.array(scored.scores.max(axis=1), mask=is_empty),
        "predicted": scored.predicted,
        "likeliest": pa.array(ranking[:, 0], pa.string(), mask=is_empty),
        "ranking": pa.array(list(map(" > ".join, ranking)), pa.string(), mask=is_empty),
        "flags": list(map(" ".join, scored.flags)),
        "prior": [describe_prior(model.recipe.prior)] * len(order),
        "candidates": [None] * len(order),
    }
    if scored.candidates is not None:
        columns |= dict(zip(_candidate_columns(model), scored.candidates.T, strict=True))
        columns["candidates"] = format_candidates(model.labels, scored.scores, scored.candidates)
    return pa.RecordBatch.from_pydict(columns, prediction_schema(model))


def format_candidates(labels: list[str], scores: np.ndarray, candidate_masks: np.ndarray) -> list[str | None]:
    """Format each candidate set as its labels joined by "|", most probable first, or as None if it is empty."""
    pairs = zip(argsort_descending(scores), candidate_masks, strict=True)
    return ["|".join(labels[index] for index in order if is_candidate[index]) or None for order, is_candidate in pairs]


def read_flag_masks(predictions: pa.Table | Catalog) -> dict[str, np.ndarray]:
    """Return the mask of each flag, and of `foreign`, from a table that has the `FLAG_COLUMNS`."""
    return {flag: np.asarray(predictions[column]) for flag, column in FLAG_COLUMNS.items()}


def predictions_from_table(predictions: pa.Table, model: FittedModel) -> PredictionBatch:
    """Rebuild a `PredictionBatch` from the columns that `predictions_to_arrow` wrote."""
    scores = np.column_stack([predictions[_score_column(index)].to_numpy() for index in range(len(model.labels))])
    masks = [predictions[name].to_numpy() for name in _candidate_columns(model)]
    candidates = np.column_stack(masks) if masks else None
    return PredictionBatch(
        scores,
        predictions["length"].to_numpy(),
        read_flag_masks(predictions),
        predictions["predicted"].to_pylist(),
        candidates,
    )
