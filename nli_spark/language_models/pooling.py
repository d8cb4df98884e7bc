"""Second-order pooling of a text's token states into one vector, and attribution of its score to the tokens.

Stored models and caches depend on every step. A change needs a new VERSION and a new model format version.
"""

from functools import lru_cache

import numpy as np
import pyarrow as pa
from scipy import sparse

VERSION = "v1"
WIDTH = 65_536
# A text's vector is `values` times `step`.
POOLED_DTYPE = np.dtype([("step", "<f4"), ("values", "i1", WIDTH)])
_INT8_MAX = 127


def directions(states: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Return a normalised row for each token, scaled so that the sum of their outer products has a trace of 1.

    The text's mean state mostly reflects its topic, so it is subtracted.
    """
    if len(states) < 2:
        return np.zeros_like(states)
    scaled = (states - states.mean(axis=0)) / deviations
    damped = _damp_repeats(scaled / (np.linalg.norm(scaled, axis=1, keepdims=True) + 1e-12))
    return damped / (np.linalg.norm(damped) + 1e-12)


def _damp_repeats(units: np.ndarray) -> np.ndarray:
    """Damp repeated directions, so that one shared by k tokens counts k / sqrt(1 + k).

    This is the analogue of sublinear term frequency for a repeated n-gram.
    """
    wide = units if len(units) < units.shape[1] else units.T  # the smaller product has the same eigenvalues
    eigenvalues, eigenvectors = np.linalg.eigh(wide @ wide.T)
    damped = (eigenvectors * (1 + eigenvalues.clip(0)) ** -0.25) @ (eigenvectors.T @ wide)
    return damped if wide is units else damped.T


def pool(token_directions: np.ndarray) -> bytes:
    """Return a count sketch of the sum of the directions' outer products, quantised as one `POOLED_DTYPE` record."""
    vector = _sketch_matrix(token_directions.shape[1]) @ (token_directions.T @ token_directions).ravel()
    pooled = np.zeros((), POOLED_DTYPE)
    pooled["step"] = np.abs(vector).max() / _INT8_MAX
    pooled["values"] = np.rint(vector / (pooled["step"] or 1))
    return pooled.tobytes()


def token_contributions(token_directions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each token's contribution (tokens × classes) to the unquantised pooled vector times these weights."""
    hidden_size = token_directions.shape[1]
    forms = (
        (_sketch_matrix(hidden_size).T @ weights).T.reshape(-1, hidden_size, hidden_size).astype(token_directions.dtype)
    )
    return np.column_stack([((token_directions @ form) * token_directions).sum(axis=1) for form in forms])


def as_records(cells: pa.Array) -> np.ndarray:
    """Deserialize binary cells into an array of `POOLED_DTYPE` records."""
    return np.frombuffer(b"".join(cell.as_buffer() for cell in cells), POOLED_DTYPE)


@lru_cache
def _sketch_matrix(hidden_size: int) -> sparse.csr_array:
    """Return the count-sketch matrix that adds the upper triangle of a symmetric matrix into `WIDTH` buckets.

    Random signs keep inner products unbiased.
    """
    row, column = np.triu_indices(hidden_size)
    random = np.random.RandomState(0)  # NumPy never changes this generator's numbers
    buckets = random.permutation(len(row)) % WIDTH
    signs = random.choice([-1, 1], len(row))
    values = (signs * np.where(row == column, 1, np.sqrt(2))).astype(np.float32)
    return sparse.csr_array((values, (buckets, row * hidden_size + column)), (WIDTH, hidden_size * hidden_size))
