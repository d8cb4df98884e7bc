"""The raw feature values of one source, with one row per text, before any encoder is fitted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from nli_spark.errors import InputError, plural

MEASURE_LIST_TYPE = pa.list_(pa.float64())


class Values(Protocol):
    """The raw values of one source for some texts. Each block type chooses its own representation."""

    def take(self, rows: np.ndarray) -> Self: ...

    @classmethod
    def stack(cls, pieces: Sequence[Self]) -> Self: ...

    def sufficient_stats(self) -> Any:
        """Return the sufficient statistics for fitting an encoder.

        Adding the statistics of two sets of rows with `+` gives those of both sets together.
        """


@dataclass(frozen=True)
class Occurrences:
    """A sparse matrix of how often each vocabulary item occurs in each text."""

    counts: sparse.csr_array

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.counts[rows])

    @classmethod
    def stack(cls, pieces: Sequence[Self]) -> Self:
        return cls(sparse.vstack([piece.counts for piece in pieces], format="csr"))

    def sufficient_stats(self) -> np.ndarray:
        """Return each item's document frequency."""
        return np.bincount(self.counts.indices, minlength=self.counts.shape[1])


@dataclass(frozen=True)
class Measures:
    """A texts × measures array, with NaN where a measure is undefined for a text."""

    numbers: np.ndarray

    @classmethod
    def from_lists(cls, lists: pa.Array | pa.ChunkedArray) -> Self:
        """Build the array from an Arrow column of lists. An empty list becomes a row of NaN."""
        lengths = pc.list_value_length(lists).to_numpy()
        numbers = np.full((len(lists), _common_width(lengths.tolist())), np.nan)
        numbers[lengths > 0] = pc.list_flatten(lists).to_numpy().reshape(np.count_nonzero(lengths), numbers.shape[1])
        return cls(numbers)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.numbers[rows])

    @classmethod
    def stack(cls, pieces: Sequence[Self]) -> Self:
        width = _common_width([piece.numbers.shape[1] for piece in pieces])
        return cls(np.vstack([piece.to_array(width) for piece in pieces]))

    def sufficient_stats(self) -> list[Self]:
        """Return all the rows, since quantiles cannot be computed from a summary."""
        return [self]

    def to_array(self, width: int) -> np.ndarray:
        """Return the numbers with `width` columns.

        A batch in which every text lacks its numbers has no columns of its own, and is filled with NaN.
        """
        n_rows, n_columns = self.numbers.shape
        _common_width([n_columns, width])  # raises if the widths differ
        return self.numbers if n_columns else np.full((n_rows, width), np.nan)


def _common_width(widths: Sequence[int]) -> int:
    """Return the length shared by lists of measures, ignoring 0 (a missing list). Raise if the lengths differ."""
    distinct = sorted(set(widths) - {0})
    if len(distinct) > 1:
        raise InputError(
            f"A numeric feature has {plural(distinct[0], 'number')} for some texts and {distinct[-1]:,} for others. "
            "Give every text the same number of values, both in training and in prediction."
        )
    return max(widths, default=0)
