"""The runner for a corpus that fits in one machine's memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import pyarrow as pa
from threadpoolctl import threadpool_limits

from nli_spark.errors import InputError
from nli_spark.feedback import progress
from nli_spark.ngrams.recurrence import Recurrence, unigram_candidates
from nli_spark.runners.interface import (
    BYTES_PER_ENTRY_GROUP,
    MINED_SCHEMA,
    TOTAL_COLUMNS,
    MinedNgrams,
    Parser,
    Result,
    Rows,
    Runner,
    Task,
    mined_rows,
    to_record_batches,
)
from nli_spark.runners.local.parquet import is_part_file, read_folder, read_row_groups, write_folder
from nli_spark.runners.local.rows import LocalRows
from nli_spark.runners.local.workers import Workers
from nli_spark.storage.home import default_cache
from nli_spark.storage.locations import LocalLocation, Location

# The rough training speed of any classifier, used to decide whether the workers are worth starting.
_ENTRIES_PER_SECOND = 3_500_000
_MAX_SINGLE_THREAD_ENTRIES = 10_000_000


@dataclass
class LocalRunner(Runner):
    """Runs a job in this process and its worker processes, without Spark."""

    workers: Workers
    name = "local"

    @property
    def cores(self) -> int:
        return self.workers.count

    def read(self, root: Location, sizes: dict[str, int], parser: Parser) -> Rows:
        def parse_files() -> Iterator[dict[str, Any]]:
            for name in sizes:
                with parser.error_context(name):
                    yield from parser.parse_file(name, (root / name).read_bytes())

        return self.from_arrow(pa.Table.from_batches(to_record_batches(parse_files(), parser.schema), parser.schema))

    def fits_on_driver(self, n_bytes: float) -> bool:
        return True

    def from_arrow(self, table: pa.Table) -> Rows:
        return LocalRows(table, self.workers)

    def distribute(self, rows: Rows) -> Rows:
        return rows

    def read_parquet(self, folder: Location, schema: pa.Schema) -> Rows:
        return self.from_arrow(pa.concat_tables(table.cast(schema) for table in read_folder(folder, schema.names)))

    def write(self, *outputs: tuple[Rows, Location]) -> None:
        for rows, folder in outputs:
            write_folder(rows.collect(), folder)

    def write_keyed_rows(self, rows: Rows, folder: Location) -> None:
        write_folder(rows.collect(), folder, BYTES_PER_ENTRY_GROUP)

    def read_by_keys(self, folders: Sequence[Location], schema: pa.Schema, keys: pa.Table) -> Rows:
        files = [folder / name for folder in folders for name in filter(is_part_file, folder.file_sizes())]
        groups = [group for file in files for group in read_row_groups(file, schema, keys)]
        return self.from_arrow(pa.concat_tables([schema.empty_table(), *groups]))

    def mine(self, documents: Rows, n_tokens: int, recurrence: Recurrence) -> MinedNgrams:
        mined = pa.Table.from_batches(
            mined_rows(recurrence.levels(unigram_candidates(documents.collect()))), MINED_SCHEMA
        )
        return MinedNgrams(LocalRows(mined), LocalRows(mined), mined.select(TOTAL_COLUMNS).drop_null().to_pylist())

    def can_broadcast_matrix(self, megabytes: float) -> bool:
        return True

    def run_tasks(
        self, description: str, work: Callable[[Task], Result], tasks: Sequence[Task], n_entries: int
    ) -> list[Result]:
        results: list[Result] = []
        use_workers = len(tasks) > 1 and self.workers.would_speed_up(n_entries / _ENTRIES_PER_SECOND)
        # On small matrices, the threads of NumPy's and SciPy's BLAS mostly wait for each other.
        threads = None if use_workers or n_entries > _MAX_SINGLE_THREAD_ENTRIES else 1
        with (
            progress.reporting_count(description, len(tasks), lambda: len(results)),
            threadpool_limits(threads, "blas"),
        ):
            results.extend(self.workers.run(work, tasks) if use_workers else map(work, tasks))
        return results

    def map_on_this_machine(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterable[Result]:
        return self.workers.run(work, tasks) if self.workers.are_running else map(work, tasks)

    def ship_files(self, files: list[Path], name: str) -> Callable[[], Path]:
        return partial(Path, files[0].parent)

    def cache_folder(self) -> Location:
        folder = default_cache()
        with suppress(OSError):  # it may not exist yet
            folder.chmod(0o700)  # earlier releases left it open to other users
        return LocalLocation(folder)

    def require_spark(self, purpose: str) -> NoReturn:
        raise InputError(f"{purpose} needs Spark. Pass --runner spark.")
