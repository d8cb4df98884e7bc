"""Training rows in blocks, held in this process or on the executors, for a solver that makes many passes.

A block is stored by column. A matrix product then reads the weights sequentially, and its only random access is to the
rows' scores, which stay in the CPU cache. That is twice as fast as storing it by row.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from scipy import sparse

from nli_spark.features.matrix import Matrix, SparsePart
from nli_spark.models.scorers import LinearScorer
from nli_spark.runners.columns import deserialize, serialize
from nli_spark.runners.interface import Rows

ROW_BLOCKS_SCHEMA = pa.schema([("serialized", pa.binary()), ("held", pa.binary())])
_SCORES_SCHEMA = pa.schema([("serialized", pa.binary())])


class RowBlock(NamedTuple):
    """A block of training rows: their features, their classes and a mask of those that are held out."""

    matrix: Matrix
    targets: np.ndarray
    is_held_out: np.ndarray


# Takes a block and an array with one row per column of the block, and returns an array of the same shape.
RowBlockFunction = Callable[[RowBlock, np.ndarray], np.ndarray]


class RowBlocks(Protocol):
    """The training rows as one or more blocks, over which a solver can sum a function."""

    @property
    def width(self) -> int: ...

    def sum(self, function: RowBlockFunction, operand: np.ndarray) -> np.ndarray: ...

    def held_out_scores(self, scorer: LinearScorer) -> np.ndarray:
        """Return the scores of the held-out rows, in row order."""


@dataclass(frozen=True)
class LocalRowBlocks:
    """Training rows held as a single block in this process."""

    row_block: RowBlock

    @property
    def width(self) -> int:
        return self.row_block.matrix.width

    def sum(self, function: RowBlockFunction, operand: np.ndarray) -> np.ndarray:
        return function(self.row_block, operand)

    def held_out_scores(self, scorer: LinearScorer) -> np.ndarray:
        return scorer.scores(self.row_block.matrix)[self.row_block.is_held_out]


@dataclass(frozen=True)
class DistributedRowBlocks:
    """Training rows held as serialized blocks on the executors."""

    serialized: Rows  # with the schema ROW_BLOCKS
    width: int

    def sum(self, function: RowBlockFunction, operand: np.ndarray) -> np.ndarray:
        return self.serialized.select("serialized").array_sum(partial(_sum_over_blocks, function), operand)

    def held_out_scores(self, scorer: LinearScorer) -> np.ndarray:
        with self.serialized.broadcast(scorer) as broadcast:
            scored = self.serialized.select("held").map(partial(_score_held_out, broadcast), _SCORES_SCHEMA).collect()
        row_indices, scores = map(np.concatenate, zip(*deserialize(scored["serialized"]), strict=True))
        return scores[np.argsort(row_indices)]


def serialize_row_block(
    targets: np.ndarray, is_held_out: np.ndarray, row_indices: np.ndarray, features: sparse.csr_array
) -> pa.RecordBatch:
    """Serialize some training rows as a `RowBlock`, in a record batch of one row.

    The held-out rows are also stored in a cell of their own, so that scoring them reads no other rows.
    """
    held_out_mask = is_held_out[row_indices]
    csc = features.tocsc()
    columns = np.flatnonzero(np.diff(csc.indptr)).astype(np.int32)  # most columns are empty in one block
    starts = np.append(csc.indptr[columns], csc.indptr[-1])
    matrix = Matrix([SparsePart(sparse.csc_array((csc.data, csc.indices, starts), (len(row_indices), len(columns))))])
    cells = [
        (columns, RowBlock(matrix, targets[row_indices], held_out_mask)),
        (row_indices[held_out_mask], features[held_out_mask]),
    ]
    return pa.record_batch([[serialize(cell)] for cell in cells], ROW_BLOCKS_SCHEMA)


def _sum_over_blocks(function: RowBlockFunction, batches: Iterable[pa.RecordBatch], operand: np.ndarray) -> np.ndarray:
    total = np.zeros(operand.shape, operand.dtype)
    for batch in batches:
        for columns, block in deserialize(batch["serialized"]):
            term = function(block, operand.take(columns, axis=0))
            term += total.take(columns, axis=0)
            total[columns] = term
    return total


def _score_held_out(scorer: Callable[[], LinearScorer], row_blocks: pa.RecordBatch) -> pa.RecordBatch:
    scored = [
        (row_indices, scorer().scores(Matrix([SparsePart(features)])))
        for row_indices, features in deserialize(row_blocks["held"])
    ]
    return pa.record_batch([list(map(serialize, scored))], _SCORES_SCHEMA)
