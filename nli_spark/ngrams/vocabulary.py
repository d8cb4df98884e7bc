"""A set of n-grams that can be stored, and looked for in new texts without Spark."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from nli_spark.ngrams.keys import pack


@dataclass(frozen=True)
class Vocabulary:
    """N-gram i is n-gram `prefix[i]` (-1 for none) followed by `tokens[last[i]]`, in the miner's order."""

    tokens: list[str]
    prefix: np.ndarray
    last: np.ndarray

    @staticmethod
    def of_items(items: list[str]) -> Vocabulary:
        return Vocabulary(items, np.full(len(items), -1, np.int32), np.arange(len(items), dtype=np.int32))

    def __len__(self) -> int:
        return len(self.prefix)

    @cached_property
    def _keys(self) -> np.ndarray:
        return pack(self.prefix, self.last)

    @cached_property
    def _token_set(self) -> pa.Array:
        return pa.array(self.tokens, pa.string())

    def is_consistent(self) -> bool:
        unigrams = len(self.tokens)
        return bool(
            self.prefix.shape == self.last.shape == (len(self),)
            and np.array_equal(np.flatnonzero(self.prefix < 0), np.arange(unigrams))
            and np.all(self.prefix < np.arange(len(self)))
            and np.all((self.last >= 0) & (self.last < unigrams))
            and np.all(np.diff(self._keys) > 0)
        )

    def spell(self, index: int) -> str:
        backwards = []
        while index >= 0:
            backwards.append(self.tokens[self.last[index]])
            index = self.prefix[index]
        return " ".join(reversed(backwards))

    def find(self, documents: pa.ListArray) -> sparse.csr_array:
        """How many times each list of tokens holds each n-gram."""
        token = pc.index_in(documents.flatten(), self._token_set).fill_null(-1).to_numpy()
        row = np.repeat(np.arange(len(documents)), documents.value_lengths().to_numpy())
        # An unknown token after each document keeps n-grams from running into the next.
        ends = np.cumsum(documents.value_lengths().to_numpy())
        token, row = np.insert(token, ends, -1), np.insert(row, ends, -1)

        end = np.flatnonzero(token >= 0)
        gram = token[end]
        rows, columns = [row[end]], [gram]
        while len(end):
            end += 1
            key = pack(gram, token[end])  # -1 for an unknown token, which no stored key is
            gram = np.minimum(np.searchsorted(self._keys, key), len(self) - 1)
            known = self._keys[gram] == key
            end, gram = end[known], gram[known]
            rows.append(row[end])
            columns.append(gram)
        found = np.concatenate(rows), np.concatenate(columns)
        return sparse.csr_array((np.ones(len(found[0]), np.int32), found), shape=(len(documents), len(self)))
