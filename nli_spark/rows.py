"""Rows on the driver or in Spark, behind one interface.

Work on single documents is a plain function from one Arrow batch to another. Applying it through
these classes is what lets a few texts be handled with no JVM, and many by the same code on Spark.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

BatchFunction = Callable[[pa.RecordBatch], pa.RecordBatch]

# Few enough that their tokens are cheap to hold as Python strings.
DOCUMENTS_PER_CALL = 500


def _apply(function: BatchFunction, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for start in range(0, batch.num_rows, DOCUMENTS_PER_CALL):
            yield function(batch.slice(start, DOCUMENTS_PER_CALL))


@dataclass(frozen=True)
class DriverRows:
    table: pa.Table

    def map(self, function: BatchFunction, schema: pa.Schema) -> DriverRows:
        return DriverRows(pa.Table.from_batches(_apply(function, self.table.to_batches()), schema))

    def collect(self, columns: list[str] | None = None) -> pa.Table:
        return self.table.select(columns) if columns else self.table

    def to_frame(self, spark: SparkSession, columns: list[str]) -> DataFrame:
        return spark.createDataFrame(self.table.select(columns))

    def with_keys(self, keys: pa.Array) -> DriverRows:
        return DriverRows(self.table.filter(pc.is_in(self.table["key"], keys)))

    def head(self, column: str, count: int) -> list[Any]:
        return self.table[column][:count].to_pylist()


@dataclass(frozen=True)
class SparkRows:
    frame: DataFrame

    def map(self, function: BatchFunction, schema: pa.Schema) -> SparkRows:
        from pyspark.sql.pandas.types import from_arrow_schema

        mapped = self.frame.mapInArrow(lambda batches: _apply(function, batches), from_arrow_schema(schema))
        return SparkRows(mapped)

    def collect(self, columns: list[str] | None = None) -> pa.Table:
        return (self.frame.select(columns) if columns else self.frame).toArrow()

    def to_frame(self, spark: SparkSession, columns: list[str]) -> DataFrame:
        return self.frame.select(columns)

    def with_keys(self, keys: pa.Array) -> SparkRows:
        wanted = self.frame.sparkSession.createDataFrame(pa.table({"key": keys}))
        return SparkRows(self.frame.join(wanted.hint("broadcast"), "key", "left_semi").select(self.frame.columns))

    def head(self, column: str, count: int) -> list[Any]:
        return [row[0] for row in self.frame.select(column).take(count)]


Rows = DriverRows | SparkRows
