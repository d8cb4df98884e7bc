"""The interface between jobs and runners. Work on documents is expressed as plain functions over Arrow batches."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.ngrams.keys import pack, run_starts, unpack
from nli_spark.ngrams.recurrence import NGRAMS_SCHEMA, Recurring
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.runners.columns import deserialize, serialize
from nli_spark.storage.locations import Location

if TYPE_CHECKING:
    from nli_spark.ngrams.recurrence import Recurrence


BatchFunction = Callable[[pa.RecordBatch], pa.RecordBatch]
RangeFunction = Callable[[pa.Table], Iterable[pa.RecordBatch]]
ArrayFunction = Callable[[Iterable[pa.RecordBatch], list[np.ndarray]], list[np.ndarray]]
ShipFiles = Callable[[list[Path], str], Callable[[], Path]]  # the signature of `Runner.ship_files`
Task = TypeVar("Task")
Result = TypeVar("Result")
Batch = TypeVar("Batch", pa.RecordBatch, pa.Table)
# Few enough that their tokens are cheap to hold as Python strings.
DOCUMENTS_PER_CALL = 500
# Arrow compiles a regular expression for each call, which takes as long as searching some hundred short texts.
DOCUMENTS_PER_REGEX_CALL = 10_000
# The size limit of a batch, unless it is one row. Counting its character n-grams takes 50 times as much memory.
BYTES_PER_CALL = 2**22
_DOCUMENTS_PER_PARTITION = 100_000
BYTES_PER_ENTRY_GROUP = 2**18
TOTAL_COLUMNS = ["n", "count", "entries", "occurrences"]
# The miner's output. A row holds either a serialized batch of n-grams with their totals, or a document with the
# `index` of the n-grams that it contains. If that level is to be joined again, `position` and `last` are lists
# parallel to `index`. Add the row's `offset` to an index to get the global one.
MINED_SCHEMA = pa.schema(
    [
        ("offset", pa.int32()),
        ("ngrams", pa.binary()),
        *((name, pa.int64()) for name in TOTAL_COLUMNS),
        ("doc", pa.int32()),
        *((name, pa.list_(pa.int32())) for name in ("index", "position", "last")),
    ]
)
_NGRAMS_PER_CELL = 250_000
_DOCUMENTS_PER_BATCH = 1000


class Rows(ABC):
    """A table, in memory or in Spark. Row order is unspecified, except after `sort_by` or `map_ranges`."""

    @abstractmethod
    def map(self, function: BatchFunction, schema: pa.Schema, batch_size: int = DOCUMENTS_PER_CALL) -> Rows: ...

    @abstractmethod
    def map_ranges(
        self, column: str, n_values: int | None, function: RangeFunction, schema: pa.Schema, n_partitions: int = 0
    ) -> Rows:
        """Partition the rows by ranges of `column`, and call `function` on all the rows of each range.

        The column's values run from 0 up to `n_values`. With None they may be anything, and are sampled first.
        """

    @abstractmethod
    def sort_by(self, column: str, n_values: int, n_partitions: int = 0) -> Rows:
        """Return the rows sorted by `column` and evenly partitioned. Its values run from 0 up to `n_values`."""

    @abstractmethod
    def select(self, *columns: str, **renamed: str) -> Rows: ...

    @abstractmethod
    def join(self, other: Rows | pa.Table, key: str) -> Rows:
        """Inner-join with `other` on `key`, adding its columns.

        Each row is matched to at most one row of `other`. An Arrow table must be small and have unique keys.
        """

    @abstractmethod
    def union(self, *others: Rows) -> Rows:
        """Concatenate the rows. A column that some inputs lack is null in their rows."""

    @abstractmethod
    def sum_by(self, key: str, value: str, min_sum: int = 0) -> pa.Table:
        """Sum `value` by `key`, and return those two columns for each key whose sum is at least `min_sum`."""

    @abstractmethod
    def map_sum(self, function: Callable[[pa.RecordBatch], Any]) -> Any:
        """Apply `function` to each batch, and return the `sum` of the results."""

    @abstractmethod
    def array_sum(self, function: ArrayFunction, arrays: list[np.ndarray]) -> list[np.ndarray]:
        """Call `function` with each group of batches and the arrays, and add up the results.

        Each result has arrays of the same shapes and dtypes as `arrays`, which may be large.
        """

    @abstractmethod
    def broadcast(self, value: Result) -> AbstractContextManager[Callable[[], Result]]:
        """Broadcast a large value to the functions that process rows within the block, and free it afterwards."""

    @abstractmethod
    def persist(self) -> Rows:
        """Materialize the rows, so that they are computed once however often they are read."""

    @abstractmethod
    def persist_serialized(self, until: ExitStack | None = None) -> Rows:
        """Materialize rows whose columns all hold serialized values.

        Their storage is freed when `until` closes, or else at the end of the run.
        """

    @abstractmethod
    def collect(self) -> pa.Table: ...

    @abstractmethod
    def head(self, n_rows: int) -> pa.Table: ...

    @abstractmethod
    def iter_rows(self) -> Iterator[dict[str, Any]]:
        """Iterate over the rows one at a time, for tables that are too large to collect."""


class Parser(Protocol):
    """Parses files, named relative to a root, into rows. A runner may split a file that has a `split_unit`."""

    @property
    def schema(self) -> pa.Schema: ...

    @property
    def max_line_bytes(self) -> int: ...

    def error_context(self, name: str) -> AbstractContextManager[None]:
        """Return a context that adds the file's name to errors raised while it is read."""

    def split_unit(self, name: str) -> Literal["lines", "parquet rows"] | None:
        """Return the unit at which the file can be split among tasks, or None if it must be parsed whole."""

    def parse_file(self, name: str, data: bytes) -> Iterable[dict[str, Any]]: ...

    def parse_lines(self, name: str, lines: Iterable[tuple[int, bytes | None]]) -> Iterable[dict[str, Any]]:
        """Parse numbered lines. None stands for a line that is longer than `max_line_bytes`."""

    def needed_columns(self, name: str, is_simple: Mapping[str, bool]) -> list[str]:
        """Return the columns of a Parquet file that `parse_rows` needs.

        `is_simple` maps each of the file's columns to whether it holds plain strings or numbers.
        """

    def parse_rows(self, name: str, rows: Iterable[tuple[int, dict[str, Any]]]) -> Iterable[dict[str, Any]]: ...


class Runner(ABC):
    """The engine that runs a job's reading, mining and fitting: this machine's processes, or Spark."""

    name: str
    joined_levels = 0  # how many levels of n-grams it has joined as DataFrames

    @property
    @abstractmethod
    def cores(self) -> int: ...

    @abstractmethod
    def read(self, root: Location, sizes: dict[str, int], parser: Parser) -> Rows:
        """Parse the files below `root`. `sizes` maps each file's name to the size of its text.

        A small input may stay in this process until `distribute` is called.
        """

    @abstractmethod
    def fits_on_driver(self, n_bytes: float) -> bool:
        """Return whether data of this many bytes may stay in this process."""

    @abstractmethod
    def from_arrow(self, table: pa.Table) -> Rows:
        """Wrap an Arrow table as rows, which stay in this process until `distribute` is called."""

    @abstractmethod
    def distribute(self, rows: Rows) -> Rows:
        """Distribute the rows, so that all cores can process them and they can be combined with other such rows."""

    def union(self, parts: Sequence[Rows]) -> Rows:
        """Concatenate rows that may or may not have been distributed."""
        first, *others = parts
        return self.distribute(first).union(*map(self.distribute, others)) if others else first

    @abstractmethod
    def read_parquet(self, folder: Location, schema: pa.Schema) -> Rows:
        """Read a Parquet folder that `write` created."""

    @abstractmethod
    def write(self, *outputs: tuple[Rows, Location]) -> None:
        """Write each set of rows as Parquet files into its new or empty folder, with a `_SUCCESS` file last."""

    @abstractmethod
    def write_keyed_rows(self, rows: Rows, folder: Location) -> None:
        """Write like `write`, but in small row groups, so that a few rows can be read without the others."""

    @abstractmethod
    def read_by_keys(self, folders: Sequence[Location], schema: pa.Schema, keys: pa.Table) -> Rows:
        """Read the rows whose key is in the one-column table `keys`, skipping data that is too damaged to read."""

    @abstractmethod
    def mine(self, documents: Rows, n_tokens: int, recurrence: Recurrence) -> MinedNgrams:
        """Mine the recurring n-grams from rows of (doc, tokens).

        `tokens` are joined by single spaces, and `n_tokens` is roughly the total number of tokens.
        """

    @abstractmethod
    def can_broadcast_matrix(self, megabytes: float) -> bool:
        """Return whether every task can be given the whole of a matrix of this size."""

    @abstractmethod
    def run_tasks(
        self, description: str, work: Callable[[Task], Result], tasks: Sequence[Task], n_entries: int
    ) -> list[Result]:
        """Apply `work` to independent tasks, which process about `n_entries` matrix entries in total.

        Each worker receives `work` once and keeps it.
        """

    def map_on_this_machine(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterable[Result]:
        """Apply `work` to a few small tasks, in any worker processes that this machine is already running."""
        return map(work, tasks)

    @abstractmethod
    def ship_files(self, files: list[Path], name: str) -> Callable[[], Path]:
        """Make files from one folder available to tasks. `name` must identify their contents.

        Return a function that a task calls to get the folder that holds the files on its own machine.
        """

    @abstractmethod
    def cache_folder(self) -> Location:
        """Return the cache location to use if the user has not chosen one."""

    @abstractmethod
    def require_spark(self, purpose: str) -> Any:
        """Return the Spark runner, for work that only Spark can do. Any other runner raises an InputError."""


def partition_count_for(n_documents: int) -> int:
    """Return how many partitions are needed for each to fit in a task, or 0 (the runner's choice) for few documents."""
    return 0 if n_documents < 2 * _DOCUMENTS_PER_PARTITION else n_documents // _DOCUMENTS_PER_PARTITION


def split_by_bytes(batch: Batch) -> Iterator[Batch]:
    """Yield the batch in slices of at most BYTES_PER_CALL bytes. A single row is never split."""
    if len(batch) > 1 and batch.nbytes > BYTES_PER_CALL:
        yield from split_by_bytes(batch[: len(batch) // 2])
        yield from split_by_bytes(batch[len(batch) // 2 :])
    else:
        yield batch


def fixed_size_slices(count: int, step: int) -> Iterator[slice]:
    return (slice(start, start + max(step, 1)) for start in range(0, count, max(step, 1)))


def slices_by_size(sizes: Sequence[int] | np.ndarray, max_size: int) -> list[slice]:
    """Split items into consecutive slices whose total size, apart from the first item, is at most `max_size`."""
    starts = np.unique(np.cumsum(sizes) // max_size, return_index=True)[1].tolist()
    return [slice(start, end) for start, end in pairwise([*starts, len(sizes)])]


def to_record_batches(rows: Iterable[dict[str, Any]], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    remaining = iter(rows)
    while chunk := list(islice(remaining, DOCUMENTS_PER_CALL)):
        yield pa.RecordBatch.from_pylist(chunk, schema)


@dataclass(frozen=True)
class MinedNgrams:
    """The recurring n-grams that were mined, and the documents in which they occur."""

    serialized: Rows  # the mined rows that hold n-grams, possibly mixed with other rows
    documents: Rows  # the mined rows that hold documents, possibly mixed with other rows
    totals: list[dict[str, int]]

    @property
    def counts(self) -> list[int]:
        """Return the number of n-grams of length 1, 2, and so on."""
        counts: Counter[int] = Counter()
        for total in self.totals:
            counts[total["n"]] += total["count"]
        return [counts[n] for n in sorted(counts)]

    @property
    def entries(self) -> int:
        """Return the sum of the n-grams' document frequencies."""
        return sum(total["entries"] for total in self.totals)

    def ngrams(self) -> Rows:
        return self.serialized.select("offset", "ngrams").map(_deserialize_ngrams, NGRAMS_SCHEMA, batch_size=100_000)

    def postings(self) -> Rows:
        """Return the indices of each document's n-grams. A document may have several rows, and an index may repeat."""
        return self.documents.select("doc", "offset", "index")

    def vocabulary(self) -> Vocabulary:
        batches = self.serialized.select("offset", "ngrams").collect().to_batches()
        return Vocabulary.from_ngrams(
            pa.Table.from_batches(map(_deserialize_ngrams, batches), NGRAMS_SCHEMA).sort_by("index")
        )


def mined_rows(levels: Iterable[Recurring]) -> Iterator[pa.RecordBatch]:
    """Yield mined rows for levels that will not be joined again, and so need no positions."""
    postings = [np.zeros(0, np.int64)]
    for ngrams, occurrence_counts, level in levels:
        yield from ngram_rows(ngrams, occurrence_counts)
        postings.append(pack(unpack(level.doc_position)[0], level.gram))
    pairs = np.concatenate(postings)
    pairs.sort()
    doc, index = unpack(pairs[run_starts(pairs)])
    yield from document_rows(doc, index=index)


def ngram_rows(ngrams: pa.RecordBatch, occurrence_counts: np.ndarray) -> Iterator[pa.RecordBatch]:
    """Yield mined rows that each hold a serialized batch of the n-grams, with its totals."""
    for start in range(0, len(ngrams), _NGRAMS_PER_CELL):
        rows = np.arange(start, min(start + _NGRAMS_PER_CELL, len(ngrams)))
        chunk = ngrams.take(rows)  # a slice would be pickled with the whole of its batch
        yield mined_batch(
            ngrams=[serialize(chunk)],
            n=[chunk["n"][0].as_py()],
            count=[len(chunk)],
            entries=[pc.sum(chunk["df"]).as_py()],
            occurrences=[int(occurrence_counts[rows].sum())],
        )


def document_rows(doc: np.ndarray, **columns: np.ndarray) -> Iterator[pa.RecordBatch]:
    """Yield one mined row for each run of equal values in `doc`, with the other columns grouped into lists."""
    bounds = np.append(np.flatnonzero(run_starts(doc)), len(doc))
    for first in range(0, len(bounds) - 1, _DOCUMENTS_PER_BATCH):
        ends = bounds[first : first + _DOCUMENTS_PER_BATCH + 1]
        starts = (ends - ends[0]).astype(np.int32)
        lists = {name: pa.ListArray.from_arrays(starts, values[ends[0] : ends[-1]]) for name, values in columns.items()}
        yield mined_batch(doc=doc[ends[:-1]], **lists)


def mined_batch(**columns: Any) -> pa.RecordBatch:
    """Build a batch of mined rows from these columns. The offset is 0, and missing columns are null."""
    n_rows = len(next(iter(columns.values())))
    columns["offset"] = np.zeros(n_rows, np.int32)
    return pa.record_batch(
        [columns.get(field.name, pa.nulls(n_rows, field.type)) for field in MINED_SCHEMA], schema=MINED_SCHEMA
    )


def _deserialize_ngrams(batch: pa.RecordBatch) -> pa.RecordBatch:
    batch = batch.drop_null()
    shifted = [
        ngrams.set_column(0, NGRAMS_SCHEMA.field("index"), pc.add(ngrams["index"], offset))
        for offset, ngrams in zip(batch["offset"], deserialize(batch["ngrams"]), strict=True)
    ]
    return pa.concat_batches([pa.RecordBatch.from_pylist([], NGRAMS_SCHEMA), *shifted])
