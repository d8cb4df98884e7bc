"""Hashes of a few neighbouring words (shingles), and the pairs of texts that share them."""

from collections.abc import Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class HashedWords(NamedTuple):
    """The words of a batch of texts, one after another."""

    rows: np.ndarray  # of each word's text
    hashes: np.ndarray

    @staticmethod
    def from_texts(texts: pa.Array) -> "HashedWords":
        """Hash the words of texts that are given as words joined by spaces."""
        word_lists = pc.split_pattern(texts, " ")
        encoded = word_lists.flatten().dictionary_encode()
        hashes = np.array([crc32(word.encode()) for word in encoded.dictionary.to_pylist()], np.uint64)
        return HashedWords(word_lists.value_parent_indices().to_numpy(), hashes[encoded.indices.to_numpy()])

    def shingles(self, offsets: Sequence[int]) -> "HashedWords":
        """Return a hash of the values at these offsets from each position, where they are all within one text."""
        hashes = np.zeros(max(len(self.hashes) - offsets[-1], 0), np.uint64)
        for offset in offsets:
            hashes ^= (hashes >> np.uint64(29)) ^ self.hashes[offset : offset + len(hashes)]
            hashes *= _HASH_MULTIPLIER
        rows = self.rows[: len(hashes)]
        is_within_text = rows == self.rows[offsets[-1] :]
        return HashedWords(rows[is_within_text], hashes[is_within_text])


def pair_with_first_match(text_ids: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Pair each text in `text_ids` with the first text that has the same hash.

    Pairing with the first, rather than with all, keeps the number of pairs linear in the number of hashes.
    """
    order = np.lexsort((text_ids, hashes))
    text_ids, hashes = text_ids[order], hashes[order]
    pairs = np.column_stack([text_ids[hashes.searchsorted(hashes)], text_ids])
    return np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0)
