"""Classification metrics, and calibration metrics for predicted probabilities.

A confusion matrix has true L1s as rows and predicted L1s as columns. It has one extra column if a system makes
predictions that are not among the L1s. A text's confidence is the probability of its predicted L1.
"""

import statistics
from collections.abc import Sequence

import numpy as np

from nli_spark.evaluation.results import Abstention, LabelScores, MeanAndSd, ReliabilityBin
from nli_spark.models.calibration import log_losses

N_BINS = 10
COVERAGE_PERCENTS = range(10, 101, 10)


def confusion_matrix(
    truth: np.ndarray, predicted: np.ndarray, n_classes: int, weights: np.ndarray | None = None
) -> np.ndarray:
    width = max(n_classes, predicted.max(initial=0) + 1)
    return np.bincount(truth * width + predicted, weights, n_classes * width).reshape(n_classes, width)


def accuracy(matrix: np.ndarray) -> float:
    return float(matrix.trace() / matrix.sum())


def macro_f1(matrix: np.ndarray) -> float:
    return float(mean_f1(matrix.diagonal(), matrix.sum(axis=1), _predicted_counts(matrix)))


def mean_recall(matrix: np.ndarray) -> float:
    """Average recall over the L1s that were tested. Unlike accuracy, it does not depend on their shares."""
    support = matrix.sum(axis=1)
    return float(np.mean(matrix.diagonal()[support > 0] / support[support > 0]))


# Metrics that are reported without an interval, each a function of the pooled confusion matrix.
OTHER_METRICS = {"mean_recall": mean_recall}


def f1(n_correct: np.ndarray, n_true: np.ndarray, n_predicted: np.ndarray) -> np.ndarray:
    """Return each L1's F1 from its counts of correct predictions, true texts and predicted texts."""
    return 2 * n_correct / np.maximum(n_true + n_predicted, 1)


def mean_f1(n_correct: np.ndarray, n_true: np.ndarray, n_predicted: np.ndarray) -> np.ndarray:
    """Average F1 along the last axis, over the L1s that are true or predicted at least once, as in scikit-learn."""
    return f1(n_correct, n_true, n_predicted).sum(axis=-1) / (n_true + n_predicted > 0).sum(axis=-1)


def scores_per_label(matrix: np.ndarray, labels: list[str]) -> dict[str, LabelScores]:
    """Return each L1's precision, recall, F1 and support. A precision or recall with a zero denominator is 0."""
    support = matrix.sum(axis=1)
    precision = matrix.diagonal() / np.maximum(_predicted_counts(matrix), 1)
    recall = matrix.diagonal() / np.maximum(support, 1)
    scores = f1(matrix.diagonal(), support, _predicted_counts(matrix))
    return {
        label: LabelScores(precision=precision[row], recall=recall[row], f1=score, support=int(support[row]))
        for row, (label, score) in enumerate(zip(labels, scores, strict=True))
    }


def mean_and_sd_over_splits(matrices: Sequence[np.ndarray]) -> dict[str, MeanAndSd]:
    """Return the mean and standard deviation of accuracy and macro-F1, given one confusion matrix per split."""
    return {
        "accuracy": mean_and_sd(list(map(accuracy, matrices))),
        "macro_f1": mean_and_sd(list(map(macro_f1, matrices))),
    }


def mean_and_sd(scores: Sequence[float]) -> MeanAndSd:
    return MeanAndSd(mean=statistics.fmean(scores), sd=statistics.stdev(scores) if len(scores) > 1 else None)


def _predicted_counts(matrix: np.ndarray) -> np.ndarray:
    return matrix.sum(axis=0)[: len(matrix)]


def reliability(probabilities: np.ndarray, truth: np.ndarray) -> list[ReliabilityBin]:
    """Return the mean confidence and the accuracy in each non-empty bin, of ten equal-width confidence bins."""
    confidence = probabilities.max(axis=1)
    is_correct = probabilities.argmax(axis=1) == truth
    bins = np.minimum((confidence * N_BINS).astype(int), N_BINS - 1)
    return [
        ReliabilityBin(texts=int(rows.sum()), confidence=confidence[rows].mean(), accuracy=is_correct[rows].mean())
        for rows in (bins == bin_index for bin_index in np.unique(bins))
    ]


def calibration_error(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """Return the expected calibration error (ECE)."""
    bins = reliability(probabilities, truth)
    return sum(row.texts * abs(row.confidence - row.accuracy) for row in bins) / len(truth)


def coverage_curve(probabilities: np.ndarray, truth: np.ndarray) -> list[Abstention]:
    """Return the coverage and accuracy at the --min-confidence thresholds that accept 10%, 20%, ... of the texts."""
    thresholds = np.quantile(
        probabilities.max(axis=1), [1 - share / 100 for share in COVERAGE_PERCENTS], method="higher"
    )
    return [abstention(probabilities, truth, threshold) for threshold in thresholds]


def abstention(probabilities: np.ndarray, truth: np.ndarray, min_confidence: float) -> Abstention:
    """Return the coverage and accuracy when the model abstains below `min_confidence`."""
    is_accepted = probabilities.max(axis=1) >= min_confidence
    accuracy = (probabilities.argmax(axis=1) == truth)[is_accepted].mean() if is_accepted.any() else None
    return Abstention(min_confidence=min_confidence, coverage=is_accepted.mean(), accuracy=accuracy)


def log_loss(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """Return the mean log loss in nats. An L1 absent from a split's training has probability 0, clipped to 1e-15."""
    return float(log_losses(probabilities, truth, min_probability=1e-15).mean())
