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

LOG_WEIGHTINGS = ("log-frequency", "log-tfidf")
COUNT_WEIGHTINGS = ("frequency", "tfidf", *LOG_WEIGHTINGS)
IDF_WEIGHTINGS = ("tfidf", "binary-idf", "log-tfidf")
# Standard scores are clipped here, so that one outlier cannot outweigh all other features.
MAX_STANDARD_SCORE = 3


class Encoder(Protocol):
    """A fitted transformer from the values of one source to `width` columns of the feature matrix."""

    @property
    def source(self) -> str: ...

    @property
    def width(self) -> int: ...

    def encode(self, values: Any) -> Part: ...


def encode(encoders: Sequence[Encoder], values_by_source: Mapping[str, Values]) -> Matrix:
    return Matrix(encoder.encode(values_by_source[encoder.source]) for encoder in encoders)


@dataclass(frozen=True)
class CountEncoder:
    """An encoder of item counts. All weightings except `binary` L2-normalize each row of the block."""

    source: str
    weighting: str
    columns: np.ndarray  # the vocabulary indices of the features that are kept
    idf: np.ndarray  # empty if the weighting does not use idf
    weight: float = 1.0  # multiplies the squared L2 norm

    @property
    def width(self) -> int:
        return len(self.columns)

    def encode(self, values: Occurrences) -> SparsePart:
        counts = values.counts if self.width == values.counts.shape[1] else values.counts[:, self.columns]
        data = counts.data.astype(np.float32) if self.weighting in COUNT_WEIGHTINGS else np.ones(counts.nnz, np.float32)
        if self.weighting in LOG_WEIGHTINGS:
            data = 1 + np.log(data)
        if self.weighting in IDF_WEIGHTINGS:
            data *= self.idf[counts.indices]
        if self.weighting != "binary" and counts.nnz:
            row_nnz = np.diff(counts.indptr)
            squared_norms = np.add.reduceat(data**2, counts.indptr[:-1][row_nnz > 0])
            data /= np.repeat(np.sqrt(squared_norms), row_nnz[row_nnz > 0])
        if self.weight != 1:
            data *= np.float32(np.sqrt(self.weight))
        return SparsePart(sparse.csr_array((data, counts.indices, counts.indptr), counts.shape))


@dataclass(frozen=True)
class BinEncoder:
    """An encoder that bins each measure and one-hot encodes the bin.

    A value on a bin edge falls in the lower bin, and a NaN falls in none.
    """

    source: str
    edges: np.ndarray  # measures × (bins - 1)

    @property
    def width(self) -> int:
        return self.edges.size + len(self.edges)

    def encode(self, values: Measures) -> SparsePart:
        numbers = values.to_array(len(self.edges))
        row, measure = np.nonzero(~np.isnan(numbers))
        column = measure * (self.edges.shape[1] + 1) + (numbers[row, measure, None] > self.edges[measure]).sum(axis=1)
        return SparsePart(sparse.csr_array((np.ones(len(row), np.float32), (row, column)), (len(numbers), self.width)))


@dataclass(frozen=True)
class StandardizingEncoder:
    """An encoder that standardizes measures and scales the block to about unit norm. NaN is treated as the mean."""

    source: str
    means: np.ndarray
    deviations: np.ndarray

    @classmethod
    def fit(cls, source: str, numbers: np.ndarray) -> Self:
        deviations = np.nanstd(numbers, axis=0)
        return cls(source, np.nanmean(numbers, axis=0), np.where(deviations > 1e-9, deviations, np.inf))

    @property
    def width(self) -> int:
        return len(self.means)

    def encode(self, values: Measures) -> SparsePart:
        scores = np.nan_to_num((values.to_array(self.width) - self.means) / self.deviations)
        clipped = scores.clip(-MAX_STANDARD_SCORE, MAX_STANDARD_SCORE)
        return SparsePart(sparse.csr_array((clipped / np.sqrt(self.width)).astype(np.float32)))
