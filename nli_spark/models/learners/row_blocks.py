"""Training rows in slabs, for a solver that passes over them many times: in this process, or on the executors.

A slab is held column by column. A product then goes through the weights in order, and jumps about only among the rows'
scores, which stay in the processor's cache. That is twice as fast.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from scipy import sparse

from nli_spark.features.matrix import Matrix, SparsePart
from nli_spark.models.scorers import Linear
from nli_spark.runners.columns import deserialize, serialize
from nli_spark.runners.interface import Rows

SLABS = pa.schema([("parcel", pa.binary()), ("held", pa.binary())])
_SCORES = pa.schema([("parcel", pa.binary())])


class RowBlock(NamedTuple):
    matrix: Matrix
    targets: np.ndarray
    is_held: np.ndarray


# It is given an array with a row for each of the slab's columns, and gives another like it.
OfSlab = Callable[[RowBlock, np.ndarray], np.ndarray]


class RowBlocks(Protocol):
    @property
    def width(self) -> int: ...

    def sum(self, function: OfSlab, given: np.ndarray) -> np.ndarray: ...

    def held_out_scores(self, line: Linear) -> np.ndarray:
        """In the order of the rows."""


@dataclass(frozen=True)
class OneSlab:
    slab: RowBlock

    @property
    def width(self) -> int:
        return self.slab.matrix.width

    def sum(self, function: OfSlab, given: np.ndarray) -> np.ndarray:
        return function(self.slab, given)

    def held_out_scores(self, line: Linear) -> np.ndarray:
        return line.scores(self.slab.matrix)[self.slab.is_held]


@dataclass(frozen=True)
class SpreadSlabs:
    parcels: Rows  # of SLABS
    width: int

    def sum(self, function: OfSlab, given: np.ndarray) -> np.ndarray:
        return self.parcels.select("parcel").array_sum(partial(_summed, function), given)

    def held_out_scores(self, line: Linear) -> np.ndarray:
        with self.parcels.sharing(line) as shared:
            scored = self.parcels.select("held").map(partial(_scored, shared), _SCORES).collect()
        places, scores = map(np.concatenate, zip(*deserialize(scored["parcel"]), strict=True))
        return scores[np.argsort(places)]


def parcelled(
    targets: np.ndarray, is_held: np.ndarray, places: np.ndarray, features: sparse.csr_array
) -> pa.RecordBatch:
    """The held-out rows are there a second time, so that scoring them reads no others."""
    held = is_held[places]
    whole = features.tocsc()
    columns = np.flatnonzero(np.diff(whole.indptr)).astype(np.int32)  # most are empty in so few rows
    starts = np.append(whole.indptr[columns], whole.indptr[-1])
    matrix = Matrix([SparsePart(sparse.csc_array((whole.data, whole.indices, starts), (len(places), len(columns))))])
    cells = [(columns, RowBlock(matrix, targets[places], held)), (places[held], features[held])]
    return pa.record_batch([[serialize(cell)] for cell in cells], SLABS)


def _summed(function: OfSlab, batches: Iterable[pa.RecordBatch], given: np.ndarray) -> np.ndarray:
    total = np.zeros(given.shape, given.dtype)
    for batch in batches:
        for columns, slab in deserialize(batch["parcel"]):
            term = function(slab, given.take(columns, axis=0))
            term += total.take(columns, axis=0)
            total[columns] = term
    return total


def _scored(line: Callable[[], Linear], slabs: pa.RecordBatch) -> pa.RecordBatch:
    scored = [
        (places, line().scores(Matrix([SparsePart(features)]))) for places, features in deserialize(slabs["held"])
    ]
    return pa.record_batch([list(map(serialize, scored))], _SCORES)
