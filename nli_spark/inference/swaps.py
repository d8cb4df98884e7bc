"""What chance does to the difference of two systems: each author's answers are swapped between them, or not."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

DRAWS = 10_000
# Up to so many authors, every way of swapping is tried.
MOST_ENUMERATED = 13
_ROWS_AT_ONCE = 500
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Swaps:
    observed: float
    by_chance: np.ndarray  # the observed difference is one of these

    @property
    def p(self) -> float:
        """Two-sided."""
        return float((np.abs(self.by_chance) >= abs(self.observed) - _ROUNDING).mean())

    def reach(self, share: float) -> float:
        """A difference above this has a one-sided p of at most that share."""
        return float(np.sort(self.by_chance)[-1 - int(share * len(self.by_chance))])


def swapped(first: sparse.csr_array, second: sparse.csr_array, score: Callable[[np.ndarray], np.ndarray]) -> Swaps:
    """From each system's counts, authors × kinds. `score` takes rows of such counts, each summed over the authors."""
    changes = sparse.csr_array(second - first)
    changes.eliminate_zeros()
    moved = _sums_of_some(changes[np.diff(changes.indptr) > 0])
    differences = score(first.sum(axis=0) + moved) - score(second.sum(axis=0) - moved)
    return Swaps(float(differences[0]), differences)


def _sums_of_some(rows: sparse.csr_array) -> np.ndarray:
    """Of every set of the rows, or of random ones. The empty set comes first."""
    count = rows.shape[0]
    if count <= MOST_ENUMERATED:
        return (np.arange(2**count)[:, None] >> np.arange(count) & 1) @ rows.toarray()
    random = np.random.RandomState(0)
    sums = np.zeros((DRAWS, rows.shape[1]))
    for start in range(0, count, _ROWS_AT_ONCE):
        some = rows[start : start + _ROWS_AT_ONCE].toarray().astype(np.float32)
        bits = np.unpackbits(np.frombuffer(random.bytes(len(some) * DRAWS // 8), np.uint8))
        sums += bits.reshape(DRAWS, len(some)).astype(np.float32) @ some
    sums[0] = 0
    return sums
