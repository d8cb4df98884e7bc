"""Training rows that stay on the executors, in the two forms that learners take them in."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from scipy import sparse

from nli_spark.runners.columns import ML_EXAMPLES, ml_vectors, opened, parcel
from nli_spark.runners.interface import Rows, Runner

if TYPE_CHECKING:
    from nli_spark.runners.spark.rows import SparkRows

ENTRIES_PER_SLAB = 4_000_000
# The JVM copies a parcel several times in each pass. Large ones would make it spend half the time collecting them.
_ENTRIES_PER_PARCEL = 200_000
_SLABS = pa.schema([("slab", pa.int32()), ("parcel", pa.binary())])

# Of some training rows' places among them all, and their features.
OfSomeRows = Callable[[np.ndarray, sparse.csr_array], pa.RecordBatch]


@dataclass(frozen=True)
class ShardedExamples:
    runner: Runner
    map: Callable[[OfSomeRows, pa.Schema], Rows]
    width: int
    entries: int  # at most
    targets: np.ndarray
    groups: np.ndarray

    def for_spark_ml(self) -> "SparkRows":
        return self.runner.spark("Spark ML").spread(self.map(partial(_labelled, self.targets), ML_EXAMPLES))

    def in_slabs(self) -> "Slabs":
        cores = self.runner.cores
        count = cores * math.ceil((1 + self.entries) / ENTRIES_PER_SLAB / cores)
        pieces = self.map(partial(_cut, count), _SLABS)
        return Slabs(pieces.map_ranges("slab", count, _stack, _SLABS, count).keep(), count, self.width)


@dataclass(frozen=True)
class Slabs:
    """The rows, cut by column. A task then gets and gives only a few numbers for each row.

    Slab i has every `count`-th column from i on, so that frequent and rare ones are shared out evenly.
    """

    parcels: Rows  # each has some neighbouring columns of a slab, and the place of the first
    count: int
    width: int

    def gram_times(self, dual: np.ndarray) -> np.ndarray:
        return self.parcels.total(partial(_gram_times, dual.astype(np.float32)))

    def weights(self, dual: np.ndarray) -> np.ndarray:
        weights = np.zeros((self.width, dual.shape[1]), np.float32)
        pieces = self.parcels.map(partial(_weights, dual), _SLABS).collect()
        for slab, (start, piece) in zip(pieces["slab"].to_pylist(), opened(pieces["parcel"]), strict=True):
            weights[slab :: self.count][start : start + len(piece)] = piece
        return weights


def _labelled(targets: np.ndarray, places: np.ndarray, features: sparse.csr_array) -> pa.RecordBatch:
    features.sort_indices()
    return pa.record_batch([targets[places].astype(float), ml_vectors(features)], ML_EXAMPLES)


def _cut(count: int, places: np.ndarray, features: sparse.csr_array) -> pa.RecordBatch:
    # With the columns renumbered slab by slab, one transposition puts each slab's entries together.
    ends = np.cumsum([0, *(len(range(slab, features.shape[1], count)) for slab in range(count))], dtype=np.int32)
    within, slab_of = np.divmod(features.indices, count)
    grouped = sparse.csr_array((features.data, ends[slab_of] + within, features.indptr), features.shape).tocsc()
    pieces = [parcel((places, grouped[:, start:end].tocsr())) for start, end in pairwise(ends)]
    return pa.record_batch([np.arange(count), pieces], _SLABS)


def _stack(pieces: pa.Table) -> Iterator[pa.RecordBatch]:
    for slab in np.unique(pieces["slab"].to_numpy()):
        places, matrices = zip(*opened(pieces["parcel"].filter(pieces["slab"].to_numpy() == slab)), strict=True)
        columns = sparse.vstack(matrices, format="csr")[np.argsort(np.concatenate(places))].tocsc()
        starts = np.unique([0, *columns.indptr.searchsorted(np.arange(0, columns.nnz, _ENTRIES_PER_PARCEL))])
        for start, end in pairwise([*starts, columns.shape[1]]):
            yield pa.record_batch([[slab], [parcel((start, columns[:, start:end]))]], _SLABS)


def _gram_times(dual: np.ndarray, slabs: pa.RecordBatch) -> np.ndarray:
    return np.asarray(sum(columns @ (columns.T @ dual) for _, columns in opened(slabs["parcel"])), float)


def _weights(dual: np.ndarray, slabs: pa.RecordBatch) -> pa.RecordBatch:
    parcels = [parcel((start, columns.T @ dual)) for start, columns in opened(slabs["parcel"])]
    return pa.record_batch([slabs["slab"], parcels], _SLABS)
