"""The learners. Each takes features and class numbers from 0, and scores every class."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nli_spark.errors import InputError
from nli_spark.learn.gram import products
from nli_spark.learn.merging import Merged, merge_identical_columns
from nli_spark.learn.ridge import fit_ridge
from nli_spark.learn.scorers import Linear, Polynomial, Scorer, polynomial_kernel
from nli_spark.recipe import Learner

# Its kernel matrix then takes 3.2 GB.
MOST_POLYNOMIAL_ROWS = 20_000


@dataclass(frozen=True)
class Solution:
    scorer: Scorer
    converged: bool = True
    held_out: np.ndarray | None = None  # only ridge has these without more fits
    chosen_C: float | None = None


def solve(
    features: sparse.csr_array, targets: np.ndarray, learner: Learner, seed: int, groups: np.ndarray | None = None
) -> Solution:
    classes = int(targets.max()) + 1
    if learner.kind == "ridge" and len(targets) <= learner.ridge_rows:
        choices, weights = [learner.C * factor for factor in learner.C_factors], class_weights(targets, learner)
        groups = np.arange(len(targets)) if groups is None else groups
        ridge = fit_ridge(features, targets, groups, choices, weights[targets])
        return Solution(ridge.scorer, True, ridge.held_out, ridge.C)
    learner = learner.without_gram_matrix
    if classes == 1 or not features.shape[1]:
        return constant(features.shape[1], targets)
    if learner.kind == "maxent":
        return _maxent(features, targets, learner)
    if learner.kind == "polynomial-svm":
        return _polynomial_svm(features, targets, learner)
    merged = merge_identical_columns(features)
    return join_separators([separator(merged, targets, one, learner, seed) for one in classes_to_fit(classes)])


def constant(width: int, targets: np.ndarray) -> Solution:
    """With nothing to go on, the best score is the mean of the targets, ±1."""
    sizes = np.bincount(targets)
    return Solution(Linear(np.zeros((width, len(sizes))), 2 * sizes / len(targets) - 1))


def classes_to_fit(classes: int) -> range:
    """Of two classes only the second needs a separator: the first one's is its negative."""
    return range(classes == 2, classes)


def separator(merged: Merged, targets: np.ndarray, one: int, learner: Learner, seed: int) -> Solution:
    """LIBLINEAR's L2-regularised squared-hinge SVM for one class against the rest.

    Every class starts from the same seed, so it does not matter which task fits which.
    """
    from sklearn.svm import LinearSVC

    weight = {True: class_weights(targets, learner)[one], False: 1.0}
    dual = len(targets) < len(merged.column_of)  # scikit-learn's own choice of solver for the unmerged columns
    svm = LinearSVC(
        C=learner.C, dual=dual, max_iter=learner.max_iter, tol=learner.tol, class_weight=weight, random_state=seed
    )
    with warnings.catch_warnings(action="ignore"):  # fits that do not converge are counted, and reported once
        svm.fit(merged.features, targets == one)
    weights = merged.original_weights(svm.coef_[0])
    return Solution(Linear(weights[:, None], svm.intercept_), svm.n_iter_ < learner.max_iter)


def join_separators(solutions: Sequence[Solution]) -> Solution:
    lines = [solution.scorer for solution in solutions if isinstance(solution.scorer, Linear)]
    weights, intercepts = np.hstack([line.weights for line in lines]), np.hstack([line.intercepts for line in lines])
    converged = all(solution.converged for solution in solutions)
    return Solution(Linear(for_every_class(weights), for_every_class(intercepts)), converged)


def for_every_class(stacked: np.ndarray) -> np.ndarray:
    """Complete an array whose last axis runs over `classes_to_fit`."""
    return np.concatenate([-stacked, stacked], axis=-1) if stacked.shape[-1] == 1 else stacked


def class_weights(targets: np.ndarray, learner: Learner) -> np.ndarray:
    sizes = np.bincount(targets)
    return sizes.mean() / sizes if learner.balanced else np.ones(len(sizes))


def _maxent(features: sparse.csr_array, targets: np.ndarray, learner: Learner) -> Solution:
    """Multinomial logistic regression. Newton's method needs a third of the memory of L-BFGS."""
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=learner.C, solver="newton-cg", max_iter=learner.max_iter, tol=learner.tol)
    with warnings.catch_warnings(action="ignore"):
        model.fit(features, targets, class_weights(targets, learner)[targets].astype(features.dtype))
    # For two classes it gives the log-odds, which are the difference between the two scores.
    share = 0.5 if len(model.coef_) == 1 else 1
    scorer = Linear(for_every_class(share * model.coef_.T), for_every_class(share * model.intercept_.astype(float)))
    return Solution(scorer, model.n_iter_.max() < learner.max_iter)


def _polynomial_svm(features: sparse.csr_array, targets: np.ndarray, learner: Learner) -> Solution:
    """LIBSVM, one class against the rest. Gamma is 1 over the rows' mean squared length."""
    from sklearn.svm import SVC

    if len(targets) > MOST_POLYNOMIAL_ROWS:
        raise InputError(
            f"A polynomial SVM takes at most {MOST_POLYNOMIAL_ROWS:,} training texts, not {len(targets):,}. "
            "Use --set learner.kind=maxent or linear-svm."
        )
    kernel = products(features, features)
    gamma = 1 / (float(kernel.diagonal().mean()) or 1)
    kernel = polynomial_kernel(kernel, gamma, learner.degree)
    fitted = classes_to_fit(int(targets.max()) + 1)
    coefficients, intercepts = np.zeros((len(targets), len(fitted))), np.zeros(len(fitted))
    for column, one in enumerate(fitted):
        # With the plain hinge, a small class that is hard to tell gets a constant score unless both sides weigh alike.
        weight = "balanced" if learner.balanced else None
        svm = SVC(C=learner.C, kernel="precomputed", class_weight=weight).fit(kernel, targets == one)
        coefficients[svm.support_, column], intercepts[column] = svm.dual_coef_[0], svm.intercept_[0]
    support = np.flatnonzero(coefficients.any(axis=1))
    coefficients, intercepts = for_every_class(coefficients[support]), for_every_class(intercepts)
    return Solution(Polynomial(features[support], coefficients, intercepts, gamma, learner.degree))
