"""LIBSVM with a polynomial kernel, one class against the rest. Gamma is 1 over the rows' mean squared norm."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

import numpy as np

from nli_spark.errors import InputError
from nli_spark.features.gram import row_inner_products
from nli_spark.models.learners.learner import Learner
from nli_spark.models.learners.solution import Examples, Solution, classes_to_fit, expand_to_all_classes
from nli_spark.models.scorers import PolynomialScorer, polynomial_kernel

_MAX_ROWS = 20_000  # the kernel matrix then takes 3.2 GB


class PolynomialSvm(Learner):
    """A one-against-the-rest SVM on a precomputed polynomial kernel."""

    own_keys: ClassVar = {"C", "degree", "balanced"}

    def kernel_rows(
        self, n_rows: int, n_entries: float, n_classes: int, factors: Iterable[Sequence[float]] = ()
    ) -> int:
        return n_rows if n_rows <= _MAX_ROWS else 0

    def fit(self, examples: Examples, seed: int) -> Solution:
        from sklearn.svm import SVC

        features, targets = examples.matrix.tocsr(), examples.targets
        if len(targets) > _MAX_ROWS:
            raise InputError(
                f"A polynomial SVM takes at most {_MAX_ROWS:,} training texts, not {len(targets):,}. "
                "Use --set learner.kind=maxent or linear-svm."
            )
        kernel = row_inner_products(features, features)
        gamma = 1 / (float(kernel.diagonal().mean()) or 1)
        kernel = polynomial_kernel(kernel, gamma, self.degree)
        # With the hinge loss, a small class that is hard to separate gets a constant score unless classes are balanced.
        class_weight = "balanced" if self.balanced else None
        classes = classes_to_fit(targets)
        coefficients = np.zeros((len(targets), len(classes)))
        intercepts = np.zeros(len(classes))
        for column, target in enumerate(classes):
            svm = SVC(C=self.C, kernel="precomputed", class_weight=class_weight).fit(kernel, targets == target)
            coefficients[svm.support_, column] = svm.dual_coef_[0]
            intercepts[column] = svm.intercept_[0]
        support = np.flatnonzero(coefficients.any(axis=1))
        coefficients = expand_to_all_classes(coefficients[support])
        scorer = PolynomialScorer(
            features[support], coefficients, expand_to_all_classes(intercepts), gamma, self.degree
        )
        return Solution(scorer, "polynomial-svm (LIBSVM)")

    def display_name(self, solvers: str) -> str:
        return f"an SVM with a polynomial kernel of degree {self.degree}"
