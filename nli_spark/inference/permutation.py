"""A paired permutation test of two systems, which swaps each author's predictions between them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

N_RESAMPLES = 10_000
# The test is exact if the systems differ on at most this many authors.
MAX_AUTHORS_FOR_EXACT_TEST = 13
_BATCH_ROWS = 500
_TOLERANCE = 1e-12


@dataclass(frozen=True)
class PermutationResult:
    """The observed difference between two systems' scores, and its permutation distribution."""

    observed: float
    null_distribution: np.ndarray  # the permutation distribution, which includes the observed difference

    @property
    def p(self) -> float:
        """Return the two-sided p-value."""
        return float((np.abs(self.null_distribution) >= abs(self.observed) - _TOLERANCE).mean())

    def critical_value(self, alpha: float) -> float:
        """Return the critical value above which a difference has a one-sided p-value of at most `alpha`."""
        return float(np.sort(self.null_distribution)[-1 - int(alpha * len(self.null_distribution))])


def paired_permutation_test(
    first: sparse.csr_array, second: sparse.csr_array, score: Callable[[np.ndarray], np.ndarray]
) -> PermutationResult:
    """Run the permutation test on two systems' counts, each an authors × counts matrix.

    `score` takes rows of such counts, each summed over the authors, and returns a score for each row.
    """
    changes = sparse.csr_array(second - first)
    changes.eliminate_zeros()
    swapped_counts = _subset_sums(changes[np.diff(changes.indptr) > 0])
    differences = score(first.sum(axis=0) + swapped_counts) - score(second.sum(axis=0) - swapped_counts)
    return PermutationResult(float(differences[0]), differences)


def _subset_sums(rows: sparse.csr_array) -> np.ndarray:
    """Return the sum of every subset of the rows, or of random subsets if there are many. The empty set is first."""
    n_rows = rows.shape[0]
    if n_rows <= MAX_AUTHORS_FOR_EXACT_TEST:
        return (np.arange(2**n_rows)[:, None] >> np.arange(n_rows) & 1) @ rows.toarray()
    random = np.random.RandomState(0)
    sums = np.zeros((N_RESAMPLES, rows.shape[1]))
    for start in range(0, n_rows, _BATCH_ROWS):
        batch = rows[start : start + _BATCH_ROWS].toarray().astype(np.float32)
        bits = np.unpackbits(np.frombuffer(random.bytes(len(batch) * N_RESAMPLES // 8), np.uint8))
        sums += bits.reshape(N_RESAMPLES, len(batch)).astype(np.float32) @ batch
    sums[0] = 0
    return sums
