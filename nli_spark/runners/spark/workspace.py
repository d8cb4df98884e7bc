"""A Spark session with our SQL settings and scratch space: the one place where lineage is cut."""

import math
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import count
from uuid import uuid4

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from nli_spark.errors import InputError
from nli_spark.runners.interface import BYTES_PER_ENTRY_GROUP
from nli_spark.runners.interrupts import deferring_signals, wait_for_calls
from nli_spark.runners.spark.borrowing import reference_counted_change
from nli_spark.runners.spark.cluster import require_visible_to_executors, usable_cores
from nli_spark.runners.spark.hadoop import HadoopLocation
from nli_spark.runners.spark.restrictions import SERVERLESS_REMEDY, fail_if_refused, skip_if_refused
from nli_spark.runners.spark.session import is_connect, is_on_cluster
from nli_spark.runners.spark.versions import (
    RECORDS_PER_BATCH,
    batch_limits,
    can_limit_batch_bytes,
    from_arrow,
    in_callers_job_group,
    repartition_by_id,
)
from nli_spark.storage.locations import Location, locate

ROWS_PER_PARTITION = 2_000_000
SHUFFLE_PARTITIONS = "spark.sql.shuffle.partitions"
# Each self-join doubles the digits of a size estimate that is never reset, until planning a query takes hours.
_MAX_UNCACHED_JOINS = 12
_PARTITIONS_PROBED = 7
# Set while a job runs and then restored, so that a caller's session behaves like our own. A managed session may refuse
# any of them, so none may decide a result: each changes speed or memory, or whether a query fails.
SQL_SETTINGS = {
    # Lets a join on (document, position) use a partitioning by document alone.
    "spark.sql.requireAllClusterKeysForCoPartition": "false",
    # It would add different null checks to the two sides of a self-join, which then could not share a shuffle.
    "spark.sql.constraintPropagation.enabled": "false",
    # A larger table would be copied into every query plan that uses it.
    "spark.sql.execution.arrow.localRelationThreshold": "256k",
    # Spark's own default counts each file as 4 MB, and so reads a small corpus in one task.
    "spark.sql.files.openCostInBytes": "256k",
    # Python's work on 128 MB, the default, takes so long that cores would idle through a stage's last wave of tasks.
    "spark.sql.files.maxPartitionBytes": "32m",
    "spark.sql.parquet.columnarReaderBatchSize": "1024",
    # pandas writes dates in nanoseconds, and Spark would refuse the whole file for such a column.
    "spark.sql.legacy.parquet.nanosAsLong": "true",
}
_FAST_WRITE_OPTIONS = {"parquet.enable.dictionary": "false", "parquet.block.size": str(16 * 2**20)}
# A row may hold a serialized value of many megabytes, so a row group must be able to end after any row.
_LARGE_ROW_OPTIONS = _FAST_WRITE_OPTIONS | {
    "parquet.page.size.row.check.min": "1",
    "parquet.page.size.check.estimate": "false",
}
SMALL_ROW_GROUP_OPTIONS = _LARGE_ROW_OPTIONS | {"parquet.block.size": str(BYTES_PER_ENTRY_GROUP)}
_SCRATCH_OPTIONS = _LARGE_ROW_OPTIONS | {
    "parquet.column.statistics.enabled": "false",
    "parquet.page.write-checksum.enabled": "false",
    "compression": "none",
}


@dataclass
class Workspace:
    """A Spark session, with one job's scratch folder and number of shuffle partitions."""

    spark: SparkSession
    _scratch: str | None
    _cleanup: ExitStack
    partitions: int = 0  # shuffle partitions; another thread may change the session's own setting
    _may_cache: bool = True
    _folder_ids: Iterator[int] = field(default_factory=count)

    @cached_property
    def cores(self) -> int:
        return usable_cores(self.spark)

    @property
    def max_joins(self) -> float:
        """Return the maximum number of consecutive self-joins, which is finite only if the session refuses caching."""
        return math.inf if self._may_cache else _MAX_UNCACHED_JOINS

    def set_partitions_for(self, n_rows: int) -> None:
        """Choose the number of shuffle partitions for frames of this many narrow rows."""
        waves = max(1, math.ceil(n_rows / ROWS_PER_PARTITION / self.cores))
        self.partitions = waves * self.cores
        with skip_if_refused(SHUFFLE_PARTITIONS):
            self.spark.conf.get(SHUFFLE_PARTITIONS, None)  # a setting that cannot be read could not be restored
            self.spark.conf.set(SHUFFLE_PARTITIONS, str(self.partitions))

    @cached_property
    def scratch(self) -> Location:
        """Create a private scratch folder, which is removed however the run ends."""
        if self._scratch is None and is_on_cluster(self.spark):
            raise InputError("On a cluster, executors need shared scratch space. Pass --scratch with its URI.")
        root = locate(self._scratch or tempfile.gettempdir(), lambda uri: HadoopLocation(uri, self.spark))
        folder = root / f"nli-spark-{uuid4().hex}"
        self._cleanup.callback(_remove, folder)
        try:
            folder.make_private_folder()
        except OSError as error:
            raise InputError(f"Cannot write in {root} ({error.strerror}). Change --scratch.") from None
        require_visible_to_executors(self.spark, folder, "the scratch space")
        return folder

    @contextmanager
    def with_large_rows(self) -> Iterator[None]:
        """Limit Arrow batches to one row within the block, if this Spark cannot limit them in bytes.

        Otherwise a long partition of large rows could exceed Arrow's size limit.
        """
        if can_limit_batch_bytes(self.spark):
            yield
            return
        self.spark.conf.set(RECORDS_PER_BATCH, "1")
        try:
            yield
        finally:
            self.spark.conf.set(RECORDS_PER_BATCH, batch_limits(self.spark)[RECORDS_PER_BATCH])

    def to_dataframe(self, table: pa.Table) -> DataFrame:
        """Convert an Arrow table to a DataFrame with one partition for each core, unless the table is tiny."""
        batches = table.combine_chunks().to_batches(math.ceil(len(table) / self.cores) or None)
        return from_arrow(self.spark, pa.Table.from_batches(batches) if len(table) else table.schema.empty_table())

    def write_concurrently(
        self, *outputs: tuple[DataFrame, Location], options: dict[str, str] = _FAST_WRITE_OPTIONS
    ) -> None:
        """Write the DataFrames concurrently, so that each uses the cores that another leaves idle between stages."""
        with ThreadPoolExecutor() as pool:
            calls = [
                pool.submit(in_callers_job_group(self.spark, self._write), frame, folder, options)
                for frame, folder in outputs
            ]
            wait_for_calls(calls)

    def _write(self, frame: DataFrame, folder: Location, options: dict[str, str]) -> None:
        folder.make_folder()
        require_visible_to_executors(self.spark, folder, "the folder to write in")
        frame.write.options(**options).parquet(folder.uri, mode="append")
        if not (folder / "_SUCCESS").exists():  # a cluster may be configured not to write it
            (folder / "_SUCCESS").write_bytes(b"")

    def checkpoint(self, frame: DataFrame, folder: Location | None = None) -> DataFrame:
        """Materialize a DataFrame and truncate its lineage.

        Spark's own checkpoint would keep the optimiser's size estimate, which every self-join squares, and a local
        checkpoint is lost with its executor. Parquet in scratch space has neither fault.
        """
        if is_connect(self.spark):
            return self._local_checkpoint(frame)
        folder = folder or self.new_folder()
        frame.write.options(**_SCRATCH_OPTIONS).parquet(folder.uri)
        return self.spark.read.schema(frame.schema).parquet(folder.glob_pattern)

    def _local_checkpoint(self, frame: DataFrame) -> DataFrame:
        """Truncate lineage with a local checkpoint, for a Spark Connect client, which cannot remove scratch files.

        The frame is cached first if the session allows it, so that its real size replaces the optimiser's estimate.
        """
        with ExitStack() as undo:
            if self._may_cache:
                self._may_cache = _try_to_persist(frame, undo)
            with fail_if_refused("localCheckpoint, which keeps the work of one step for the next"):
                return frame.localCheckpoint()

    def new_folder(self, until: ExitStack | None = None) -> Location:
        """Return an unused location in scratch space, which is removed when `until` closes or else with the rest."""
        folder = self.scratch / f"frame-{next(self._folder_ids)}"

        def remove(failure: type[BaseException] | None, *_: object) -> None:
            if not failure:  # after a failure, tasks may still be writing in it
                folder.remove()

        if until:
            until.push(remove)
        return folder


@contextmanager
def open_workspace(spark: SparkSession, scratch: str | None) -> Iterator[Workspace]:
    if is_connect(spark):
        _require_exact_partitioning(spark)
    with reference_counted_change(spark, partial(_with_sql_settings, spark)), ExitStack() as cleanup:
        workspace = Workspace(spark, scratch, cleanup)
        workspace.set_partitions_for(0)
        yield workspace


@contextmanager
def _with_sql_settings(spark: SparkSession) -> Iterator[None]:
    settings: dict[str, str | None] = {**SQL_SETTINGS, **batch_limits(spark), SHUFFLE_PARTITIONS: None}
    with ExitStack() as undo:
        for key, value in settings.items():
            with skip_if_refused(key):
                old = spark.conf.get(key, None)
                if value is not None:
                    spark.conf.set(key, value)
                undo.callback(_restore_setting, spark, key, old)
        yield


def _restore_setting(spark: SparkSession, key: str, value: str | None) -> None:
    with skip_if_refused(key):
        if value is None:
            spark.conf.unset(key)
        else:
            spark.conf.set(key, value)


def _try_to_persist(frame: DataFrame, undo: ExitStack) -> bool:
    """Persist and compute the frame, and return whether the session allowed that."""
    with skip_if_refused("persist"):
        undo.callback(frame.persist().unpersist)
        frame.count()
        return True
    return False


def _require_exact_partitioning(spark: SparkSession) -> None:
    """Check that `repartition_by_id` puts rows in the requested partitions on this session.

    N-grams are numbered partition by partition, so an engine with a different hash function would mix them up.
    """
    rows = repartition_by_id(spark.range(_PARTITIONS_PROBED), _PARTITIONS_PROBED, F.col("id").cast("int"))
    if any(expected != actual for expected, actual in rows.select("id", F.spark_partition_id()).collect()):
        raise InputError(f"This Spark session does not put rows in the partitions asked for. {SERVERLESS_REMEDY}")


def _remove(folder: Location) -> None:
    with deferring_signals():
        if folder.exists():
            folder.remove()
