"""Hashes of a few neighbouring words (shingles), and the pairs of texts that share them."""

from collections.abc import Sequence
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_MIX = np.uint64(0x9E3779B97F4A7C15)


def hashed_words(joined: pa.Array) -> list[np.ndarray]:
    """Return an array of word hashes for each text, given as words joined by spaces."""
    lists = pc.split_pattern(joined, " ")
    encoded = lists.flatten().dictionary_encode()
    words = np.array([crc32(word.encode()) for word in encoded.dictionary.to_pylist()], np.uint64)
    return np.split(words[encoded.indices.to_numpy()], np.cumsum(lists.value_lengths().to_numpy())[:-1])


def shingles(values: np.ndarray, offsets: Sequence[int]) -> np.ndarray:
    """Return, for each position, a hash of the values at these offsets from it."""
    hashes = np.zeros(max(len(values) - offsets[-1], 0), np.uint64)
    for offset in offsets:
        hashes = (hashes ^ (hashes >> np.uint64(29)) ^ values[offset : offset + len(hashes)]) * _MIX
    return hashes


def pair_with_first_match(holders: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Pair each text in `holders` with the first text that has the same hash.

    Pairing with the first, rather than with all, keeps the number of pairs linear in the number of hashes.
    """
    order = np.lexsort((holders, hashes))
    holders, hashes = holders[order], hashes[order]
    pairs = np.column_stack([holders[hashes.searchsorted(hashes)], holders])
    return np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0)
