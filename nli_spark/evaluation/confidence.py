"""Calibration metrics for predicted probabilities. A text's confidence is the probability of its top label."""

import numpy as np

from nli_spark.evaluation.results import Abstention, Reliability
from nli_spark.models.calibration import log_losses

BINS = 10
COVERAGES = range(10, 101, 10)


def reliability(probabilities: np.ndarray, truth: np.ndarray) -> list[Reliability]:
    """Return the mean confidence and the accuracy in each non-empty bin, of ten equal-width confidence bins."""
    confidence = probabilities.max(axis=1)
    is_right = probabilities.argmax(axis=1) == truth
    bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
    return [
        Reliability(texts=int(rows.sum()), confidence=confidence[rows].mean(), accuracy=is_right[rows].mean())
        for rows in (bins == bin_index for bin_index in np.unique(bins))
    ]


def calibration_error(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """Return the expected calibration error (ECE)."""
    bins = reliability(probabilities, truth)
    return sum(row.texts * abs(row.confidence - row.accuracy) for row in bins) / len(truth)


def coverage_curve(probabilities: np.ndarray, truth: np.ndarray) -> list[Abstention]:
    """Return the coverage and accuracy at the --min-confidence thresholds that answer 10%, 20%, ... of the texts."""
    thresholds = np.quantile(probabilities.max(axis=1), [1 - share / 100 for share in COVERAGES], method="higher")
    return [abstention(probabilities, truth, threshold) for threshold in thresholds]


def abstention(probabilities: np.ndarray, truth: np.ndarray, floor: float) -> Abstention:
    """Return the coverage and accuracy when only texts with a confidence of at least `floor` are answered."""
    answered = probabilities.max(axis=1) >= floor
    accuracy = (probabilities.argmax(axis=1) == truth)[answered].mean() if answered.any() else None
    return Abstention(min_confidence=floor, coverage=answered.mean(), accuracy=accuracy)


def log_loss(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """Return the mean log loss in nats. An L1 absent from a split's training has probability 0, clipped to 1e-15."""
    return float(log_losses(probabilities, truth, least=1e-15).mean())
