"""Merges identical columns, as the n-grams of a shared passage are.

Under an L2 penalty, k identical columns share their weight equally. One column, times √k, gives the same solution.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Merged:
    features: sparse.csr_array
    column_of: np.ndarray  # for each original column
    scales: np.ndarray  # for each merged one

    def original_weights(self, weights: np.ndarray) -> np.ndarray:
        return (weights / self.scales)[self.column_of]


def merge_identical_columns(features: sparse.csr_array) -> Merged:
    columns = np.arange(features.shape[1])
    fingerprints = features.T @ np.random.default_rng(0).random(features.shape[0])
    _, first, group = np.unique(fingerprints, return_index=True, return_inverse=True)
    leader = first[group]
    copies = np.flatnonzero(leader != columns)
    only_alike = copies[(features[:, copies] != features[:, leader[copies]]).indices]
    leader[only_alike] = only_alike

    leads = leader == columns
    column_of = (np.cumsum(leads) - 1)[leader]
    scales = np.sqrt(np.bincount(column_of))
    kept = features[:, np.flatnonzero(leads)]
    values = scales[kept.indices]
    values *= kept.data
    return Merged(sparse.csr_array((values, kept.indices, kept.indptr), kept.shape), column_of, scales)
