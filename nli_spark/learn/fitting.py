"""Runs independent fits as Spark tasks over a matrix that is broadcast once."""

from __future__ import annotations

import gc
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np

from nli_spark import progress
from nli_spark.errors import plural
from nli_spark.features.table import FeatureTable
from nli_spark.learn.liblinear import classes_to_fit, fit_separator, for_every_class
from nli_spark.recipe import Learner

if TYPE_CHECKING:
    from nli_spark.run import Run


@dataclass(frozen=True)
class Fit:
    """One split with one setting. A fit with no test sets returns its weights instead of scores."""

    train: np.ndarray
    tests: dict[str, np.ndarray] = field(default_factory=dict)
    candidates: slice = field(default_factory=lambda: slice(None))


@dataclass(frozen=True)
class Fitted:
    """The last axis of each array runs over `classes`."""

    classes: np.ndarray
    intercepts: np.ndarray
    weights: np.ndarray
    scores: dict[str, np.ndarray]
    converged: bool

    def predicted(self, test_set: str) -> np.ndarray:
        return self.classes[self.scores[test_set].argmax(axis=1)]


def run_fits(run: Run, table: FeatureTable, targets: np.ndarray, fits: Sequence[Fit]) -> list[Fitted]:
    """Each fit is a task; with fewer fits than cores, each class of each fit is."""
    context, learner, seed = run.spark.sparkContext, run.recipe.learner, run.study.seed
    classes = [np.unique(targets[fit.train]) for fit in fits]
    by_class = len(fits) < run.workspace.cores
    tasks = [
        (number, chosen)
        for number, wanted in enumerate(map(classes_to_fit, classes))
        for chosen in np.split(wanted, len(wanted) if by_class else 1)
    ]
    shared, finished = context.broadcast((table, targets)), context.accumulator(0)

    def run_task(task: tuple[Fit, np.ndarray]) -> Fitted:
        _load_solver()
        fitted = _fit_classes(*shared.value, *task, learner, seed)
        finished.add(1)
        return fitted

    try:
        with progress.counting("Fitting", len(tasks), lambda: finished.value):
            work = context.parallelize([(fits[number], chosen) for number, chosen in tasks], len(tasks))
            results = work.map(run_task).collect()
    finally:
        shared.destroy()
    pieces: list[list[Fitted]] = [[] for _ in fits]
    for (number, _), result in zip(tasks, results, strict=True):
        pieces[number].append(result)
    return list(map(_join_classes, classes, pieces))


def warn_if_unconverged(run: Run, fitted: Sequence[Fitted]) -> int:
    unconverged = sum(not one.converged for one in fitted)
    if unconverged:
        run.journal.warn(
            f"{unconverged:,} of {plural(len(fitted), 'fit')} stopped at the limit of "
            f"{plural(run.recipe.learner.max_iter, 'iteration')} before converging, so scores may be slightly "
            "off. To avoid that, raise learner.max_iter or lower learner.C with --set."
        )
    return unconverged


@cache
def _load_solver() -> None:
    """A worker collects garbage after each task. Walking scikit-learn's objects takes longer than a small fit."""
    import_module("sklearn.svm")
    gc.freeze()


def _fit_classes(
    table: FeatureTable, targets: np.ndarray, fit: Fit, classes: np.ndarray, learner: Learner, seed: int
) -> Fitted:
    columns = table.for_training(fit.train, fit.candidates)
    features = table.take(fit.train, columns)
    separators = [fit_separator(features, targets[fit.train] == one, learner, seed) for one in classes]
    weights = np.column_stack([one.weights for one in separators])
    intercepts = np.array([one.intercept for one in separators])
    scores = {name: table.take(rows, columns) @ weights + intercepts for name, rows in fit.tests.items()}
    converged = all(one.converged for one in separators)
    return Fitted(classes, intercepts, weights[:0] if fit.tests else weights, scores, converged)


def _join_classes(classes: np.ndarray, pieces: list[Fitted]) -> Fitted:
    def joined(arrays: list[np.ndarray]) -> np.ndarray:
        return for_every_class(np.concatenate(arrays, axis=-1))

    return Fitted(
        classes,
        joined([piece.intercepts for piece in pieces]),
        joined([piece.weights for piece in pieces]),
        {name: joined([piece.scores[name] for piece in pieces]) for name in pieces[0].scores},
        all(piece.converged for piece in pieces),
    )
