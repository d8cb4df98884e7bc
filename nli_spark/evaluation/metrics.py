"""Classification metrics, computed from a confusion matrix with true L1s as rows and predicted L1s as columns.

The matrix has one extra column if a system makes predictions that are not among the L1s.
"""

import statistics
from collections.abc import Sequence

import numpy as np

from nli_spark.evaluation.results import LabelScores, Spread


def confusion(truth: np.ndarray, predicted: np.ndarray, classes: int, weights: np.ndarray | None = None) -> np.ndarray:
    width = max(classes, predicted.max(initial=0) + 1)
    return np.bincount(truth * width + predicted, weights, classes * width).reshape(classes, width)


def accuracy(matrix: np.ndarray) -> float:
    return float(matrix.trace() / matrix.sum())


def macro_f1(matrix: np.ndarray) -> float:
    return float(mean_f1(matrix.diagonal(), matrix.sum(axis=1), _predicted_counts(matrix)))


def f1(right: np.ndarray, true: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Return each L1's F1 from its counts of correct predictions, true texts and predicted texts."""
    return 2 * right / np.maximum(true + given, 1)


def mean_f1(right: np.ndarray, true: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Average F1 along the last axis, over the L1s that are true or predicted at least once, as in scikit-learn."""
    return f1(right, true, given).sum(axis=-1) / (true + given > 0).sum(axis=-1)


def per_label(matrix: np.ndarray, labels: list[str]) -> dict[str, LabelScores]:
    """Return each L1's precision, recall, F1 and support. A precision or recall with a zero denominator is 0."""
    support = matrix.sum(axis=1)
    precision = matrix.diagonal() / np.maximum(_predicted_counts(matrix), 1)
    recall = matrix.diagonal() / np.maximum(support, 1)
    scores = f1(matrix.diagonal(), support, _predicted_counts(matrix))
    return {
        label: LabelScores(precision=precision[row], recall=recall[row], f1=score, support=int(support[row]))
        for row, (label, score) in enumerate(zip(labels, scores, strict=True))
    }


def over_splits(matrices: Sequence[np.ndarray]) -> dict[str, Spread]:
    """Return the mean and standard deviation of accuracy and macro-F1, given one confusion matrix per split."""
    return {"accuracy": spread(list(map(accuracy, matrices))), "macro_f1": spread(list(map(macro_f1, matrices)))}


def spread(scores: Sequence[float]) -> Spread:
    return Spread(mean=statistics.fmean(scores), sd=statistics.stdev(scores) if len(scores) > 1 else None)


def _predicted_counts(matrix: np.ndarray) -> np.ndarray:
    return matrix.sum(axis=0)[: len(matrix)]
