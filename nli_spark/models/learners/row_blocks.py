"""Training rows in blocks, held in this process or on the executors, for a solver that makes many passes.

A block is stored by column. A matrix product then reads the weights sequentially, and its only random access is to the
rows' scores, which stay in the CPU cache. That is twice as fast as storing it by row.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from scipy import sparse

from nli_spark.features.matrix import Matrix, SparsePart
from nli_spark.models.scorers import LinearScorer
from nli_spark.runners.columns import SERIALIZED_SCHEMA, deserialize, serialize
from nli_spark.runners.interface import Result, Rows

ROW_BLOCKS_SCHEMA = pa.schema([("serialized", pa.binary()), ("held", pa.binary())])


class RowBlock(NamedTuple):
    """A block of training rows: their features, their classes and a mask of those that are held out."""

    matrix: Matrix
    targets: np.ndarray
    is_held_out: np.ndarray


# Takes a block and an array with one row per column of the block, and returns an array of the same shape.
RowBlockFunction = Callable[[RowBlock, np.ndarray], np.ndarray]


class BlockSum(NamedTuple):
    """A solver's request for the sum of a function over all its row blocks."""

    function: RowBlockFunction
    operand: np.ndarray


# A solver is a generator, so that one pass over the data can serve several of them. It yields a `BlockSum`, or a
# scorer for which it needs the held-out rows' scores in row order. It is sent the answer.
Passes = Generator[BlockSum | LinearScorer, np.ndarray, Result]


class RowBlocks(Protocol):
    """The training rows of one or more fits, which are numbered from 0."""

    def sums(self, requests: dict[int, BlockSum]) -> list[np.ndarray]: ...

    def held_out_scores(self, scorers: dict[int, LinearScorer]) -> list[np.ndarray]: ...


def solve_together(solvers: Sequence[Passes[Result]], row_blocks: RowBlocks) -> list[Result]:
    """Run the solver of each fit, and answer the requests of all of them in the same passes."""
    requests = dict(enumerate(map(next, solvers)))
    results = {}
    while requests:
        # A solver that is ready for its scores waits for the others to get there.
        sums = {fit: request for fit, request in requests.items() if isinstance(request, BlockSum)}
        scorers = {fit: request for fit, request in requests.items() if isinstance(request, LinearScorer)}
        answers = row_blocks.sums(sums) if sums else row_blocks.held_out_scores(scorers)
        for fit in sums or scorers:
            try:
                requests[fit] = solvers[fit].send(answers.pop(0))
            except StopIteration as finished:
                results[fit] = finished.value
                del requests[fit]
    return [results[fit] for fit in range(len(solvers))]


@dataclass(frozen=True)
class LocalRowBlocks:
    """The training rows of one fit, held as a single block in this process."""

    row_block: RowBlock

    def sums(self, requests: dict[int, BlockSum]) -> list[np.ndarray]:
        return [function(self.row_block, operand) for function, operand in requests.values()]

    def held_out_scores(self, scorers: dict[int, LinearScorer]) -> list[np.ndarray]:
        return [scorer.scores(self.row_block.matrix)[self.row_block.is_held_out] for scorer in scorers.values()]


@dataclass(frozen=True)
class DistributedRowBlocks:
    """The training rows of several fits, held as serialized blocks on the executors."""

    by_fit: list[Rows]  # with ROW_BLOCKS_SCHEMA
    _unions: dict[tuple[object, ...], Rows] = field(default_factory=dict)  # kept, since each takes time to plan

    def sums(self, requests: dict[int, BlockSum]) -> list[np.ndarray]:
        functions = {fit: request.function for fit, request in requests.items()}
        operands = [request.operand for request in requests.values()]
        return self._cells("serialized", requests).array_sum(partial(_sum_over_blocks, functions), operands)

    def held_out_scores(self, scorers: dict[int, LinearScorer]) -> list[np.ndarray]:
        held_out = self._cells("held", scorers)
        with held_out.broadcast(scorers) as broadcast:
            scored = held_out.map(partial(_score_held_out, broadcast), SERIALIZED_SCHEMA).collect()
        fits, docs, scores = zip(*deserialize(scored["serialized"]), strict=True)

        def concatenate(pieces: Sequence[np.ndarray], fit: int) -> np.ndarray:
            return np.concatenate([piece for piece, owner in zip(pieces, fits, strict=True) if owner == fit])

        return [concatenate(scores, fit)[np.argsort(concatenate(docs, fit))] for fit in scorers]

    def _cells(self, column: str, fits: Iterable[int]) -> Rows:
        if (key := (column, *fits)) not in self._unions:
            first, *others = (self.by_fit[fit] for fit in fits)
            self._unions[key] = first.union(*others).select(column)
        return self._unions[key]


def serialize_row_block(
    fit: int, docs: np.ndarray, targets: np.ndarray, is_held_out: np.ndarray, features: sparse.csr_array
) -> pa.RecordBatch:
    """Serialize some training rows as a `RowBlock`, in a record batch of one row.

    The held-out rows are also stored in a cell of their own, so that scoring them reads no other rows.
    """
    csc = features.tocsc()
    columns = np.flatnonzero(np.diff(csc.indptr)).astype(np.int32)  # most columns are empty in one block
    starts = np.append(csc.indptr[columns], csc.indptr[-1])
    matrix = Matrix([SparsePart(sparse.csc_array((csc.data, csc.indices, starts), (len(docs), len(columns))))])
    cells = [
        (fit, columns, RowBlock(matrix, targets, is_held_out)),
        (fit, docs[is_held_out], features[is_held_out]),
    ]
    return pa.record_batch([[serialize(cell)] for cell in cells], ROW_BLOCKS_SCHEMA)


def _sum_over_blocks(
    functions: dict[int, RowBlockFunction], batches: Iterable[pa.RecordBatch], operands: list[np.ndarray]
) -> list[np.ndarray]:
    totals = [np.zeros(operand.shape, operand.dtype) for operand in operands]
    for batch in batches:
        for fit, columns, block in deserialize(batch["serialized"]):
            index = list(functions).index(fit)
            term = functions[fit](block, np.asarray(operands[index]).take(columns, axis=0))
            term += totals[index].take(columns, axis=0)
            _as_records(totals[index]).put(columns, _as_records(term))
    return totals


def _as_records(array: np.ndarray) -> np.ndarray:
    """View each row as one opaque item, which NumPy scatters several times faster than a row of numbers."""
    return np.ascontiguousarray(array).view(f"V{array.shape[1] * array.itemsize}").ravel()


def _score_held_out(scorers: Callable[[], dict[int, LinearScorer]], row_blocks: pa.RecordBatch) -> pa.RecordBatch:
    scored = [
        (fit, docs, scorers()[fit].scores(Matrix([SparsePart(features)])))
        for fit, docs, features in deserialize(row_blocks["held"])
    ]
    return pa.record_batch([list(map(serialize, scored))], SERIALIZED_SCHEMA)
