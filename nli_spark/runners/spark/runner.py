"""The Spark runner, for jobs that are too large for one machine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.ngrams.recurrence import Recurrence
from nli_spark.runners.interface import MinedNgrams, Parser, Result, Rows, Runner, Task
from nli_spark.runners.local.rows import LocalRows
from nli_spark.runners.local.runner import LocalRunner
from nli_spark.runners.local.workers import Workers
from nli_spark.runners.spark import self_joins
from nli_spark.runners.spark.cluster import prepare_executors, require_visible_to_executors
from nli_spark.runners.spark.reading import cells_struct, read_on_executors, simple_column_flags
from nli_spark.runners.spark.rows import SparkRows
from nli_spark.runners.spark.session import LazySession, is_on_cluster
from nli_spark.runners.spark.shipped_files import ship
from nli_spark.runners.spark.workspace import SMALL_ROW_GROUP_OPTIONS, Workspace, open_workspace
from nli_spark.settings.study import Fitting, Mining
from nli_spark.storage.locations import Location

# Each file that the driver fetches from Hadoop costs several calls into the JVM.
MAX_REMOTE_FILES = 20
_DRIVER_RUNNER = LocalRunner(Workers())


@dataclass
class SparkRunner(Runner):
    """Runs a job on a Spark session. Small inputs stay on the driver."""

    connection: LazySession
    scratch: str | None
    driver_mb: float
    mining: Mining
    fitting: Fitting
    journal: Journal
    is_short_of_memory: bool = False
    name = "spark"

    @property
    def session(self) -> SparkSession:
        return self.connection.spark

    @cached_property
    def workspace(self) -> Workspace:
        prepare_executors(self.session, self.journal)
        return self.connection.cleanup.enter_context(open_workspace(self.session, self.scratch))

    @property
    def cores(self) -> int:
        return self.workspace.cores

    def read(self, root: Location, sizes: dict[str, int], parser: Parser) -> Rows:
        is_small = self.fits_on_driver(sum(sizes.values())) and (root.is_local or len(sizes) <= MAX_REMOTE_FILES)
        if is_small and self.fitting.engine != "spark-ml":
            return _DRIVER_RUNNER.read(root, sizes, parser)
        return read_on_executors(self.workspace, root, sizes, parser)

    def fits_on_driver(self, n_bytes: float) -> bool:
        return n_bytes <= self.driver_mb * 2**20 and not self.is_short_of_memory

    def from_arrow(self, table: pa.Table) -> Rows:
        return LocalRows(table)

    def describe_columns(self, frame: DataFrame) -> dict[str, bool]:
        return simple_column_flags(frame.schema)

    def select_cells(self, frame: DataFrame, columns: list[str]) -> SparkRows:
        """Select these columns of a caller's DataFrame as one struct, `cells`, whose fields may have any names."""
        return SparkRows(self.workspace, frame.select(cells_struct(frame, columns)))

    def distribute(self, rows: Rows) -> SparkRows:
        return (
            rows
            if isinstance(rows, SparkRows)
            else SparkRows(self.workspace, self.workspace.to_dataframe(rows.collect()))
        )

    def read_parquet(self, folder: Location, schema: pa.Schema) -> Rows:
        require_visible_to_executors(self.workspace.spark, folder, "the stored texts")
        return SparkRows(
            self.workspace, self.session.read.schema(from_arrow_schema(schema)).parquet(folder.glob_pattern)
        )

    def write(self, *outputs: tuple[Rows, Location]) -> None:
        self.workspace.write_concurrently(*((self.distribute(rows).frame, folder) for rows, folder in outputs))

    def write_keyed_rows(self, rows: Rows, folder: Location) -> None:
        self.workspace.write_concurrently((self.distribute(rows).frame, folder), options=SMALL_ROW_GROUP_OPTIONS)

    def read_by_keys(self, folders: Sequence[Location], schema: pa.Schema, keys: pa.Table) -> Rows:
        if not folders:
            return self.distribute(self.from_arrow(schema.empty_table()))
        require_visible_to_executors(self.workspace.spark, folders[0], "the cache")
        reader = self.session.read.schema(from_arrow_schema(schema)).option("ignoreCorruptFiles", "true")
        frame = reader.parquet(*(folder.glob_pattern for folder in folders))
        return SparkRows(self.workspace, frame).join(keys, *keys.column_names)

    def mine(self, documents: Rows, n_tokens: int, recurrence: Recurrence) -> MinedNgrams:
        mined, n_joined = self_joins.mine(self.distribute(documents), n_tokens, recurrence, self.mining.finish_below)
        self.joined_levels += n_joined
        return mined

    def can_broadcast_matrix(self, megabytes: float) -> bool:
        if self.fitting.engine != "auto":
            return self.fitting.engine == "liblinear"
        if self.is_short_of_memory and "broadcast_mb" not in self.fitting.model_fields_set:
            self.journal.note(
                "The feature matrix may be too large to train on in one process's memory, so it stays on the executors."
            )
            return False
        is_within_limit = megabytes <= self.fitting.broadcast_mb
        limit = f"fitting.broadcast_mb ({self.fitting.broadcast_mb:g})"
        choice = (
            f"within {limit}, so it is broadcast" if is_within_limit else f"over {limit}, so it stays on the executors"
        )
        message = f"The matrix takes {megabytes:,.1f} MB: {choice}"
        progress.stage(message)
        if not is_within_limit:
            self.journal.note(f"{message}.")
        return is_within_limit

    def run_tasks(
        self, description: str, work: Callable[[Task], Result], tasks: Sequence[Task], n_entries: int
    ) -> list[Result]:
        context = self.workspace.spark.sparkContext
        broadcast = context.broadcast(work)
        finished = context.accumulator(0)

        def run(task: Task) -> Result:
            result = broadcast.value(task)
            finished.add(1)
            return result

        try:
            with progress.reporting_count(description, len(tasks), lambda: finished.value):
                return context.parallelize(tasks, len(tasks)).map(run).collect()
        finally:
            broadcast.destroy()

    def ship_files(self, files: list[Path], name: str) -> Callable[[], Path]:
        return ship(self.workspace.spark, files, name)

    def cache_folder(self) -> Location:
        if not is_on_cluster(self.session):
            return _DRIVER_RUNNER.cache_folder()
        self.journal.note(
            "Annotations and other results for each text are not kept after this run. To reuse them in later runs, "
            "pass --cache with a URI that all machines share."
        )
        return self.workspace.scratch

    def require_spark(self, purpose: str) -> "SparkRunner":
        return self
