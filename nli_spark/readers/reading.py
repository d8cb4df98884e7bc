"""Finds the files of each source of a study, and has a runner read them."""

import io
import math
import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import pyarrow as pa

from nli_spark.errors import InputError, listing, plural
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.readers.columns import NoTextColumn
from nli_spark.readers.conform import Document, conform, conform_part, read_part
from nli_spark.readers.containers import chunks, decompressed, members, unpacking
from nli_spark.readers.files import Cleaning, CorpusFile, Layout, ReadOptions, Record, reading
from nli_spark.readers.formats import json_text, parquet
from nli_spark.readers.layouts import find_layout
from nli_spark.readers.listing import Listing, list_files
from nli_spark.readers.schema import DOCUMENTS
from nli_spark.readers.sizes import usual_size
from nli_spark.runners.interface import Rows, Runner
from nli_spark.settings.study import Filters, Limits, Source
from nli_spark.storage.locations import Location
from nli_spark.text.annotator import Annotator

# JSON spends up to 12 bytes on a character, and a line has other cells besides its text.
LINE_BYTES_PER_CHARACTER = 16


@dataclass(frozen=True)
class Input:
    """One source of documents, as read and before any filter."""

    name: str
    origin: str
    rows: Rows
    limits: Limits
    is_test: bool = False
    format: str = "table"
    codes: Mapping[str, str] | None = None  # a named corpus's own codes for L1s; None for a generic one
    label: str | None = None
    filter: Filters = field(default_factory=Filters)
    annotator: Annotator | None = None
    size: float = math.inf  # about how many bytes of text it has, where that is known
    cleaning: Cleaning = field(default_factory=Cleaning)
    is_streaming: bool = False  # whether its rows are available only one batch at a time
    may_repeat_rows: bool = False  # whether a row may occur more than once, with the same id


@dataclass(frozen=True)
class FoundSource:
    """A source whose files have been listed but not yet read."""

    source: Source
    options: ReadOptions
    format: str
    files: Listing
    layout: Layout
    is_test: bool

    def read(self, runner: Runner, name: str) -> Input:
        source, layout = self.source, self.layout
        progress.detail(f"Reading {source.path}")
        sizes: Counter[str] = Counter()
        by_container: dict[str, dict[str | None, CorpusFile]] = defaultdict(dict)
        for file in layout.parts:
            container, member = self.files.packed.get(file.name, (file.name, None))
            by_container[container][member] = file
            sizes[container] += usual_size(file, self.files)
        return Input(
            name,
            source.path,
            runner.read(self.files.root, sizes, _Parser(str(self.files.root), dict(by_container), self.options)),
            self.options.limits,
            self.is_test,
            format=self.format,
            codes=layout.codes,
            label=source.label,
            filter=source.filter,
            annotator=layout.annotator,
            size=sum(sizes.values()),
            cleaning=layout.cleaning if layout.annotator else self.options.cleaning,
        )


def find_source(
    source: Source, location: Location, options: ReadOptions, journal: Journal, split: str | None, *, is_test: bool
) -> FoundSource:
    """List a source's files, detect their layout, and record the resulting notes and warnings in the journal.

    `split` is the split that the source's name indicates, if it is one of several sources.
    """
    progress.detail(f"Listing {source.path}")
    format_name, files, layout = find_layout(location, list_files(location, options.limits), options)
    if split:
        journal.note(f"Took the split {split!r} from the name of {source.path}. --column split= ignores it.")
        layout = replace(
            layout, parts=[replace(file, guesses={"split": split, **file.guesses}) for file in layout.parts]
        )
    for note in layout.notes:
        journal.note(note)
    if unread := sorted(files.sizes.keys() - {file.name for file in layout.parts} - set(layout.indexes)):
        # An unread file in a folder of texts is likely to be a text too.
        folders = {posixpath.dirname(file.name) for file in layout.parts if format_name == "texts"} - {""}
        likely_texts = [name for name in unread if posixpath.dirname(name) in folders and not layout.annotator]
        message = (
            f"Did not read {plural(len(unread), 'other file')} in {source.path}: {listing(likely_texts or unread, 3)}."
        )
        if likely_texts:
            journal.warn(f"{message} If they are essays, save them as .txt or .docx.")
        else:
            journal.note(message)
    for warning in layout.warnings:
        journal.warn(warning)
    if absent := layout.absent:
        journal.warn(
            f"The index of {source.path} lists {plural(len(absent), 'text')} with no file: {listing(absent, 3)}."
        )
    return FoundSource(source, options, format_name, files, layout, is_test)


def frame_input(
    columns: Mapping[str, bool],
    select_cells: Callable[[list[str]], Rows],
    options: ReadOptions,
    *,
    is_test: bool = False,
) -> Input:
    """Wrap a caller's Spark DataFrame as an Input.

    `columns` says whether each column holds simple values, and `select_cells` selects the given columns as one
    struct. The rows have no fixed order, so `row` is 0.
    """
    name, origin = ("test", "the test DataFrame") if is_test else ("corpus", "the DataFrame")
    with reading(origin):
        resolved = options.columns.resolve(list(columns))
        if "id" not in resolved.fields:
            raise InputError("there is no column 'id', and a DataFrame's rows have no fixed order. Add one.")
    rows = select_cells(resolved.to_read(_simple_columns(columns))).map(
        partial(_conform_cells, origin, options), DOCUMENTS
    )
    return Input(name, origin, rows, options.limits, is_test, cleaning=options.cleaning)


def _simple_columns(columns: Mapping[str, bool]) -> list[str]:
    return [name for name, is_simple in columns.items() if is_simple]


def _conform_cells(origin: str, options: ReadOptions, batch: pa.RecordBatch) -> pa.RecordBatch:
    with reading(origin):
        documents = conform("", ((0, cells) for cells in batch["cells"].to_pylist()), options)
        return pa.RecordBatch.from_pylist(list(documents), DOCUMENTS)


@dataclass(frozen=True)
class _Parser:
    """Parses a source's files for a runner: whole, by lines, or by Parquet rows."""

    root: str
    files: dict[str, dict[str | None, CorpusFile]]  # by stored file name, then by path within an archive
    options: ReadOptions

    @property
    def schema(self) -> pa.Schema:
        return DOCUMENTS

    @property
    def longest_line(self) -> int:
        return LINE_BYTES_PER_CHARACTER * self.options.limits.text_chars

    def naming(self, name: str) -> AbstractContextManager[None]:
        return reading(f"{self.root}/{name}".removeprefix("./").removesuffix("/"), self.options.file.encoding)

    def divides_into(self, name: str) -> Literal["lines", "parquet rows"] | None:
        file = self.files[name].get(None)
        if not file or file.name != name or file.is_indivisible:
            return None
        is_json_lines = file.parse is json_text.parse and name.lower().endswith((".jsonl", ".ndjson"))
        if is_json_lines and self.options.file.encoding == "utf-8":
            return "lines"
        return "parquet rows" if file.parse is parquet.parse else None

    def whole(self, name: str, data: bytes) -> Iterator[Document]:
        by_member = self.files[name]
        limits = self.options.limits
        with unpacking(), self._with_multi_file_hint():
            if file := by_member.get(None):
                unpacked = data if file.name == name else b"".join(chunks(decompressed(name, io.BytesIO(data)), limits))
                yield from read_part(file, unpacked, self.options)
                return
            for path, _, opener in members(name, io.BytesIO(data), limits):
                if path in by_member:
                    with reading(path, self.options.file.encoding), self._with_multi_file_hint():
                        yield from read_part(by_member[path], opener().read(), self.options)

    def lines(self, name: str, lines: Iterable[tuple[int, bytes | None]]) -> Iterator[dict[str, Any]]:
        return self.rows(name, json_text.parse_lines(lines, self.options))

    def columns(self, name: str, present: Mapping[str, bool]) -> list[str]:
        with self._with_multi_file_hint():
            columns = self.options.for_part(self.files[name][None]).columns
            return columns.resolve(list(present)).to_read(_simple_columns(present))

    def rows(self, name: str, rows: Iterable[Record]) -> Iterator[Document]:
        with self._with_multi_file_hint():
            yield from conform_part(self.files[name][None], rows, self.options)

    @contextmanager
    def _with_multi_file_hint(self) -> Iterator[None]:
        """Add a hint about joining tables to a missing text column error, if the source has several files."""
        try:
            yield
        except NoTextColumn as error:
            if sum(map(len, self.files.values())) == 1:
                raise
            raise InputError(
                f"{error} If the texts are in another table, join them into one row for each essay, or name only that "
                "file."
            ) from None
