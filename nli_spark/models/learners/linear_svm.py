"""LIBLINEAR's L2-regularised squared-hinge SVM, one class against the rest."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import ClassVar

import numpy as np

from nli_spark.models.learners.learner import Learner
from nli_spark.models.learners.merging import Merged, merge_identical_columns
from nli_spark.models.learners.sharded import ShardedExamples
from nli_spark.models.learners.solution import Examples, Solution, classes_to_fit, join_separators
from nli_spark.models.scorers import Linear


class LinearSvm(Learner):
    reads: ClassVar = {"C", "max_iter", "tol", "balanced"}
    fits_by_class = True
    fits_shards = True

    def fit(self, examples: Examples, seed: int) -> Solution:
        return join_separators(list(map(self.by_class(examples, seed), classes_to_fit(examples.targets))))

    def by_class(self, examples: Examples, seed: int) -> Callable[[int], Solution]:
        return partial(self._separate, merge_identical_columns(examples.matrix.tocsr()), examples.targets, seed)

    def _separate(self, merged: Merged, targets: np.ndarray, seed: int, target: int) -> Solution:
        """Every class starts from the same seed, so it does not matter which task fits which."""
        from sklearn import config_context
        from sklearn.svm import LinearSVC

        weight = {True: self.class_weights(targets)[target], False: 1.0}
        dual = len(targets) < len(merged.column_of)  # scikit-learn's own choice of solver for the unmerged columns
        svm = LinearSVC(
            C=self.C, dual=dual, max_iter=self.max_iter, tol=self.tol, class_weight=weight, random_state=seed
        )
        unchecked = config_context(assume_finite=True, skip_parameter_validation=True)
        with unchecked, warnings.catch_warnings(action="ignore"):  # fits that do not converge are reported once
            svm.fit(merged.features, targets == target)
        line = Linear(merged.original_weights(svm.coef_[0])[:, None], svm.intercept_)
        return Solution(line, "linear-svm (LIBLINEAR)", svm.n_iter_ < self.max_iter)

    def fit_shards(self, examples: ShardedExamples, seed: int) -> Solution:
        from nli_spark.runners.spark.spark_ml import separate

        rows = examples.for_spark_ml()
        weights = self.class_weights(examples.targets).tolist()
        solutions = []
        for target in classes_to_fit(examples.targets):
            lines = separate(rows, examples.width, examples.targets, target, weights[target], self)
            solutions.append(
                Solution(Linear(lines.weights, lines.intercepts), "linear-svm (Spark ML)", lines.converged)
            )
        return join_separators(solutions)

    def name_in_words(self, solvers: str) -> str:
        library = "Spark ML" if "Spark ML" in solvers else "LIBLINEAR, Fan et al. 2008"
        return f"a one-against-the-rest linear SVM ({library})"
