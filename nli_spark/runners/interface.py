"""What a job may ask of the place where it runs. Work on documents is a plain function over Arrow batches."""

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

from nli_spark.ngrams.keys import changes, pack, unpack
from nli_spark.ngrams.recurrence import NGRAMS, Recurring
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.runners.columns import deserialize, serialize
from nli_spark.storage.locations import Location

if TYPE_CHECKING:
    from nli_spark.ngrams.recurrence import Recurrence


BatchFunction = Callable[[pa.RecordBatch], pa.RecordBatch]
RangeFunction = Callable[[pa.Table], Iterable[pa.RecordBatch]]
ArrayFunction = Callable[[Iterable[pa.RecordBatch], np.ndarray], np.ndarray]
Share = Callable[[list[Path], str], Callable[[], Path]]  # as `Runner.share`
Task = TypeVar("Task")
Result = TypeVar("Result")
Batch = TypeVar("Batch", pa.RecordBatch, pa.Table)
# Few enough that their tokens are cheap to hold as Python strings.
DOCUMENTS_PER_CALL = 500
# And no more than this, unless it is one row. Counting its character n-grams takes 50 times as much.
BYTES_PER_CALL = 2**22
_DOCUMENTS_PER_PART = 100_000
BYTES_PER_ENTRY_GROUP = 2**18
TOTALS = ["n", "count", "entries", "occurrences"]
# A row has either a parcel of n-grams with their totals, or a document with the `index` of n-grams that it holds.
# Where those are to be joined again, `position` and `last` run beside it. Every index is short of its `offset`.
FOUND = pa.schema(
    [
        ("offset", pa.int32()),
        ("ngrams", pa.binary()),
        *((name, pa.int64()) for name in TOTALS),
        ("doc", pa.int32()),
        *((name, pa.list_(pa.int32())) for name in ("index", "position", "last")),
    ]
)
_NGRAMS_PER_PARCEL = 250_000
_DOCUMENTS_PER_BATCH = 1000


class Rows(ABC):
    """A table, in memory or in Spark. Its rows are in no set order, except after `in_order` or `map_ranges`."""

    @abstractmethod
    def map(self, function: BatchFunction, schema: pa.Schema, per_call: int = DOCUMENTS_PER_CALL) -> Rows: ...

    @abstractmethod
    def map_ranges(self, column: str, count: int, function: RangeFunction, schema: pa.Schema, parts: int = 0) -> Rows:
        """The column runs from 0 up to `count`. Each call gets all the rows of one range of it."""

    @abstractmethod
    def in_order(self, column: str, count: int, parts: int = 0) -> Rows:
        """Sorted by a column that runs from 0 up to `count`, and spread evenly."""

    @abstractmethod
    def select(self, *columns: str, **renamed: str) -> Rows: ...

    @abstractmethod
    def lookup(self, other: Rows | pa.Table, key: str) -> Rows:
        """The rows whose key `other` has, with its columns. A table is small, and has each key once."""

    @abstractmethod
    def union(self, *others: Rows) -> Rows:
        """A column that some of them lack is null there."""

    @abstractmethod
    def sum_by(self, key: str, value: str, at_least: int = 0) -> pa.Table:
        """The two columns, with a row for each key whose values add up to that much."""

    @abstractmethod
    def total(self, function: Callable[[pa.RecordBatch], Any]) -> Any:
        """What the batches give, added up with `sum`."""

    @abstractmethod
    def array_sum(self, function: ArrayFunction, given: np.ndarray) -> np.ndarray:
        """For an array that may be large. The function makes another like it from some batches, and those are added."""

    @abstractmethod
    def sharing(self, value: Result) -> AbstractContextManager[Callable[[], Result]]:
        """Gives a large value to the functions that work on rows within the block, and frees it afterwards."""

    @abstractmethod
    def keep(self) -> Rows:
        """Computed once, for rows that are to be read several times."""

    @abstractmethod
    def keep_serialized(self, until: ExitStack | None = None) -> Rows:
        """As `keep`, for rows that hold only parcels. Their room is freed when `until` closes, or with the run."""

    @abstractmethod
    def collect(self) -> pa.Table: ...

    @abstractmethod
    def head(self, count: int) -> pa.Table: ...

    @abstractmethod
    def each(self) -> Iterator[dict[str, Any]]:
        """Row by row, for more than should be held at once."""


class Parser(Protocol):
    """Turns files, by their names below a root, into rows. A runner may divide a file where `divides_into` lets it."""

    @property
    def schema(self) -> pa.Schema: ...

    @property
    def longest_line(self) -> int: ...

    def naming(self, name: str) -> AbstractContextManager[None]:
        """Puts the file's name on whatever goes wrong with it."""

    def divides_into(self, name: str) -> Literal["lines", "parquet rows"] | None: ...

    def whole(self, name: str, data: bytes) -> Iterable[dict[str, Any]]: ...

    def lines(self, name: str, lines: Iterable[tuple[int, bytes | None]]) -> Iterable[dict[str, Any]]:
        """None stands for a line that is longer than `longest_line`."""

    def columns(self, name: str, present: Mapping[str, bool]) -> list[str]:
        """Those of a Parquet file that `rows` needs. `present` says of each whether it holds strings or numbers."""

    def rows(self, name: str, rows: Iterable[tuple[int, dict[str, Any]]]) -> Iterable[dict[str, Any]]: ...


class Runner(ABC):
    name: str
    joined_levels = 0  # how many levels of n-grams it has joined as DataFrames

    @property
    @abstractmethod
    def cores(self) -> int: ...

    @abstractmethod
    def read(self, root: Location, sizes: dict[str, int], parser: Parser) -> Rows:
        """`sizes` are those of the files' text. A small input may stay in this process until it is spread."""

    @abstractmethod
    def keeps(self, size: float) -> bool:
        """Whether so many bytes may stay in this process."""

    @abstractmethod
    def rows(self, table: pa.Table) -> Rows:
        """A table of this process, which stays here until it is spread."""

    @abstractmethod
    def spread(self, rows: Rows) -> Rows:
        """The rows where all the cores can work on them, and where they can meet other spread rows."""

    @abstractmethod
    def read_parquet(self, folder: Location, schema: pa.Schema) -> Rows:
        """A folder that `write` made."""

    @abstractmethod
    def write(self, *outputs: tuple[Rows, Location]) -> None:
        """Each into a new or empty folder, as Parquet files, whose last file is `_SUCCESS`."""

    @abstractmethod
    def write_entries(self, rows: Rows, folder: Location) -> None:
        """As `write`, but in small groups of rows, so that a few can be read without the others."""

    @abstractmethod
    def read_entries(self, folders: Sequence[Location], schema: pa.Schema, keys: pa.Table) -> Rows:
        """The rows that have one of that table's values. Whatever is too damaged to be read is left out."""

    @abstractmethod
    def mine(self, documents: Rows, length: int, recurrence: Recurrence) -> Mined:
        """Mine (doc, tokens), where `tokens` are joined by single spaces and number about `length` in all."""

    @abstractmethod
    def shares_matrix(self, megabytes: float) -> bool:
        """Whether every task can have a matrix of this size whole."""

    @abstractmethod
    def run_tasks(self, what: str, work: Callable[[Task], Result], tasks: Sequence[Task], entries: int) -> list[Result]:
        """Independent tasks, over about so many matrix entries in all. Each worker gets `work` once, and keeps it."""

    @abstractmethod
    def share(self, files: list[Path], name: str) -> Callable[[], Path]:
        """Gives a task the folder where its machine has these files of one folder. `name` stands for their contents."""

    @abstractmethod
    def cache_folder(self) -> Location:
        """Where the cache is if the user names no place."""

    @abstractmethod
    def spark(self, purpose: str) -> Any:
        """For what is Spark's by nature. Any other runner refuses."""


def parts_for(documents: int) -> int:
    """How many ranges it takes for each to fit in a task. For few documents it is 0, which lets the runner say."""
    return 0 if documents < 2 * _DOCUMENTS_PER_PART else documents // _DOCUMENTS_PER_PART


def bounded(batch: Batch) -> Iterator[Batch]:
    """In slices that are small enough for one call."""
    if len(batch) > 1 and batch.nbytes > BYTES_PER_CALL:
        yield from bounded(batch[: len(batch) // 2])
        yield from bounded(batch[len(batch) // 2 :])
    else:
        yield batch


def slices_of(count: int, step: int) -> Iterator[slice]:
    return (slice(start, start + max(step, 1)) for start in range(0, count, max(step, 1)))


def slices_by_size(sizes: Sequence[int] | np.ndarray, most: int) -> list[slice]:
    """Runs of neighbours. Apart from its first item, none is larger than `most`."""
    starts = np.unique(np.cumsum(sizes) // most, return_index=True)[1].tolist()
    return [slice(start, end) for start, end in pairwise([*starts, len(sizes)])]


def in_batches(rows: Iterable[dict[str, Any]], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    remaining = iter(rows)
    while some := list(islice(remaining, DOCUMENTS_PER_CALL)):
        yield pa.RecordBatch.from_pylist(some, schema)


@dataclass(frozen=True)
class Mined:
    parcels: Rows  # those rows of FOUND that have n-grams, perhaps among others
    documents: Rows  # the same for documents
    totals: list[dict[str, int]]

    @property
    def counts(self) -> list[int]:
        """How many n-grams have length 1, 2, ..."""
        counts: Counter[int] = Counter()
        for total in self.totals:
            counts[total["n"]] += total["count"]
        return [counts[n] for n in sorted(counts)]

    @property
    def entries(self) -> int:
        """The sum of their document frequencies."""
        return sum(total["entries"] for total in self.totals)

    def ngrams(self) -> Rows:
        return self.parcels.select("offset", "ngrams").map(_ngrams_in, NGRAMS, per_call=100_000)

    def postings(self) -> Rows:
        """A document may have several rows, and an index may be repeated."""
        return self.documents.select("doc", "offset", "index")

    def vocabulary(self) -> Vocabulary:
        parcels = self.parcels.select("offset", "ngrams").collect().to_batches()
        return Vocabulary.of_ngrams(pa.Table.from_batches(map(_ngrams_in, parcels), NGRAMS).sort_by("index"))


def found_rows(levels: Iterable[Recurring]) -> Iterator[pa.RecordBatch]:
    """Of levels that are not to be joined again."""
    postings = [np.zeros(0, np.int64)]
    for ngrams, uses, level in levels:
        yield from ngram_rows(ngrams, uses)
        postings.append(pack(unpack(level.place)[0], level.gram))
    pairs = np.concatenate(postings)
    pairs.sort()
    doc, index = unpack(pairs[changes(pairs)])
    yield from document_rows(doc, index=index)


def ngram_rows(ngrams: pa.RecordBatch, uses: np.ndarray) -> Iterator[pa.RecordBatch]:
    for start in range(0, len(ngrams), _NGRAMS_PER_PARCEL):
        rows = np.arange(start, min(start + _NGRAMS_PER_PARCEL, len(ngrams)))
        some = ngrams.take(rows)  # a slice would be pickled with the whole of its batch
        yield found_batch(
            ngrams=[serialize(some)],
            n=[some["n"][0].as_py()],
            count=[len(some)],
            entries=[pc.sum(some["df"]).as_py()],
            occurrences=[int(uses[rows].sum())],
        )


def document_rows(doc: np.ndarray, **columns: np.ndarray) -> Iterator[pa.RecordBatch]:
    """One row for each run of a document's number."""
    bounds = np.append(np.flatnonzero(changes(doc)), len(doc))
    for first in range(0, len(bounds) - 1, _DOCUMENTS_PER_BATCH):
        ends = bounds[first : first + _DOCUMENTS_PER_BATCH + 1]
        starts = (ends - ends[0]).astype(np.int32)
        lists = {name: pa.ListArray.from_arrays(starts, values[ends[0] : ends[-1]]) for name, values in columns.items()}
        yield found_batch(doc=doc[ends[:-1]], **lists)


def found_batch(**columns: Any) -> pa.RecordBatch:
    rows = len(next(iter(columns.values())))
    columns["offset"] = np.zeros(rows, np.int32)
    return pa.record_batch([columns.get(field.name, pa.nulls(rows, field.type)) for field in FOUND], schema=FOUND)


def _ngrams_in(batch: pa.RecordBatch) -> pa.RecordBatch:
    batch = batch.drop_null()
    shifted = [
        ngrams.set_column(0, NGRAMS.field("index"), pc.add(ngrams["index"], offset))
        for offset, ngrams in zip(batch["offset"], deserialize(batch["ngrams"]), strict=True)
    ]
    return pa.concat_batches([pa.RecordBatch.from_pylist([], NGRAMS), *shifted])
