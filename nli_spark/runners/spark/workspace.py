"""A Spark session with our SQL settings and scratch space: the one place where lineage is cut."""

import math
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Any
from uuid import uuid4

import pyarrow as pa
from pyspark import inheritable_thread_target
from pyspark.sql import DataFrame, SparkSession

from nli_spark.errors import InputError
from nli_spark.runners.interrupts import holding_signals, wait_for_calls
from nli_spark.runners.spark.cluster import on_a_cluster, require_shared
from nli_spark.runners.spark.hadoop import HadoopLocation
from nli_spark.storage.locations import Location, locate

ROWS_PER_PARTITION = 2_000_000
SHUFFLE_PARTITIONS = "spark.sql.shuffle.partitions"
# Set while a job runs and then put back, so that a caller's session behaves like our own.
SQL_SETTINGS = {
    # Lets a join on (document, position) use a partitioning by document alone.
    "spark.sql.requireAllClusterKeysForCoPartition": "false",
    # It would add different null checks to the two sides of a self-join, which then could not share a shuffle.
    "spark.sql.constraintPropagation.enabled": "false",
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
# A row of scratch data may be a parcel of many megabytes, so a row group must be able to end after any row.
_SCRATCH_PARQUET = _QUICK_PARQUET | {
    "parquet.page.size.row.check.min": "1",
    "parquet.page.size.check.estimate": "false",
    "parquet.column.statistics.enabled": "false",
    "parquet.page.write-checksum.enabled": "false",
    "compression": "none",
}


@dataclass
class Workspace:
    spark: SparkSession
    _scratch: str | None
    _cleanup: ExitStack
    _names: Iterator[int] = field(default_factory=count)

    @cached_property
    def cores(self) -> int:
        return self.spark.sparkContext.defaultParallelism

    @property
    def partitions(self) -> int:
        return int(self.spark.conf.get(SHUFFLE_PARTITIONS) or self.cores)

    def size_for(self, rows: int) -> None:
        """Choose the number of shuffle partitions for frames of this many narrow rows."""
        waves = max(1, math.ceil(rows / ROWS_PER_PARTITION / self.cores))
        self.spark.conf.set(SHUFFLE_PARTITIONS, waves * self.cores)

    @cached_property
    def scratch(self) -> Location:
        """A new folder, which is removed however the run ends."""
        if self._scratch is None and on_a_cluster(self.spark):
            raise InputError("On a cluster, executors need shared scratch space. Pass --scratch with its URI.")
        root = locate(self._scratch or tempfile.gettempdir(), lambda uri: HadoopLocation(uri, self.spark))
        folder = root / f"nli-spark-{uuid4().hex}"
        self._cleanup.callback(_remove, folder)
        try:
            folder.make_folder()
        except OSError as error:
            raise InputError(f"Cannot write in {root} ({error.strerror}). Change --scratch.") from None
        require_shared(self.spark, folder, "the scratch space")
        return folder

    def frame_of(self, table: pa.Table) -> DataFrame:
        """With a partition for each core, unless it is tiny."""
        batches = table.combine_chunks().to_batches(math.ceil(len(table) / self.cores) or None)
        return self.spark.createDataFrame(pa.Table.from_batches(batches) if len(table) else table.schema.empty_table())

    def write_together(self, *outputs: tuple[DataFrame, Location]) -> None:
        """The tasks of one write use the cores that another leaves idle between its stages."""

        def writer() -> Any:
            # Each thread needs its own copy of the caller's job group. Without pinned threads, there is none to copy.
            inheriting: Any = inheritable_thread_target(self.spark)
            return inheriting(self._write) if callable(inheriting) else self._write

        with ThreadPoolExecutor() as pool:
            wait_for_calls([pool.submit(writer(), *output) for output in outputs])

    def _write(self, frame: DataFrame, folder: Location) -> None:
        folder.parent.make_folder()
        require_shared(self.spark, folder.parent, "the folder to write in")
        frame.write.options(**_QUICK_PARQUET).parquet(folder.uri)

    def cut(self, frame: DataFrame) -> DataFrame:
        """Compute a frame once, and forget how.

        A checkpoint would keep the optimiser's size estimate, which every self-join squares, and a
        local one dies with its executor. Parquet in scratch space has neither fault.
        """
        folder = self.scratch / f"frame-{next(self._names)}"
        frame.write.options(**_SCRATCH_PARQUET).parquet(folder.uri)
        return self.spark.read.schema(frame.schema).parquet(folder.pattern)


@contextmanager
def open_workspace(spark: SparkSession, scratch: str | None) -> Iterator[Workspace]:
    with ExitStack() as cleanup:
        for key in [*SQL_SETTINGS, SHUFFLE_PARTITIONS]:
            old = spark.conf.get(key, None)
            cleanup.callback(spark.conf.unset, key) if old is None else cleanup.callback(spark.conf.set, key, old)
        for key, value in SQL_SETTINGS.items():
            spark.conf.set(key, value)
        workspace = Workspace(spark, scratch, cleanup)
        workspace.size_for(0)
        yield workspace


def _remove(folder: Location) -> None:
    with holding_signals():
        if folder.exists():
            folder.remove()
