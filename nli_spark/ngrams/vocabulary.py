"""A set of n-grams that can be stored, and looked for in new texts without Spark."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from nli_spark.ngrams.keys import pack, unpack

# Two copies of an L-word text share L²/2 n-grams, whose spellings would hold L³/6 words.
MAX_SPELLED_TOKENS = 30


@dataclass(frozen=True)
class Vocabulary:
    """An n-gram vocabulary, stored as a prefix tree in the miner's order.

    N-gram i is n-gram `prefix[i]` (-1 for none) followed by `tokens[last[i]]`.
    """

    tokens: list[str]
    prefix: np.ndarray
    last: np.ndarray

    @staticmethod
    def from_items(items: list[str]) -> Vocabulary:
        """Build a vocabulary in which each item is a unigram."""
        return Vocabulary(items, np.full(len(items), -1, np.int32), np.arange(len(items), dtype=np.int32))

    @staticmethod
    def from_ngrams(ngrams: pa.Table) -> Vocabulary:
        """Build a vocabulary from the miner's rows, which must be sorted by index."""
        return Vocabulary(ngrams["token"].drop_null().to_pylist(), np.array(ngrams["prefix"]), np.array(ngrams["last"]))

    def __len__(self) -> int:
        return len(self.prefix)

    @cached_property
    def _keys(self) -> np.ndarray:
        return pack(self.prefix, self.last)

    @cached_property
    def _token_index(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.tokens)}

    def is_consistent(self) -> bool:
        n_unigrams = len(self.tokens)
        return bool(
            self.prefix.shape == self.last.shape == (len(self),)
            and np.array_equal(np.flatnonzero(self.prefix < 0), np.arange(n_unigrams))
            and np.all(self.prefix < np.arange(len(self)))
            and np.all((self.last >= 0) & (self.last < n_unigrams))
            and np.all(np.diff(self._keys) > 0)
        )

    def spell(self, index: int) -> str:
        """Return the tokens of an n-gram, joined by spaces."""
        backwards = []
        while index >= 0:
            backwards.append(self.tokens[self.last[index]])
            index = self.prefix[index]
        return " ".join(reversed(backwards))

    @cached_property
    def level_sizes(self) -> list[int]:
        """Return the number of n-grams of length 1, 2, ...

        The boundaries can be found by binary search, because each length's prefixes are n-grams of the previous length.
        """
        ends = [0]
        while ends[-1] < len(self):
            ends.append(int(self.prefix.searchsorted(ends[-1])))
        return np.diff(ends).tolist()

    def count_matrix(self, documents: pa.ListArray) -> sparse.csr_array:
        """Return a sparse matrix of n-gram counts, with a row for each list of tokens."""
        row = np.repeat(np.arange(len(documents)), documents.value_lengths().to_numpy())
        pairs = np.concatenate([pack(row[start], gram) for start, gram in self.occurrences(documents)])
        pairs.sort()
        first_indices = np.flatnonzero(np.diff(pairs, prepend=-1))
        rows, columns = unpack(pairs[first_indices])
        starts = rows.searchsorted(np.arange(len(documents) + 1)).astype(np.int32)
        counts = np.diff(first_indices, append=len(pairs)).astype(np.int32)
        return sparse.csr_array((counts, columns, starts), (len(documents), len(self)))

    def occurrences(self, documents: pa.ListArray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield, for n = 1, 2, ..., the start offsets of the n-grams in the concatenated tokens, and their indices."""
        encoded = documents.flatten().dictionary_encode()
        indices = np.array([self._token_index.get(token, -1) for token in encoded.dictionary.to_pylist()], np.int32)
        token = indices[encoded.indices.to_numpy()]
        next_token = np.roll(token, -1)
        lengths = documents.value_lengths().to_numpy()
        next_token[np.cumsum(lengths)[lengths > 0] - 1] = -1  # no n-gram runs into the next document

        start = np.flatnonzero(token >= 0)
        gram = token[start]
        yield start, gram
        for n in range(1, len(self.level_sizes)):
            # Each distinct key is looked up once. An unknown token makes it -1, which no stored key is.
            keys = pa.array(pack(gram, next_token[start + n - 1])).dictionary_encode()
            distinct = keys.dictionary.to_numpy()
            matches = np.minimum(self._keys.searchsorted(distinct), len(self) - 1)
            gram = np.where(self._keys[matches] == distinct, matches, -1)[keys.indices.to_numpy()]
            start, gram = start[gram >= 0], gram[gram >= 0]
            yield start, gram


def join_token_spans(tokens: pa.Array, starts: np.ndarray, lengths: np.ndarray) -> pa.Array:
    """Return these spans of tokens, each joined by spaces. A span of more than MAX_SPELLED_TOKENS tokens is null."""
    is_long = lengths > MAX_SPELLED_TOKENS
    lengths = np.where(is_long, 0, lengths)
    ends = np.append(0, np.cumsum(lengths))
    taken = tokens.take(np.arange(ends[-1]) + np.repeat(starts - ends[:-1], lengths)).cast(pa.string())
    return pc.binary_join(pa.ListArray.from_arrays(ends.astype(np.int32), taken, mask=pa.array(is_long)), " ")
