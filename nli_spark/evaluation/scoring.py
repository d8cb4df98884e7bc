"""Compares one setting's fits, one for each split, with the truth."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nli_spark.evaluation import metrics
from nli_spark.evaluation.protocols import Plan
from nli_spark.models.calibration import prior_shift, softmax
from nli_spark.models.fits import FitResult
from nli_spark.models.systems import RecipeResult
from nli_spark.settings.recipe import Recipe


def label_scores(plan: Plan, recipe: Recipe, trained: Sequence[RecipeResult]) -> np.ndarray:
    """Tested rows × labels, as saved models would give them. A label that was not taught cannot be the answer."""
    splits = []
    for one in trained:
        taught = one.scores(plan.test_set)
        if recipe.gives_probabilities:
            taught = taught + prior_shift(recipe.prior, one.shares, [plan.labels[number] for number in one.classes])
        splits.append(np.full((len(taught), len(plan.labels)), -np.inf))
        splits[-1][:, one.classes] = taught
    return softmax(np.vstack(splits)) if recipe.gives_probabilities else np.vstack(splits)


def confusions(plan: Plan, fitted: Sequence[FitResult], test_set: str) -> list[np.ndarray]:
    return [
        metrics.confusion(plan.targets[split.tests[test_set]], fit.predicted(test_set), len(plan.labels))
        for split, fit in zip(plan.splits, fitted, strict=False)
    ]


def summarise(plan: Plan, matrices: list[np.ndarray]) -> dict[str, Any]:
    """Scores pooled over the splits, and their spread from one split to another."""
    pooled = np.sum(matrices, axis=0)
    # The majority is that of the training rows, since a baseline may not see the test labels either.
    guesses = [np.bincount(plan.targets[split.train]).argmax() for split in plan.splits]
    majority = sum(matrix[guess].sum() for matrix, guess in zip(matrices, guesses, strict=True)) / pooled.sum()
    return {
        "accuracy": metrics.accuracy(pooled),
        "macro_f1": metrics.macro_f1(pooled),
        "over_splits": {
            "accuracy": metrics.spread(list(map(metrics.accuracy, matrices))),
            "macro_f1": metrics.spread(list(map(metrics.macro_f1, matrices))),
        },
        "baselines": {"majority": float(majority), "random": 1 / len(plan.labels)},
        "labels": plan.labels,
        "per_l1": metrics.per_label(pooled, plan.labels),
        "confusion": pooled.tolist(),
    }
