"""Second-order pooling: from a text's token states to one short vector, and back from weights on that to the tokens.

Stored models and caches depend on every step. A change needs a new VERSION and a new model format version.
"""

from functools import lru_cache

import numpy as np
import pyarrow as pa
from scipy import sparse

VERSION = "v1"
WIDTH = 65_536
# A text's vector is `values` times `step`.
POOLED = np.dtype([("step", "<f4"), ("values", "i1", WIDTH)])
_MOST_STEPS = 127


def directions(states: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """A row for each token, such that their outer products have a trace of 1 in all.

    The text's own mean state is mostly its topic, so it is taken away.
    """
    if len(states) < 2:
        return np.zeros_like(states)
    scaled = (states - states.mean(axis=0)) / deviations
    evened = _without_bursts(scaled / (np.linalg.norm(scaled, axis=1, keepdims=True) + 1e-12))
    return evened / (np.linalg.norm(evened) + 1e-12)


def _without_bursts(units: np.ndarray) -> np.ndarray:
    """A direction that k tokens share then counts k / sqrt(1 + k), as a repeated n-gram counts less than its number."""
    wide = units if len(units) < units.shape[1] else units.T  # the smaller product has the same eigenvalues
    counts, axes = np.linalg.eigh(wide @ wide.T)
    damped = (axes * (1 + counts.clip(0)) ** -0.25) @ (axes.T @ wide)
    return damped if wide is units else damped.T


def pool(tokens: np.ndarray) -> bytes:
    """The sum of the directions' outer products, sketched, as a single POOLED record."""
    vector = _sketch(tokens.shape[1]) @ (tokens.T @ tokens).ravel()
    pooled = np.zeros((), POOLED)
    pooled["step"] = np.abs(vector).max() / _MOST_STEPS
    pooled["values"] = np.rint(vector / (pooled["step"] or 1))
    return pooled.tobytes()


def by_token(tokens: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Tokens × classes: what each adds to the product of the pooled vector, before rounding, with these weights."""
    size = tokens.shape[1]
    forms = (_sketch(size).T @ weights).T.reshape(-1, size, size).astype(tokens.dtype)
    return np.column_stack([((tokens @ form) * tokens).sum(axis=1) for form in forms])


def as_records(cells: pa.Array) -> np.ndarray:
    return np.frombuffer(b"".join(cell.as_buffer() for cell in cells), POOLED)


@lru_cache
def _sketch(size: int) -> sparse.csr_array:
    """Adds the cells of a symmetric matrix's upper half into WIDTH sums. Random signs keep inner products unbiased."""
    row, column = np.triu_indices(size)
    random = np.random.RandomState(0)  # NumPy never changes this generator's numbers
    places = random.permutation(len(row)) % WIDTH
    signs = random.choice([-1, 1], len(row))
    values = (signs * np.where(row == column, 1, np.sqrt(2))).astype(np.float32)
    return sparse.csr_array((values, (places, row * size + column)), (WIDTH, size * size))
