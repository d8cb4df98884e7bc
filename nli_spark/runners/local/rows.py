"""Rows as an Arrow table in this process."""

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
    bounded,
)
from nli_spark.runners.local.workers import Workers

_WIDE = {pa.string(): pa.large_string(), pa.binary(): pa.large_binary()}
_FIRST_BATCH = 16
# After this long, the pace of a function is known well enough to tell whether the workers would pay.
_TRIAL_SECONDS = 0.2


@dataclass(frozen=True)
class LocalRows(Rows):
    table: pa.Table
    workers: Workers = field(default_factory=Workers)

    def map(self, function: BatchFunction, schema: pa.Schema, per_call: int = DOCUMENTS_PER_CALL) -> LocalRows:
        """The clock decides only where a batch is worked on, and never what is in it."""
        batches = self._batches(per_call)
        results: list[pa.RecordBatch] = []
        left = len(self.table)
        began = monotonic()
        for batch in batches:
            started = monotonic()
            results.append(function(batch))
            now = monotonic()
            left -= len(batch)
            is_paced = len(results) > 1 and now - began > _TRIAL_SECONDS  # the first call also fills caches
            if is_paced and self.workers.are_worth((now - started) * left / len(batch)):
                results += self.workers.run(function, batches)
        return replace(self, table=pa.Table.from_batches(results, schema))

    def _batches(self, per_call: int) -> Iterator[pa.RecordBatch]:
        """Small at first, for the trial. Each is a copy, since a slice would be pickled with its whole table."""
        is_alone = self.workers.count == 1
        most = per_call if is_alone else min(per_call, math.ceil(len(self.table) / 8))
        size = most if is_alone else min(most, _FIRST_BATCH)
        start = 0
        while start < len(self.table):
            for some in bounded(self.table.slice(start, size)):
                yield pa.concat_batches(some.to_batches())
            start += size
            size = min(most, 2 * size)

    def map_ranges(
        self, column: str, count: int, function: RangeFunction, schema: pa.Schema, parts: int = 0
    ) -> LocalRows:
        rows = self.table.filter(self.table[column].is_valid()) if self.table[column].null_count else self.table
        return replace(self, table=pa.Table.from_batches(function(rows) if len(rows) else [], schema))

    def in_order(self, column: str, count: int, parts: int = 0) -> LocalRows:
        return replace(self, table=_take(self.table, np.argsort(self.table[column].to_numpy(), kind="stable")))

    def select(self, *columns: str, **renamed: str) -> LocalRows:
        table = self.table.select([*columns, *renamed.values()])
        return replace(self, table=table.rename_columns([*columns, *renamed]))

    def lookup(self, other: Rows | pa.Table, key: str) -> LocalRows:
        right = other.collect() if isinstance(other, Rows) else other
        partner = pc.index_in(self.table[key], right[key].cast(self.table[key].type).combine_chunks())
        table = self.table.filter(partner.is_valid()) if partner.null_count else self.table
        added = _take(right.drop_columns(key), partner.drop_null().to_numpy())
        for name in added.column_names:
            table = table.append_column(name, added[name])
        return replace(self, table=table)

    def union(self, *others: Rows) -> LocalRows:
        tables = [self.table, *(other.collect() for other in others)]
        return replace(self, table=pa.concat_tables(tables, promote_options="default"))

    def sum_by(self, key: str, value: str, at_least: int = 0) -> pa.Table:
        sums = self.table.group_by(key).aggregate([(value, "sum")]).rename_columns({f"{value}_sum": value})
        return sums.filter(pc.field(value) >= at_least)

    def total(self, function: Callable[[pa.RecordBatch], Any]) -> Any:
        return sum(map(function, self.table.to_batches()))

    def array_sum(self, function: ArrayFunction, given: np.ndarray) -> np.ndarray:
        return function(self.table.to_batches(), given)

    def sharing(self, value: Result) -> AbstractContextManager[Callable[[], Result]]:
        return nullcontext(lambda: value)

    def keep(self) -> LocalRows:
        return self

    def keep_serialized(self, until: ExitStack | None = None) -> LocalRows:
        return self

    def collect(self) -> pa.Table:
        return self.table

    def head(self, count: int) -> pa.Table:
        return self.table[:count]

    def each(self) -> Iterator[dict[str, Any]]:
        return (row for batch in self.table.to_batches(DOCUMENTS_PER_CALL) for row in batch.to_pylist())


def _take(table: pa.Table, rows: np.ndarray) -> pa.Table:
    """Arrow joins a column's chunks to take from it, and a plain string column holds at most 2 GB."""
    if table.nbytes < 2**31 - 1:
        return table.take(rows)
    wide = pa.schema(column.with_type(_WIDE.get(column.type, column.type)) for column in table.schema)
    whole = table.cast(wide).combine_chunks()
    parts = np.array_split(rows, math.ceil(table.nbytes / 2**26))
    return pa.concat_tables(whole.take(part).cast(table.schema) for part in parts)
