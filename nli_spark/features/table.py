"""A corpus's features as one matrix, from which each fit takes its own rows and columns."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class FeatureTable:
    matrix: sparse.csr_array
    min_df: np.ndarray  # for each column

    def recurring_in(self, train: np.ndarray) -> np.ndarray:
        """Which columns mining the training rows alone would find. No other row has a say."""
        return np.bincount(self.matrix[train].indices, minlength=self.matrix.shape[1]) >= self.min_df

    def for_training(self, train: np.ndarray, candidates: slice) -> np.ndarray:
        """The columns of one fit, in order."""
        return np.arange(self.matrix.shape[1])[candidates][self.recurring_in(train)[candidates]]

    def take(self, rows: np.ndarray, columns: np.ndarray) -> sparse.csr_array:
        return self.matrix[rows][:, columns].astype(np.float64)
