"""Packs two 32-bit integers into one 64-bit integer that sorts in the same order as the pair. Nothing is hashed.

An n-gram's key is (its prefix's index, its last token's index). An occurrence packs (document, position).
"""

import numpy as np

HALF_BITS = 32
LOW_MASK = (1 << HALF_BITS) - 1
MAX_NGRAMS = 2**31 - 1


def pack(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    return (high.astype(np.int64) << HALF_BITS) | low


def unpack(packed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (packed >> HALF_BITS).astype(np.int32), (packed & LOW_MASK).astype(np.int32)


def run_starts(values: np.ndarray) -> np.ndarray:
    """Return a mask of the values that start a run of equal values."""
    starts = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts
