"""A Spark session with scratch space: the one place where lineage is cut."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from nli_spark.cluster import on_a_cluster, require_shared
from nli_spark.errors import InputError
from nli_spark.interrupts import holding_signals, wait_for_calls
from nli_spark.storage import Location, locate

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

ROWS_PER_PARTITION = 1_000_000

# Set while a job runs and then put back, so that a caller's session behaves like our own.
SQL_SETTINGS = {
    # Lets a join on (document, position) use a partitioning by document alone.
    "spark.sql.requireAllClusterKeysForCoPartition": "false",
    # It would add different null checks to the two sides of a self-join, which then could not share a shuffle.
    "spark.sql.constraintPropagation.enabled": "false",
    "spark.sql.objectHashAggregate.sortBased.fallbackThreshold": "100000",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "100000",
    "spark.sql.execution.arrow.maxBytesPerBatch": "16m",
    # A larger table would be copied into every query plan that uses it.
    "spark.sql.execution.arrow.localRelationThreshold": "256k",
    # Spark's own default counts each file as 4 MB, and so reads a small corpus in one task.
    "spark.sql.files.openCostInBytes": "256k",
    "spark.sql.parquet.columnarReaderBatchSize": "1024",
    # pandas writes dates in nanoseconds, and Spark would refuse the whole file for such a column.
    "spark.sql.legacy.parquet.nanosAsLong": "true",
}
_QUICK_PARQUET = {"parquet.enable.dictionary": "false", "parquet.block.size": str(16 * 2**20)}
SHUFFLE_PARTITIONS = "spark.sql.shuffle.partitions"


@dataclass
class Workspace:
    spark: SparkSession
    scratch: Location
    _names: Iterator[int] = field(default_factory=count)

    @property
    def cores(self) -> int:
        return self.spark.sparkContext.defaultParallelism

    @property
    def partitions(self) -> int:
        return int(self.spark.conf.get(SHUFFLE_PARTITIONS) or self.cores)

    def size_for(self, rows: int) -> None:
        """Choose the number of shuffle partitions for frames of this many narrow rows."""
        waves = max(1, math.ceil(rows / ROWS_PER_PARTITION / self.cores))
        self.spark.conf.set(SHUFFLE_PARTITIONS, waves * self.cores)

    def in_order(self, frame: DataFrame, column: str, count: int) -> DataFrame:
        """Sort by a column that runs from 0 up to `count`, sparing the sampling pass of `orderBy`."""
        part = (frame[column].cast("long") * self.partitions / max(count, 1)).cast("int")
        return frame.repartitionById(self.partitions, part).sortWithinPartitions(column)

    def write(self, frame: DataFrame, folder: Location) -> None:
        """Write Parquet that is to last."""
        folder.parent.make_folder()
        require_shared(self.spark, folder.parent, "the output")
        frame.write.options(**_QUICK_PARQUET).parquet(folder.uri)

    def write_together(self, *outputs: tuple[DataFrame, Location]) -> None:
        """The tasks of one write use the cores that another leaves idle between its stages."""
        from pyspark import inheritable_thread_target

        def writer() -> Any:
            # Each thread needs its own copy of the caller's job group. Without pinned threads, there is none to copy.
            inheriting: Any = inheritable_thread_target(self.spark)
            return inheriting(self.write) if callable(inheriting) else self.write

        with ThreadPoolExecutor() as pool:
            wait_for_calls([pool.submit(writer(), *output) for output in outputs])

    def cut(self, frame: DataFrame) -> DataFrame:
        """Compute a frame once, and forget how.

        A checkpoint would keep the optimiser's size estimate, which every self-join squares, and a
        local one dies with its executor. Parquet in scratch space has neither fault.
        """
        folder = self.scratch / f"frame-{next(self._names)}"
        frame.write.options(**_QUICK_PARQUET).parquet(folder.uri)
        return self.spark.read.schema(frame.schema).parquet(folder.pattern)


@contextmanager
def open_workspace(spark: SparkSession, scratch: str | None) -> Iterator[Workspace]:
    """Scratch data goes in a new folder under `scratch`, and is removed however the block ends."""
    if scratch is None and on_a_cluster(spark):
        raise InputError("On a cluster, executors need shared scratch space. Pass --scratch with its URI.")
    folder = locate(scratch or tempfile.gettempdir(), lambda: spark) / f"nli-spark-{uuid4().hex}"
    before = {key: spark.conf.get(key, None) for key in [*SQL_SETTINGS, SHUFFLE_PARTITIONS]}
    try:
        folder.make_folder()
    except OSError as error:
        raise InputError(f"Cannot write in {folder.parent} ({error.strerror}). Change --scratch.") from None
    try:
        require_shared(spark, folder, "the scratch space")
        for key, value in SQL_SETTINGS.items():
            spark.conf.set(key, value)
        workspace = Workspace(spark, folder)
        workspace.size_for(0)
        yield workspace
    finally:
        with holding_signals():
            folder.remove()
        for key, old in before.items():
            spark.conf.unset(key) if old is None else spark.conf.set(key, old)
