"""LIBSVM with a polynomial kernel, one class against the rest. Gamma is 1 over the rows' mean squared length."""

import numpy as np
from sklearn.svm import SVC

from nli_spark.errors import InputError
from nli_spark.models.gram import products
from nli_spark.models.learners.solution import Examples, Solution, classes_to_fit, for_every_class
from nli_spark.models.scorers import Polynomial, polynomial_kernel
from nli_spark.settings.recipe import Learner

# Its kernel matrix then takes 3.2 GB.
MOST_ROWS = 20_000


def fit(examples: Examples, learner: Learner, seed: int) -> Solution:
    features, targets = examples.features, examples.targets
    if len(targets) > MOST_ROWS:
        raise InputError(
            f"A polynomial SVM takes at most {MOST_ROWS:,} training texts, not {len(targets):,}. "
            "Use --set learner.kind=maxent or linear-svm."
        )
    kernel = products(features, features)
    gamma = 1 / (float(kernel.diagonal().mean()) or 1)
    kernel = polynomial_kernel(kernel, gamma, learner.degree)
    fitted = classes_to_fit(targets)
    coefficients, intercepts = np.zeros((len(targets), len(fitted))), np.zeros(len(fitted))
    for column, one in enumerate(fitted):
        # With the plain hinge, a small class that is hard to tell gets a constant score unless both sides weigh alike.
        weight = "balanced" if learner.balanced else None
        svm = SVC(C=learner.C, kernel="precomputed", class_weight=weight).fit(kernel, targets == one)
        coefficients[svm.support_, column], intercepts[column] = svm.dual_coef_[0], svm.intercept_[0]
    support = np.flatnonzero(coefficients.any(axis=1))
    coefficients, intercepts = for_every_class(coefficients[support]), for_every_class(intercepts)
    scorer = Polynomial(features[support], coefficients, intercepts, gamma, learner.degree)
    return Solution(scorer, "polynomial-svm (LIBSVM)")
