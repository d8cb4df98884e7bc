"""The Spark runner over Spark Connect, which has DataFrames but no broadcast, and no access to the cluster's files."""

from collections.abc import Callable, Sequence
from functools import cached_property

import pyarrow as pa
from joblib import cpu_count

from nli_spark.errors import InputError
from nli_spark.runners.interface import Parser, Result, Rows, Task
from nli_spark.runners.local.runner import LocalRunner
from nli_spark.runners.local.workers import Workers
from nli_spark.runners.spark.runner import SparkRunner
from nli_spark.runners.spark.versions import is_before
from nli_spark.storage.locations import Location


class ConnectRunner(SparkRunner):
    """A Spark runner that reads and writes files on the client.

    The client also runs the fits whose matrix a classic session would broadcast.
    """

    def __post_init__(self) -> None:
        if is_before(self.session, 4, 0):
            raise InputError("Over Spark Connect, nli-spark needs Spark 4.0 or later. Use a classic session.")

    @cached_property
    def _client(self) -> LocalRunner:
        workers = Workers(cpu_count())
        self.connection.cleanup.callback(workers.stop)
        return LocalRunner(workers)

    def read(self, root: Location, sizes: dict[str, int], parser: Parser) -> Rows:
        return self.from_arrow(self._client.read(root, sizes, parser).collect())

    def read_parquet(self, folder: Location, schema: pa.Schema) -> Rows:
        return self.distribute(self._client.read_parquet(folder, schema))

    def read_by_keys(self, folders: Sequence[Location], schema: pa.Schema, keys: pa.Table) -> Rows:
        return self.distribute(self._client.read_by_keys(folders, schema, keys))

    def write_keyed_rows(self, rows: Rows, folder: Location) -> None:
        self._client.write_keyed_rows(rows, folder)

    def write(self, *outputs: tuple[Rows, Location]) -> None:
        self._client.write(*outputs)

    def run_tasks(
        self, description: str, work: Callable[[Task], Result], tasks: Sequence[Task], n_entries: int
    ) -> list[Result]:
        return self._client.run_tasks(description, work, tasks, n_entries)

    def cache_folder(self) -> Location:
        return self._client.cache_folder()
