"""Intervals for scores, and a paired test of two systems, from resampling the tested authors."""

from dataclasses import dataclass

import numpy as np

from nli_spark.evaluation import metrics
from nli_spark.evaluation.protocols import Plan
from nli_spark.evaluation.resampling import DRAWS, interval, resampled_weights
from nli_spark.evaluation.results import Headline, Interval, PairedTest


@dataclass(frozen=True)
class Draws:
    """They depend on the rows alone, and so those of two systems come in pairs."""

    scores: dict[str, np.ndarray]
    f1: np.ndarray  # draws × labels

    @property
    def intervals(self) -> dict[str, Interval]:
        return {name: tuple(interval(values)) for name, values in self.scores.items()}


def resampled_scores(plan: Plan, tested: np.ndarray, answers: np.ndarray, **hits: np.ndarray) -> Draws:
    """Accuracy, macro-F1 and the mean of each of `hits`."""
    truth = plan.targets[tested]
    found, by_label = [], []
    for weights in resampled_weights(plan.groups[tested], 0):
        matrix = metrics.confusion(truth, answers, len(plan.labels), weights)
        shares = (weights @ hit / weights.sum() for hit in hits.values())
        found.append([metrics.accuracy(matrix), metrics.macro_f1(matrix), *shares])
        by_label.append(metrics.f1(matrix))
    return Draws(dict(zip(["accuracy", "macro_f1", *hits], np.array(found).T, strict=True)), np.array(by_label))


def headline(plan: Plan, answers: np.ndarray) -> Headline:
    """Of answers for the plan's tested rows."""
    matrix = metrics.confusion(plan.targets[plan.tested], answers, len(plan.labels))
    intervals = resampled_scores(plan, plan.tested, answers).intervals
    return Headline(accuracy=metrics.accuracy(matrix), macro_f1=metrics.macro_f1(matrix), intervals=intervals)


def paired_test(differences: np.ndarray, observed: float) -> PairedTest:
    """p is two-sided: the share of draws that are at least as far from the observed difference as 0 is."""
    as_far = int((np.abs(differences - observed) >= abs(observed) - 1e-12).sum())
    return PairedTest(difference=observed, interval=tuple(interval(differences)), p=(as_far + 1) / (DRAWS + 1))
