"""The paper's learner: LIBLINEAR's L2-regularised squared-hinge SVM, one L1 against the rest."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nli_spark.recipe import Learner


@dataclass(frozen=True)
class Separator:
    weights: np.ndarray
    intercept: float
    converged: bool


def classes_to_fit(classes: np.ndarray) -> np.ndarray:
    """Of two classes only the second needs a separator: the first one's is its negative."""
    return classes[1:] if len(classes) == 2 else classes


def for_every_class(stacked: np.ndarray) -> np.ndarray:
    """Complete an array whose last axis runs over `classes_to_fit`."""
    return np.concatenate([-stacked, stacked], axis=-1) if stacked.shape[-1] == 1 else stacked


def fit_separator(features: sparse.csr_array, is_positive: np.ndarray, learner: Learner, seed: int) -> Separator:
    """Classes are fitted one by one, each from the same seed, so it does not matter which task fits which."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC

    if not features.shape[1]:
        # With nothing to go on, the best constant score is the mean of the targets, ±1.
        return Separator(np.zeros(0), 2 * float(is_positive.mean()) - 1, converged=True)
    features = sparse.csr_array(
        (
            features.data,
            features.indices.astype(np.int32, copy=False),
            features.indptr.astype(np.int32, copy=False),
        ),
        features.shape,
    )
    svm = LinearSVC(C=learner.C, max_iter=learner.max_iter, tol=learner.tol, random_state=seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        svm.fit(features, is_positive)
    return Separator(svm.coef_[0], float(svm.intercept_[0]), converged=svm.n_iter_ < learner.max_iter)
