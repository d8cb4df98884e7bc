"""The feature matrix that classifiers see. Its columns are split into parts, each in a suitable storage format."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Protocol, Self

import numpy as np
from scipy import sparse

from nli_spark.errors import InputError
from nli_spark.features.gram import row_inner_products


class Part(Protocol):
    """A contiguous group of columns of the feature matrix, written X below."""

    @property
    def width(self) -> int: ...

    @property
    def entries(self) -> int: ...

    @classmethod
    def merge_adjacent(cls, neighbours: list[Self]) -> list[Self]:
        """Merge adjacent parts where that makes repeated multiplication faster."""

    def times(self, weights: np.ndarray) -> np.ndarray:
        """Return X @ weights."""

    def transpose_times(self, dual: np.ndarray) -> np.ndarray:
        """Return Xᵀ @ dual, the primal weights for the given dual coefficients."""

    def squared_transpose_times(self, dual: np.ndarray) -> np.ndarray:
        """Return (X ∘ X)ᵀ @ dual, which is `transpose_times` with each entry of X squared."""

    def gram_terms(self) -> Iterator[np.ndarray]:
        """Yield terms that sum to the Gram matrix X Xᵀ."""

    def tocsr(self) -> sparse.csr_array: ...

    def to_column_major(self) -> Self:
        """Return this part in the layout that is fastest for repeated products with arrays of few columns."""


@dataclass(frozen=True)
class SparsePart:
    """A part of the feature matrix that is stored as a SciPy sparse array."""

    values: sparse.csr_array | sparse.csc_array

    @property
    def width(self) -> int:
        return self.values.shape[1]

    @property
    def entries(self) -> int:
        return self.values.nnz

    @classmethod
    def merge_adjacent(cls, neighbours: list[Self]) -> list[Self]:
        return [cls(_hstack(neighbours))] if len(neighbours) > 1 else neighbours

    def times(self, weights: np.ndarray) -> np.ndarray:
        return self.values @ weights

    def transpose_times(self, dual: np.ndarray) -> np.ndarray:
        return self.values.T @ dual

    def squared_transpose_times(self, dual: np.ndarray) -> np.ndarray:
        values = self.values
        return type(values)((values.data**2, values.indices, values.indptr), values.shape).T @ dual

    def gram_terms(self) -> Iterator[np.ndarray]:
        yield row_inner_products(self.values, self.values)

    def tocsr(self) -> sparse.csr_array:
        return self.values.tocsr()

    def to_column_major(self) -> Self:
        return type(self)(self.values.tocsc())


class Matrix:
    """A feature matrix made of horizontally stacked parts. Its methods mirror those of `Part`."""

    def __init__(self, parts: Iterable[Part]) -> None:
        self.parts = list(parts)
        self.width = sum(part.width for part in self.parts)
        self.entries = sum(part.entries for part in self.parts)

    def times(self, weights: np.ndarray) -> np.ndarray:
        weights_by_part = split_by_width(weights, [part.width for part in self.parts])
        return np.asarray(
            sum(part.times(part_weights) for part, part_weights in zip(self.parts, weights_by_part, strict=True))
        )

    def transpose_times(self, dual: np.ndarray) -> np.ndarray:
        first, *others = (part.transpose_times(dual) for part in self.parts)
        return np.vstack([first, *others]) if others else first

    def squared_transpose_times(self, dual: np.ndarray) -> np.ndarray:
        return np.vstack([part.squared_transpose_times(dual) for part in self.parts])

    def to_column_major(self) -> "Matrix":
        runs = (list(neighbours) for _, neighbours in groupby(self.parts, type))
        return Matrix(part.to_column_major() for run in runs for part in run[0].merge_adjacent(run))

    def tocsr(self) -> sparse.csr_array:
        """Return one CSR matrix, for classifiers that cannot use parts. A dense part grows eightfold in memory."""
        return _hstack(self.parts)


def split_by_width(weights: np.ndarray, widths: Sequence[int]) -> list[np.ndarray]:
    """Split the rows of `weights` into one array per block, given the widths of consecutive blocks."""
    return np.split(weights, np.cumsum(widths[:-1], dtype=int))


def _hstack(parts: Sequence[Part]) -> sparse.csr_array:
    matrix = parts[0].tocsr() if len(parts) == 1 else sparse.hstack([part.tocsr() for part in parts], format="csr")
    if matrix.nnz >= 2**31:  # LIBLINEAR takes 32-bit indices only
        raise InputError(
            f"The matrix has {matrix.nnz:,} entries, which is too many for one fit. Pass --engine spark-ml."
        )
    indices = matrix.indices.astype(np.int32, copy=False)
    return sparse.csr_array((matrix.data, indices, matrix.indptr.astype(np.int32, copy=False)), matrix.shape)
