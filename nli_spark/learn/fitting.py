"""Runs independent fits as Spark tasks over a table of features that is broadcast once."""

from __future__ import annotations

import gc
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from nli_spark import progress
from nli_spark.errors import plural
from nli_spark.features.encoding import Encoder, Raw, encode
from nli_spark.features.spark_table import SparkTable
from nli_spark.features.table import FeatureTable
from nli_spark.learn.fits import Classifier, Fit, Fitted
from nli_spark.learn.learners import Solution, classes_to_fit, join_separators, separator, solve
from nli_spark.learn.merging import Merged, merge_identical_columns

if TYPE_CHECKING:
    from nli_spark.run import Run


def run_fits(run: Run, table: FeatureTable | SparkTable, targets: np.ndarray, fits: Sequence[Fit]) -> list[Fitted]:
    """Each fit is a task. With fewer fits than cores, each class of a linear SVM that is to be kept is one."""
    if isinstance(table, SparkTable):
        from nli_spark.learn.spark_ml import run_spark_ml_fits

        return run_spark_ml_fits(table, targets, fits)
    context = run.spark.sparkContext

    def parts(fit: Fit) -> Sequence[int | None]:
        is_divisible = fit.learner.kind == "linear-svm" and not fit.tests and len(fits) < run.workspace.cores
        return classes_to_fit(len(np.unique(targets[fit.train]))) if is_divisible else [None]

    tasks = [(number, part) for number, fit in enumerate(fits) for part in parts(fit)]
    shared, finished = context.broadcast(_Fitter(table, targets, run.study.seed)), context.accumulator(0)

    def run_task(task: tuple[int, Fit, int | None]) -> Fitted:
        number, fit, one = task
        _load_solvers("scipy.optimize" if fit.learner.kind == "ridge" else "sklearn.svm")
        fitted = shared.value.whole(fit) if one is None else shared.value.one_class(number, fit, one)
        finished.add(1)
        return fitted

    try:
        with progress.counting("Fitting", len(tasks), lambda: finished.value):
            work = context.parallelize([(number, fits[number], part) for number, part in tasks], len(tasks))
            results = work.map(run_task).collect()
    finally:
        shared.destroy()
    pieces: list[list[Fitted]] = [[] for _ in fits]
    for (number, _), result in zip(tasks, results, strict=True):
        pieces[number].append(result)
    return [whole[0] if parts(fit) == [None] else _join_classes(whole) for fit, whole in zip(fits, pieces, strict=True)]


@dataclass
class _Fitter:
    """What is broadcast. A worker keeps it from task to task, so the classes of a fit share one merged matrix."""

    table: FeatureTable
    targets: np.ndarray
    seed: int
    _last: tuple[int, list[Encoder], Merged] | None = None

    def whole(self, fit: Fit) -> Fitted:
        encoders, features = self._encoded(fit)
        return self._fitted(fit, encoders, solve(features, self._numbers(fit), fit.learner, self.seed, fit.groups))

    def one_class(self, number: int, fit: Fit, one: int) -> Fitted:
        if not self._last or self._last[0] != number:
            encoders, features = self._encoded(fit)
            if not features.shape[1]:
                return self.whole(fit)
            self._last = number, encoders, merge_identical_columns(features)
            del features
        _, encoders, merged = self._last
        return self._fitted(fit, encoders, separator(merged, self._numbers(fit), one, fit.learner, self.seed))

    def _numbers(self, fit: Fit) -> np.ndarray:
        return np.unique(self.targets[fit.train], return_inverse=True)[1]

    def _sources(self, fit: Fit, rows: np.ndarray) -> dict[str, Raw]:
        return {block.source: self.table.rows(block.source, rows) for block in fit.blocks}

    def _encoded(self, fit: Fit) -> tuple[list[Encoder], sparse.csr_array]:
        sources = self._sources(fit, fit.train)
        encoders = [self.table.learn(block, sources[block.source]) for block in fit.blocks]
        return encoders, encode(encoders, sources)

    def _fitted(self, fit: Fit, encoders: list[Encoder], solution: Solution) -> Fitted:
        classifier = Classifier(encoders, solution.scorer)
        scores = {name: classifier.scores(self._sources(fit, rows)) for name, rows in fit.tests.items()}
        classes, widths = np.unique(self.targets[fit.train]), list(map(self.table.widths, encoders))
        kept = None if fit.tests else classifier
        return Fitted(classes, scores, widths, solution.converged, kept, solution.held_out, solution.chosen_C)


def warn_if_unconverged(run: Run, fitted: Sequence[Fitted]) -> int:
    unconverged = sum(not one.converged for one in fitted)
    if unconverged:
        run.journal.warn(
            f"{unconverged:,} of {plural(len(fitted), 'fit')} stopped at the limit of iterations before converging, "
            "so scores may be slightly off. To avoid that, raise the learner's max_iter or lower its C."
        )
    return unconverged


@cache
def _load_solvers(module: str) -> None:
    """A worker collects garbage after each task. Walking scikit-learn's objects takes longer than a small fit."""
    import_module(module)
    gc.freeze()


def _join_classes(pieces: list[Fitted]) -> Fitted:
    if not sum(map(sum, pieces[0].widths)):
        return pieces[0]
    classifiers = [piece.classifier for piece in pieces if piece.classifier]
    joined = join_separators([Solution(classifier.scorer) for classifier in classifiers])
    converged = all(piece.converged for piece in pieces)
    return replace(pieces[0], converged=converged, classifier=replace(classifiers[0], scorer=joined.scorer))
