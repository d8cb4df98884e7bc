"""What one source gives for some texts, a row for each, before anything is learned from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from nli_spark.errors import InputError

MEASURES = pa.list_(pa.float64())


class Values(Protocol):
    def take(self, rows: np.ndarray) -> Self: ...

    @classmethod
    def stack(cls, pieces: Sequence[Self]) -> Self: ...

    def tally(self) -> Any:
        """All that an encoder is learned from. With `+`, the tallies of two sets of rows give that of both."""


@dataclass(frozen=True)
class Occurrences:
    """How often each text has each item of a vocabulary."""

    counts: sparse.csr_array

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.counts[rows])

    @classmethod
    def stack(cls, pieces: Sequence[Self]) -> Self:
        return cls(sparse.vstack([piece.counts for piece in pieces], format="csr"))

    def tally(self) -> np.ndarray:
        """Each item's document frequency."""
        return np.bincount(self.counts.indices, minlength=self.counts.shape[1])


@dataclass(frozen=True)
class Measures:
    """Texts × measures, with NaN for one that a text does not define."""

    numbers: np.ndarray

    @classmethod
    def of(cls, lists: pa.Array | pa.ChunkedArray) -> Self:
        """An empty list is a row of NaN."""
        lengths = pc.list_value_length(lists).to_numpy()
        numbers = np.full((len(lists), _common_width(lengths.tolist())), np.nan)
        numbers[lengths > 0] = pc.list_flatten(lists).to_numpy().reshape(np.count_nonzero(lengths), numbers.shape[1])
        return cls(numbers)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.numbers[rows])

    @classmethod
    def stack(cls, pieces: Sequence[Self]) -> Self:
        width = _common_width([piece.numbers.shape[1] for piece in pieces])
        return cls(np.vstack([piece.widened(width) for piece in pieces]))

    def tally(self) -> list[Self]:
        """Quantiles need every row."""
        return [self]

    def widened(self, width: int) -> np.ndarray:
        """Texts that all lack their numbers cannot tell how many there would be."""
        rows, found = self.numbers.shape
        _common_width([found, width])  # refuses another width
        return self.numbers if found else np.full((rows, width), np.nan)


def _common_width(widths: Sequence[int]) -> int:
    """Of some lists of measures, where 0 is that of a missing one."""
    distinct = sorted(set(widths) - {0})
    if len(distinct) > 1:
        raise InputError(
            f"A block of numbers has {distinct[0]:,} of them for some texts and {distinct[-1]:,} for others. Give "
            "every text as many, in training and prediction alike."
        )
    return max(widths, default=0)
