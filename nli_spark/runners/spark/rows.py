"""The Spark implementation of `Rows`: a DataFrame."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, cached_property, partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructField, StructType

from nli_spark.ngrams.keys import LOW_MASK
from nli_spark.runners.columns import ML_VECTOR, deserialize, serialize
from nli_spark.runners.interface import (
    DOCUMENTS_PER_CALL,
    ArrayFunction,
    BatchFunction,
    RangeFunction,
    Result,
    Rows,
    fixed_size_slices,
    split_by_bytes,
)
from nli_spark.runners.spark.session import is_connect
from nli_spark.runners.spark.shipped_files import make_sendable, save_arrays, spill_to_file
from nli_spark.runners.spark.versions import can_limit_batch_bytes, repartition_by_id, to_arrow
from nli_spark.runners.spark.workspace import Workspace
from nli_spark.storage.locations import Location

Step = Callable[[Iterable[pa.RecordBatch]], Iterable[pa.RecordBatch]]
# A table of more bytes is joined by a shuffle, since a broadcast one takes several times its size in every heap.
_MAX_BROADCAST_BYTES = 2**26
_TOTAL_SCHEMA = pa.schema([("total", pa.binary())])
# A large array is summed in pieces, which are consecutive slices of its cells.
_PIECES_SCHEMA = pa.schema([("piece", pa.int32()), ("task", pa.int32()), ("cells", pa.binary())])
_CELLS_PER_PIECE = 2**18
# Partial sums of up to this many bytes in total are added on the driver, which saves a shuffle.
MAX_COLLECTED_BYTES = 2**27
# The limit is this many times higher if they are in files, which the driver reads one at a time.
_FACTOR_FOR_FILES = 4


@dataclass(frozen=True)
class SparkRows(Rows):
    """A DataFrame with pending Python steps, which are fused so that rows do not return to the JVM between them."""

    workspace: Workspace
    source: DataFrame
    steps: tuple[Step, ...] = ()
    schema: pa.Schema | None = None  # the schema of the last step's output

    @cached_property
    def frame(self) -> DataFrame:
        if not self.steps:
            return self.source
        return self.source.mapInArrow(
            make_sendable(self.workspace.spark, partial(_run_steps, self.steps)), _spark_schema(self.schema)
        )

    def with_step(self, step: Step, schema: pa.Schema) -> SparkRows:
        """Append a step, which is called with all the batches of a partition."""
        return SparkRows(self.workspace, self.source, (*self.steps, step), schema)

    def with_frame(self, frame: DataFrame) -> SparkRows:
        """Wrap another DataFrame as rows in the same workspace."""
        return SparkRows(self.workspace, frame)

    def map(self, function: BatchFunction, schema: pa.Schema, batch_size: int = DOCUMENTS_PER_CALL) -> SparkRows:
        return self.with_step(partial(_apply_to_batches, function, batch_size), schema)

    def map_partitions(self, function: RangeFunction, schema: pa.Schema) -> SparkRows:
        return self.with_step(partial(_apply_to_partition, function), schema)

    def map_ranges(
        self, column: str, n_values: int | None, function: RangeFunction, schema: pa.Schema, n_partitions: int = 0
    ) -> SparkRows:
        return self.with_frame(self._partition_by_range(column, n_values, n_partitions)).map_partitions(
            function, schema
        )

    def sort_by(self, column: str, n_values: int, n_partitions: int = 0) -> SparkRows:
        return self.with_frame(self._partition_by_range(column, n_values, n_partitions).sortWithinPartitions(column))

    def _partition_by_range(self, column: str, n_values: int | None, n_partitions: int) -> DataFrame:
        """Partition by ranges of the column. If its bounds are known, the ranges are equal and need no sample."""
        n_partitions = n_partitions or self.workspace.partitions
        frame = self.frame.where(F.col(column).isNotNull())
        if n_values is None:
            return frame.repartitionByRange(n_partitions, column)
        partition_id = (F.col(column).cast("long") * n_partitions / max(n_values, 1)).cast("int")
        return repartition_by_id(frame, n_partitions, partition_id)

    def select(self, *columns: str, **renamed: str) -> SparkRows:
        return self.with_frame(self.frame.select(*columns, *(F.col(old).alias(new) for new, old in renamed.items())))

    def join(self, other: Rows | pa.Table, key: str) -> SparkRows:
        if isinstance(other, Rows):
            right = _frame(other).dropDuplicates([key])
        else:
            right = self.workspace.to_dataframe(other)
            right = F.broadcast(right) if other.nbytes <= _MAX_BROADCAST_BYTES else right.hint("shuffle_hash")
        return self.with_frame(
            self.frame.join(right, key, "inner").select(*self.frame.columns, *right.drop(key).columns)
        )

    def union(self, *others: Rows) -> SparkRows:
        frames = map(_frame, [self, *others])
        return self.with_frame(reduce(lambda left, right: left.unionByName(right, allowMissingColumns=True), frames))

    def sum_by(self, key: str, value: str, min_sum: int = 0) -> pa.Table:
        return to_arrow(self.frame.groupBy(key).agg(F.sum(value).alias(value)).where(F.col(value) >= min_sum))

    def map_sum(self, function: Callable[[pa.RecordBatch], Any]) -> Any:
        # Fewer tasks give fewer partial sums. But without a byte limit, all of a task's rows could form one batch.
        frame = self.frame.coalesce(self.workspace.cores) if can_limit_batch_bytes(self.workspace.spark) else self.frame
        sums = self.with_frame(frame).with_step(partial(_sum_batches, function), _TOTAL_SCHEMA)
        return sum(deserialize(sums.collect()["total"]))

    def array_sum(self, function: ArrayFunction, arrays: list[np.ndarray]) -> list[np.ndarray]:
        return array_sum(self, function, arrays)

    @contextmanager
    def broadcast(self, value: Result) -> Iterator[Callable[[], Result]]:
        """Broadcast the value, and destroy it after the block.

        PySpark would broadcast a large function by itself, but would keep its file until the session ends.
        """
        if is_connect(self.workspace.spark):
            yield lambda: value
            return
        broadcast = self.workspace.spark.sparkContext.broadcast(value)
        try:
            yield lambda: broadcast.value
        finally:
            broadcast.destroy()

    def persist(self) -> SparkRows:
        return self.with_frame(self.workspace.checkpoint(self.frame))

    def persist_serialized(self, until: ExitStack | None = None) -> SparkRows:
        if is_connect(self.workspace.spark):
            return self.persist()
        folder = self.workspace.new_folder(until)
        rows = self.spilled_to(folder / "serialized")
        frame = rows.frame if rows is self else rows._spread_evenly()
        return self.with_frame(self.workspace.checkpoint(frame, folder / "rows"))

    def _spread_evenly(self) -> DataFrame:
        """Give each core as many rows, in a reproducible order. Spark cannot see the size of a value in a file."""
        cores = self.workspace.cores
        numbered = self.frame.select(
            "*", F.monotonically_increasing_id().alias("_order"), F.spark_partition_id().alias("_task")
        )
        partition_id = ((F.col("_order").bitwiseAND(LOW_MASK) + F.col("_task")) % cores).cast("int")
        return (
            repartition_by_id(numbered, cores, partition_id).sortWithinPartitions("_order").select(*self.frame.columns)
        )

    def spilled_to(self, folder: Location) -> SparkRows:
        """Have tasks write their large serialized values to files in this new folder, if every machine mounts it."""
        if not (folder.is_local and self.schema):
            return self
        folder.make_folder()
        return self.map(partial(spill_to_file, folder.uri.removeprefix("file:")), self.schema)

    def collect(self) -> pa.Table:
        return to_arrow(self.frame)

    def head(self, n_rows: int) -> pa.Table:
        return to_arrow(self.frame.limit(n_rows))

    def iter_rows(self) -> Iterator[dict[str, Any]]:
        return (row.asDict() for row in self.frame.toLocalIterator())


def _frame(rows: Rows) -> DataFrame:
    assert isinstance(rows, SparkRows), "rows must be spread before they meet others"
    return rows.frame


def _spark_schema(schema: pa.Schema) -> StructType:
    """Convert an Arrow schema to Spark's, declaring an ML_VECTOR column as a VectorUDT.

    SQL cannot cast a struct to the vector type, but a batch that comes back from Python is accepted as one.
    """
    fields = from_arrow_schema(schema).fields
    if ML_VECTOR in schema.types:
        from pyspark.ml.linalg import VectorUDT

        index = schema.types.index(ML_VECTOR)
        fields[index] = StructField(fields[index].name, VectorUDT())
    return StructType(fields)


def _run_steps(steps: tuple[Step, ...], batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    _freeze_modules(len(sys.modules))
    return iter(reduce(lambda inputs, step: step(inputs), steps, batches))


@cache
def _freeze_modules(n_modules: int) -> None:
    """Hide newly imported modules from the garbage collection that follows every task, which would take 0.1 s."""
    gc.freeze()


def _apply_to_batches(
    function: BatchFunction, size: int, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    slices = (batch.slice(start, size) for batch in batches for start in range(0, len(batch), size))
    return (function(chunk) for rows in slices for chunk in split_by_bytes(rows))


def _apply_to_partition(function: RangeFunction, batches: Iterable[pa.RecordBatch]) -> Iterable[pa.RecordBatch]:
    non_empty = [batch for batch in batches if len(batch)]
    return function(pa.Table.from_batches(non_empty)) if non_empty else []


def _sum_batches(
    function: Callable[[pa.RecordBatch], Any], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    yield pa.RecordBatch.from_arrays([[serialize(sum(map(function, batches)))]], schema=_TOTAL_SCHEMA)


def array_sum(rows: SparkRows, function: ArrayFunction, arrays: list[np.ndarray]) -> list[np.ndarray]:
    """Implement `Rows.array_sum`. Partial sums are added in task order, so that rounding is reproducible.

    With a mounted scratch folder, the arrays and the sums go through files, which halves the time of a large pass.
    """
    workspace, n_tasks = rows.workspace, rows.workspace.cores
    totals = [np.empty(array.shape, array.dtype) for array in arrays]
    pieces = _pieces(totals)
    with ExitStack() as cleanup:
        cleanup.enter_context(workspace.with_large_rows())
        is_mounted = not is_connect(workspace.spark) and workspace.scratch.is_local
        folder = workspace.new_folder(cleanup) if is_mounted else None
        get_arrays = save_arrays(arrays, folder) if folder else cleanup.enter_context(rows.broadcast(arrays))
        sums = rows.with_frame(rows.frame.coalesce(n_tasks)).with_step(
            lambda batches: _piece_batches(enumerate(_pieces(function(batches, get_arrays())))), _PIECES_SCHEMA
        )
        sums = sums.spilled_to(folder) if folder else sums
        if n_tasks * sum(array.nbytes for array in arrays) > MAX_COLLECTED_BYTES * (_FACTOR_FOR_FILES if folder else 1):
            sums = sums.map_ranges(
                "piece", len(pieces), lambda table: _piece_batches(_sum_by_piece(table)), _PIECES_SCHEMA, n_tasks
            )
            sums = sums.spilled_to(folder) if folder else sums
        for piece, cells in _sum_by_piece(sums.collect()):
            pieces[piece][:] = cells
    return totals


def _pieces(arrays: list[np.ndarray]) -> list[np.ndarray]:
    return [array.ravel()[cells] for array in arrays for cells in fixed_size_slices(array.size, _CELLS_PER_PIECE)]


def _piece_batches(pieces: Iterable[tuple[int, np.ndarray]]) -> Iterator[pa.RecordBatch]:
    task = TaskContext.get()
    assert task
    return (
        pa.record_batch([[piece], [task.partitionId()], [serialize(cells)]], _PIECES_SCHEMA) for piece, cells in pieces
    )


def _sum_by_piece(partial_sums: pa.Table) -> Iterator[tuple[int, np.ndarray]]:
    piece_ids = partial_sums["piece"].to_numpy()
    order = np.lexsort((partial_sums["task"].to_numpy(), piece_ids))
    for piece in np.unique(piece_ids):
        addends = (next(deserialize(partial_sums["cells"].slice(row, 1))) for row in order[piece_ids[order] == piece])
        yield piece, np.asarray(sum(addends))
