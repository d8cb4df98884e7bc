"""The Spark implementation of `Rows`: a DataFrame."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructField, StructType

from nli_spark.runners.columns import ML_VECTOR, deserialize, serialize
from nli_spark.runners.interface import (
    DOCUMENTS_PER_CALL,
    ArrayFunction,
    BatchFunction,
    RangeFunction,
    Result,
    Rows,
    slices_of,
    split_by_bytes,
)
from nli_spark.runners.spark.session import is_connect
from nli_spark.runners.spark.shipped_files import sendable, spill_to_file
from nli_spark.runners.spark.versions import can_limit_batch_bytes, to_arrow, to_partitions
from nli_spark.runners.spark.workspace import Workspace

Step = Callable[[Iterable[pa.RecordBatch]], Iterable[pa.RecordBatch]]
# A table of more bytes is joined by a shuffle, since a broadcast one takes several times its size in every heap.
_MAX_BROADCAST_BYTES = 2**26
_TOTAL = pa.schema([("total", pa.binary())])
_PIECES = pa.schema([("piece", pa.int32()), ("task", pa.int32()), ("cells", pa.binary())])
_CELLS_PER_PIECE = 2**18
# Partial sums of up to this many bytes in total are added on the driver, which saves a shuffle.
MOST_COLLECTED = 2**27


@dataclass(frozen=True)
class SparkRows(Rows):
    """A DataFrame with pending Python steps, which are fused so that rows do not return to the JVM between them."""

    workspace: Workspace
    source: DataFrame
    steps: tuple[Step, ...] = ()
    schema: pa.Schema | None = None

    @cached_property
    def frame(self) -> DataFrame:
        if not self.steps:
            return self.source
        return self.source.mapInArrow(
            sendable(self.workspace.spark, partial(_run_steps, self.steps)), _spark_schema(self.schema)
        )

    def then(self, step: Step, schema: pa.Schema) -> SparkRows:
        """Append a step, which is called with all the batches of a partition."""
        return SparkRows(self.workspace, self.source, (*self.steps, step), schema)

    def of(self, frame: DataFrame) -> SparkRows:
        return SparkRows(self.workspace, frame)

    def map(self, function: BatchFunction, schema: pa.Schema, per_call: int = DOCUMENTS_PER_CALL) -> SparkRows:
        return self.then(partial(_each_batch, function, per_call), schema)

    def map_partitions(self, function: RangeFunction, schema: pa.Schema) -> SparkRows:
        return self.then(partial(_whole_partition, function), schema)

    def map_ranges(
        self, column: str, count: int, function: RangeFunction, schema: pa.Schema, parts: int = 0
    ) -> SparkRows:
        return self.of(self._by_range(column, count, parts)).map_partitions(function, schema)

    def in_order(self, column: str, count: int, parts: int = 0) -> SparkRows:
        return self.of(self._by_range(column, count, parts).sortWithinPartitions(column))

    def _by_range(self, column: str, count: int, parts: int) -> DataFrame:
        """Partition by equal ranges of the column. Its bounds are known, so `repartitionByRange` need not sample it."""
        parts = parts or self.workspace.partitions
        part = (F.col(column).cast("long") * parts / max(count, 1)).cast("int")
        return to_partitions(self.frame.where(F.col(column).isNotNull()), parts, part)

    def select(self, *columns: str, **renamed: str) -> SparkRows:
        return self.of(self.frame.select(*columns, *(F.col(old).alias(new) for new, old in renamed.items())))

    def lookup(self, other: Rows | pa.Table, key: str) -> SparkRows:
        if isinstance(other, Rows):
            right = _frame(other).dropDuplicates([key])
        else:
            right = self.workspace.frame_of(other)
            right = F.broadcast(right) if other.nbytes <= _MAX_BROADCAST_BYTES else right.hint("shuffle_hash")
        return self.of(self.frame.join(right, key, "inner").select(*self.frame.columns, *right.drop(key).columns))

    def union(self, *others: Rows) -> SparkRows:
        frames = map(_frame, [self, *others])
        return self.of(reduce(lambda left, right: left.unionByName(right, allowMissingColumns=True), frames))

    def sum_by(self, key: str, value: str, at_least: int = 0) -> pa.Table:
        return to_arrow(self.frame.groupBy(key).agg(F.sum(value).alias(value)).where(F.col(value) >= at_least))

    def total(self, function: Callable[[pa.RecordBatch], Any]) -> Any:
        # Fewer tasks give fewer partial sums. But without a byte limit, all of a task's rows could form one batch.
        frame = self.frame.coalesce(self.workspace.cores) if can_limit_batch_bytes(self.workspace.spark) else self.frame
        sums = self.of(frame).then(partial(_add_up, function), _TOTAL)
        return sum(deserialize(sums.collect()["total"]))

    def array_sum(self, function: ArrayFunction, given: np.ndarray) -> np.ndarray:
        return array_sum(self, function, given)

    @contextmanager
    def sharing(self, value: Result) -> Iterator[Callable[[], Result]]:
        """Broadcast the value, and destroy it after the block.

        PySpark would broadcast a large function by itself, but would keep its file until the session ends.
        """
        if is_connect(self.workspace.spark):
            yield lambda: value
            return
        shared = self.workspace.spark.sparkContext.broadcast(value)
        try:
            yield lambda: shared.value
        finally:
            shared.destroy()

    def keep(self) -> SparkRows:
        return self.of(self.workspace.cut(self.frame))

    def keep_serialized(self, until: ExitStack | None = None) -> SparkRows:
        if is_connect(self.workspace.spark):
            return self.keep()
        folder = self.workspace.new_folder(until)
        rows = self
        if folder.is_local and self.schema:  # a local scratch folder is mounted on every machine
            (folder / "serialized").make_folder()
            rows = self.map(partial(spill_to_file, (folder / "serialized").uri.removeprefix("file:")), self.schema)
        return self.of(self.workspace.cut(rows.frame, folder / "rows"))

    def collect(self) -> pa.Table:
        return to_arrow(self.frame)

    def head(self, count: int) -> pa.Table:
        return to_arrow(self.frame.limit(count))

    def each(self) -> Iterator[dict[str, Any]]:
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

        place = schema.types.index(ML_VECTOR)
        fields[place] = StructField(fields[place].name, VectorUDT())
    return StructType(fields)


def _run_steps(steps: tuple[Step, ...], batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    return iter(reduce(lambda given, step: step(given), steps, batches))


def _each_batch(function: BatchFunction, size: int, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    slices = (batch.slice(start, size) for batch in batches for start in range(0, len(batch), size))
    return (function(chunk) for rows in slices for chunk in split_by_bytes(rows))


def _whole_partition(function: RangeFunction, batches: Iterable[pa.RecordBatch]) -> Iterable[pa.RecordBatch]:
    non_empty = [batch for batch in batches if len(batch)]
    return function(pa.Table.from_batches(non_empty)) if non_empty else []


def _add_up(function: Callable[[pa.RecordBatch], Any], batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    yield pa.RecordBatch.from_arrays([[serialize(sum(map(function, batches)))]], schema=_TOTAL)


def array_sum(rows: SparkRows, function: ArrayFunction, given: np.ndarray) -> np.ndarray:
    """Implement `Rows.array_sum`. Partial sums are added in task order, so that rounding is reproducible."""
    tasks, dtype = rows.workspace.cores, given.dtype
    pieces = list(slices_of(given.size, _CELLS_PER_PIECE))
    with rows.sharing(given) as shared, rows.workspace.with_large_rows():
        terms = rows.of(rows.frame.coalesce(tasks)).then(
            lambda batches: _partial_sum_pieces(function, shared, batches), _PIECES
        )
        if tasks * given.nbytes > MOST_COLLECTED:
            terms = terms.map_ranges(
                "piece", len(pieces), lambda chunk: _piece_batches(_sum_by_piece(chunk, dtype)), _PIECES, tasks
            )
        collected = terms.collect()
    total = np.zeros(given.size, dtype)
    for piece, cells in _sum_by_piece(collected, dtype):
        total[pieces[piece]] = cells
    return total.reshape(given.shape)


def _partial_sum_pieces(
    function: ArrayFunction, given: Callable[[], np.ndarray], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    cells = function(batches, given()).ravel()
    return _piece_batches(enumerate(cells[piece] for piece in slices_of(len(cells), _CELLS_PER_PIECE)))


def _piece_batches(pieces: Iterable[tuple[int, np.ndarray]]) -> Iterator[pa.RecordBatch]:
    task = TaskContext.get()
    assert task
    return (pa.record_batch([[piece], [task.partitionId()], [cells.tobytes()]], _PIECES) for piece, cells in pieces)


def _sum_by_piece(terms: pa.Table, dtype: np.dtype) -> Iterator[tuple[int, np.ndarray]]:
    piece = terms["piece"].to_numpy()
    order = np.lexsort((terms["task"].to_numpy(), piece))
    for number in np.unique(piece):
        addends = (np.frombuffer(terms["cells"][row].as_buffer(), dtype) for row in order[piece[order] == number])
        yield number, np.asarray(sum(addends))
