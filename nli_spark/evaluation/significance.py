"""Intervals for scores, and a paired test of two recipes, from resampling the tested authors."""

from typing import Any

import numpy as np

from nli_spark.evaluation import metrics
from nli_spark.evaluation.protocols import Plan
from nli_spark.evaluation.resampling import DRAWS, interval, resampled_weights

Draws = dict[str, np.ndarray]


def resampled_scores(plan: Plan, tested: np.ndarray, answers: np.ndarray, **hits: np.ndarray) -> Draws:
    """Accuracy, macro-F1 and the mean of each of `hits`. The draws depend on the rows alone, and so come in pairs."""
    classes, found = len(plan.labels), []
    cells = plan.targets[tested] * classes + answers
    for weights in resampled_weights(plan.groups[tested], 0):
        matrix = np.bincount(cells, weights, classes**2).reshape(classes, classes)
        shares = (weights @ hit / weights.sum() for hit in hits.values())
        found.append([metrics.accuracy(matrix), metrics.macro_f1(matrix), *shares])
    return dict(zip(["accuracy", "macro_f1", *hits], np.array(found).T, strict=True))


def intervals(draws: Draws) -> dict[str, list[float]]:
    return {name: interval(values).tolist() for name, values in draws.items()}


def paired_test(draws: Draws, baseline: Draws, observed: dict[str, float]) -> dict[str, Any]:
    """p is two-sided: the share of draws that are at least as far from the observed difference as 0 is."""
    tests = {}
    for name, difference in observed.items():
        differences = draws[name] - baseline[name]
        as_far = int((np.abs(differences - difference) >= abs(difference) - 1e-12).sum())
        p = (as_far + 1) / (DRAWS + 1)
        tests[name] = {"difference": difference, "interval": interval(differences).tolist(), "p": p}
    return tests
