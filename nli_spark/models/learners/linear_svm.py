"""LIBLINEAR's L2-regularised squared-hinge SVM, one class against the rest.

Under an L2 penalty, k identical columns share their weight equally. One column, times √k, gives the same solution.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
from scipy import sparse

from nli_spark.models.learners.learner import Learner
from nli_spark.models.learners.sharded import ShardedExamples
from nli_spark.models.learners.solution import Examples, Solution, classes_to_fit, combine_binary_solutions
from nli_spark.models.scorers import LinearScorer


class LinearSvm(Learner):
    """A one-against-the-rest linear SVM, fitted by LIBLINEAR or, on shards, by Spark ML."""

    own_keys: ClassVar = {"C", "max_iter", "tol", "balanced"}
    can_fit_per_class = True
    can_fit_shards = True

    def fit(self, examples: Examples, seed: int) -> Solution:
        return combine_binary_solutions(
            list(map(self.per_class_fitter(examples, seed), classes_to_fit(examples.targets)))
        )

    def per_class_fitter(self, examples: Examples, seed: int) -> Callable[[int], Solution]:
        return partial(self._fit_binary, merge_identical_columns(examples.matrix.tocsr()), examples.targets, seed)

    def _fit_binary(self, merged: MergedColumns, targets: np.ndarray, seed: int, target: int) -> Solution:
        """Fit one class against the rest. All classes use the same seed, so any task gives the same result."""
        from sklearn import config_context
        from sklearn.svm import LinearSVC

        class_weight = {True: self.class_weights(targets)[target], False: 1.0}
        dual = len(targets) < len(merged.merged_index)  # scikit-learn's own choice of solver for the unmerged columns
        svm = LinearSVC(
            C=self.C, dual=dual, max_iter=self.max_iter, tol=self.tol, class_weight=class_weight, random_state=seed
        )
        unchecked = config_context(assume_finite=True, skip_parameter_validation=True)
        with unchecked, warnings.catch_warnings(action="ignore"):  # fits that do not converge are reported once
            svm.fit(merged.features, targets == target)
        scorer = LinearScorer(merged.original_weights(svm.coef_[0])[:, None], svm.intercept_)
        return Solution(scorer, "linear-svm (LIBLINEAR)", svm.n_iter_ < self.max_iter)

    def fit_shards(self, examples: ShardedExamples, seed: int) -> Solution:
        from nli_spark.runners.spark.spark_ml import fit_one_vs_rest_svm

        rows = examples.to_spark_ml()
        weights = self.class_weights(examples.targets).tolist()
        solutions = []
        for target in classes_to_fit(examples.targets):
            fitted = fit_one_vs_rest_svm(rows, examples.width, examples.targets, target, weights[target], self)
            solutions.append(
                Solution(LinearScorer(fitted.weights, fitted.intercepts), "linear-svm (Spark ML)", fitted.converged)
            )
        return combine_binary_solutions(solutions)

    def display_name(self, solvers: str) -> str:
        library = "Spark ML" if "Spark ML" in solvers else "LIBLINEAR, Fan et al. 2008"
        return f"a one-against-the-rest linear SVM ({library})"


@dataclass(frozen=True)
class MergedColumns:
    """A feature matrix in which each set of identical columns is replaced by one scaled column."""

    features: sparse.csr_array
    merged_index: np.ndarray  # the merged column of each original column
    scales: np.ndarray  # for each merged column, the square root of its number of copies

    def original_weights(self, weights: np.ndarray) -> np.ndarray:
        return (weights / self.scales)[self.merged_index]


def merge_identical_columns(features: sparse.csr_array) -> MergedColumns:
    columns = np.arange(features.shape[1])
    fingerprints = features.T @ np.random.default_rng(0).random(features.shape[0])
    _, first_columns, codes = np.unique(fingerprints, return_index=True, return_inverse=True)
    representative = first_columns[codes]
    copies = np.flatnonzero(representative != columns)
    collisions = copies[(features[:, copies] != features[:, representative[copies]]).indices]
    representative[collisions] = collisions

    is_representative = representative == columns
    column_of = (np.cumsum(is_representative) - 1)[representative]
    scales = np.sqrt(np.bincount(column_of))
    distinct = features[:, np.flatnonzero(is_representative)]
    values = scales[distinct.indices]
    values *= distinct.data
    return MergedColumns(
        sparse.csr_array((values, distinct.indices, distinct.indptr), distinct.shape), column_of, scales
    )
