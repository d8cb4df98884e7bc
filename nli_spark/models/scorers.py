"""Fitted decision functions, which map a feature matrix to a score for each class."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nli_spark.features.gram import row_inner_products
from nli_spark.features.matrix import Matrix


@dataclass(frozen=True)
class LinearScorer:
    """A linear decision function: `X @ weights + intercepts`."""

    weights: np.ndarray  # features × classes
    intercepts: np.ndarray

    def scores(self, matrix: Matrix) -> np.ndarray:
        return matrix.times(self.weights) + self.intercepts


@dataclass(frozen=True)
class PolynomialScorer:
    """An SVM with the kernel (1 + gamma x·y) ^ degree."""

    vectors: sparse.csr_array
    coefficients: np.ndarray  # vectors × classes
    intercepts: np.ndarray
    gamma: float
    degree: int

    def scores(self, matrix: Matrix) -> np.ndarray:
        kernel = polynomial_kernel(row_inner_products(matrix.tocsr(), self.vectors), self.gamma, self.degree)
        return kernel @ self.coefficients + self.intercepts


Scorer = LinearScorer | PolynomialScorer


def polynomial_kernel(inner_products: np.ndarray, gamma: float, degree: int) -> np.ndarray:
    kernel = inner_products.astype(np.float64)
    kernel *= gamma
    kernel += 1
    return np.power(kernel, degree, out=kernel)
