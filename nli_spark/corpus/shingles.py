"""Hashes of a few neighbouring words (shingles), and the pairs of texts that share them."""

from collections.abc import Sequence
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def hash_words(texts: pa.Array) -> list[np.ndarray]:
    """Return an array of word hashes for each text, given as words joined by spaces."""
    word_lists = pc.split_pattern(texts, " ")
    encoded = word_lists.flatten().dictionary_encode()
    word_hashes = np.array([crc32(word.encode()) for word in encoded.dictionary.to_pylist()], np.uint64)
    return np.split(word_hashes[encoded.indices.to_numpy()], np.cumsum(word_lists.value_lengths().to_numpy())[:-1])


def shingles(values: np.ndarray, offsets: Sequence[int]) -> np.ndarray:
    """Return, for each position, a hash of the values at these offsets from it."""
    hashes = np.zeros(max(len(values) - offsets[-1], 0), np.uint64)
    for offset in offsets:
        hashes = (hashes ^ (hashes >> np.uint64(29)) ^ values[offset : offset + len(hashes)]) * _HASH_MULTIPLIER
    return hashes


def pair_with_first_match(text_ids: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Pair each text in `text_ids` with the first text that has the same hash.

    Pairing with the first, rather than with all, keeps the number of pairs linear in the number of hashes.
    """
    order = np.lexsort((text_ids, hashes))
    text_ids, hashes = text_ids[order], hashes[order]
    pairs = np.column_stack([text_ids[hashes.searchsorted(hashes)], text_ids])
    return np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0)
