"""The local implementation of `Rows`: an Arrow table in this process."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field, replace
from time import monotonic
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.runners.interface import (
    DOCUMENTS_PER_CALL,
    ArrayFunction,
    BatchFunction,
    RangeFunction,
    Result,
    Rows,
    split_by_bytes,
)
from nli_spark.runners.local.workers import Workers

_LARGE_TYPES = {pa.string(): pa.large_string(), pa.binary(): pa.large_binary()}
_FIRST_BATCH_SIZE = 16
# After this long, a function's speed is known well enough to tell whether worker processes would be faster.
_TRIAL_SECONDS = 0.2


@dataclass(frozen=True)
class LocalRows(Rows):
    """Rows in an in-memory Arrow table, with the worker processes that `map` may use."""

    table: pa.Table
    workers: Workers = field(default_factory=Workers)

    def map(self, function: BatchFunction, schema: pa.Schema, batch_size: int = DOCUMENTS_PER_CALL) -> LocalRows:
        """Apply the function in this process, and hand the remaining batches to workers if that would be faster.

        Timing decides only where a batch is processed, and never which rows it contains.
        """
        batches = self._batches(batch_size)
        results: list[pa.RecordBatch] = []
        rows_left = len(self.table)
        map_start = monotonic()
        for batch in batches:
            batch_start = monotonic()
            results.append(function(batch))
            now = monotonic()
            rows_left -= len(batch)
            is_timed = len(results) > 1 and now - map_start > _TRIAL_SECONDS  # the first call also fills caches
            if is_timed and self.workers.would_speed_up((now - batch_start) * rows_left / len(batch)):
                results += self.workers.run(function, batches)
        return replace(self, table=pa.Table.from_batches(results, schema))

    def _batches(self, batch_size: int) -> Iterator[pa.RecordBatch]:
        """Yield batches, which start small if there are workers, so that the function can be timed.

        Each is a copy, because a slice would be pickled together with its whole table.
        """
        is_single_process = self.workers.count == 1
        max_size = batch_size if is_single_process else min(batch_size, math.ceil(len(self.table) / 8))
        size = max_size if is_single_process else min(max_size, _FIRST_BATCH_SIZE)
        start = 0
        while start < len(self.table):
            for chunk in split_by_bytes(self.table.slice(start, size)):
                yield pa.concat_batches(chunk.to_batches())
            start += size
            size = min(max_size, 2 * size)

    def map_ranges(
        self, column: str, n_values: int | None, function: RangeFunction, schema: pa.Schema, n_partitions: int = 0
    ) -> LocalRows:
        rows = self.table.filter(self.table[column].is_valid()) if self.table[column].null_count else self.table
        return replace(self, table=pa.Table.from_batches(function(rows) if len(rows) else [], schema))

    def sort_by(self, column: str, n_values: int, n_partitions: int = 0) -> LocalRows:
        return replace(self, table=_take(self.table, np.argsort(self.table[column].to_numpy(), kind="stable")))

    def select(self, *columns: str, **renamed: str) -> LocalRows:
        table = self.table.select([*columns, *renamed.values()])
        return replace(self, table=table.rename_columns([*columns, *renamed]))

    def join(self, other: Rows | pa.Table, key: str) -> LocalRows:
        right = other.collect() if isinstance(other, Rows) else other
        match_index = pc.index_in(self.table[key], right[key].cast(self.table[key].type).combine_chunks())
        table = self.table.filter(match_index.is_valid()) if match_index.null_count else self.table
        right_columns = _take(right.drop_columns(key), match_index.drop_null().to_numpy())
        for name in right_columns.column_names:
            table = table.append_column(name, right_columns[name])
        return replace(self, table=table)

    def union(self, *others: Rows) -> LocalRows:
        tables = [self.table, *(other.collect() for other in others)]
        return replace(self, table=pa.concat_tables(tables, promote_options="default"))

    def sum_by(self, key: str, value: str, min_sum: int = 0) -> pa.Table:
        sums = self.table.group_by(key).aggregate([(value, "sum")]).rename_columns({f"{value}_sum": value})
        return sums.filter(pc.field(value) >= min_sum)

    def map_sum(self, function: Callable[[pa.RecordBatch], Any]) -> Any:
        return sum(map(function, self.table.to_batches()))

    def array_sum(self, function: ArrayFunction, arrays: list[np.ndarray]) -> list[np.ndarray]:
        return function(self.table.to_batches(), arrays)

    def broadcast(self, value: Result) -> AbstractContextManager[Callable[[], Result]]:
        return nullcontext(lambda: value)

    def persist(self) -> LocalRows:
        return self

    def persist_serialized(self, until: ExitStack | None = None) -> LocalRows:
        return self

    def collect(self) -> pa.Table:
        return self.table

    def head(self, n_rows: int) -> pa.Table:
        return self.table[:n_rows]

    def iter_rows(self) -> Iterator[dict[str, Any]]:
        return (row for batch in self.table.to_batches(DOCUMENTS_PER_CALL) for row in batch.to_pylist())


def _take(table: pa.Table, rows: np.ndarray) -> pa.Table:
    """Take rows by index, even from a table of over 2 GB.

    Arrow concatenates a column's chunks to take from it, and a plain string column holds at most 2 GB.
    """
    if table.nbytes < 2**31 - 1:
        return table.take(rows)
    large_schema = pa.schema(column.with_type(_LARGE_TYPES.get(column.type, column.type)) for column in table.schema)
    combined = table.cast(large_schema).combine_chunks()
    parts = np.array_split(rows, math.ceil(table.nbytes / 2**26))
    return pa.concat_tables(combined.take(part).cast(table.schema) for part in parts)
