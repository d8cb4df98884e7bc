"""Encoders, which turn extracted feature values into columns of the feature matrix.

An encoder is learned from the training rows only, and is stored with the model.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from scipy import sparse

from nli_spark.features.matrix import Matrix, Part, SparsePart
from nli_spark.features.values import Measures, Occurrences, Values

TAKES_LOGS = ("log-frequency", "log-tfidf")
NEEDS_COUNTS = ("frequency", "tfidf", *TAKES_LOGS)
USES_IDF = ("tfidf", "binary-idf", "log-tfidf")
# Standard scores are clipped here, so that one outlier cannot outweigh all other features.
MOST_DEVIATIONS = 3


class Encoder(Protocol):
    @property
    def source(self) -> str: ...

    @property
    def width(self) -> int: ...

    def encode(self, values: Any) -> Part: ...


def encode(encoders: Sequence[Encoder], by_source: Mapping[str, Values]) -> Matrix:
    return Matrix(encoder.encode(by_source[encoder.source]) for encoder in encoders)


@dataclass(frozen=True)
class Counts:
    """An encoder of item counts. All weightings except `binary` L2-normalize each row of the block."""

    source: str
    weighting: str
    columns: np.ndarray
    idf: np.ndarray  # empty if the weighting does not use idf
    weight: float = 1.0  # multiplies the squared L2 norm

    @property
    def width(self) -> int:
        return len(self.columns)

    def encode(self, values: Occurrences) -> SparsePart:
        kept = values.counts if self.width == values.counts.shape[1] else values.counts[:, self.columns]
        cells = kept.data.astype(np.float32) if self.weighting in NEEDS_COUNTS else np.ones(kept.nnz, np.float32)
        if self.weighting in TAKES_LOGS:
            cells = 1 + np.log(cells)
        if self.weighting in USES_IDF:
            cells *= self.idf[kept.indices]
        if self.weighting != "binary" and kept.nnz:
            sizes = np.diff(kept.indptr)
            squares = np.add.reduceat(cells**2, kept.indptr[:-1][sizes > 0])
            cells /= np.repeat(np.sqrt(squares), sizes[sizes > 0])
        if self.weight != 1:
            cells *= np.float32(np.sqrt(self.weight))
        return SparsePart(sparse.csr_array((cells, kept.indices, kept.indptr), kept.shape))


@dataclass(frozen=True)
class Bins:
    """An encoder that bins each measure and one-hot encodes the bin.

    A value on a bin edge falls in the lower bin, and a NaN falls in none.
    """

    source: str
    edges: np.ndarray  # measures × (bins - 1)

    @property
    def width(self) -> int:
        return self.edges.size + len(self.edges)

    def encode(self, values: Measures) -> SparsePart:
        numbers = values.widened(len(self.edges))
        row, measure = np.nonzero(~np.isnan(numbers))
        column = measure * (self.edges.shape[1] + 1) + (numbers[row, measure, None] > self.edges[measure]).sum(axis=1)
        return SparsePart(sparse.csr_array((np.ones(len(row), np.float32), (row, column)), (len(numbers), self.width)))


@dataclass(frozen=True)
class Scaled:
    """An encoder that standardizes measures and scales the block to about unit norm. NaN is treated as the mean."""

    source: str
    means: np.ndarray
    deviations: np.ndarray

    @classmethod
    def learn(cls, source: str, numbers: np.ndarray) -> Self:
        deviations = np.nanstd(numbers, axis=0)
        return cls(source, np.nanmean(numbers, axis=0), np.where(deviations > 1e-9, deviations, np.inf))

    @property
    def width(self) -> int:
        return len(self.means)

    def encode(self, values: Measures) -> SparsePart:
        scores = np.nan_to_num((values.widened(self.width) - self.means) / self.deviations)
        bounded = scores.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)
        return SparsePart(sparse.csr_array((bounded / np.sqrt(self.width)).astype(np.float32)))
