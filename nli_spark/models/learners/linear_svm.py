"""LIBLINEAR's L2-regularised squared-hinge SVM, one class against the rest."""

import warnings
from collections.abc import Sequence

import numpy as np

from nli_spark.models.learners.merging import Merged, merge_identical_columns
from nli_spark.models.learners.solution import Examples, Solution, class_weights, classes_to_fit, for_every_class
from nli_spark.models.scorers import Linear
from nli_spark.settings.recipe import Learner


def fit(examples: Examples, learner: Learner, seed: int) -> Solution:
    merged, targets = merge_identical_columns(examples.features), examples.targets
    return join_separators([separator(merged, targets, one, learner, seed) for one in classes_to_fit(targets)])


def separator(merged: Merged, targets: np.ndarray, one: int, learner: Learner, seed: int) -> Solution:
    """Every class starts from the same seed, so it does not matter which task fits which."""
    from sklearn import config_context
    from sklearn.svm import LinearSVC

    weight = {True: class_weights(targets, learner)[one], False: 1.0}
    dual = len(targets) < len(merged.column_of)  # scikit-learn's own choice of solver for the unmerged columns
    svm = LinearSVC(
        C=learner.C, dual=dual, max_iter=learner.max_iter, tol=learner.tol, class_weight=weight, random_state=seed
    )
    # Fits that do not converge are counted, and reported once.
    with warnings.catch_warnings(action="ignore"), config_context(assume_finite=True, skip_parameter_validation=True):
        svm.fit(merged.features, targets == one)
    line = Linear(merged.original_weights(svm.coef_[0])[:, None], svm.intercept_)
    return Solution(line, "linear-svm (LIBLINEAR)", svm.n_iter_ < learner.max_iter)


def join_separators(solutions: Sequence[Solution]) -> Solution:
    lines = [solution.scorer for solution in solutions if isinstance(solution.scorer, Linear)]
    weights, intercepts = np.hstack([line.weights for line in lines]), np.hstack([line.intercepts for line in lines])
    converged = all(solution.converged for solution in solutions)
    return Solution(Linear(for_every_class(weights), for_every_class(intercepts)), solutions[0].learner, converged)
