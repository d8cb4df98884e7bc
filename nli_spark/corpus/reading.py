"""Finds the files of each source of a study, and has a runner read them."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import pyarrow as pa

from nli_spark.corpus.conform import Document, conform, conform_part, read_part
from nli_spark.corpus.files import CorpusFile, Layout, Listing, ReadOptions, Record, reading
from nli_spark.corpus.formats import json_text, parquet
from nli_spark.corpus.layouts import find_layout, list_files
from nli_spark.corpus.schema import DOCUMENTS
from nli_spark.corpus.sizes import usual_size
from nli_spark.errors import InputError, listing, plural
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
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
    codes: Mapping[str, str] | None = None
    label: str | None = None
    filter: Filters = field(default_factory=Filters)
    annotator: Annotator | None = None
    size: float = math.inf  # about how many bytes of text it has, where that is known


@dataclass(frozen=True)
class FoundSource:
    """A source whose files are known, and are not yet read."""

    source: Source
    options: ReadOptions
    format: str
    files: Listing
    layout: Layout

    def read(self, runner: Runner, name: str, *, is_test: bool) -> Input:
        source, layout, root = self.source, self.layout, self.files.root
        progress.detail(f"Reading {source.path}")
        sizes = {part.name: usual_size(part, self.files) for part in layout.parts}
        parser = _Parser(str(root), {part.name: part for part in layout.parts}, self.options)
        read = name, source.path, runner.read(root, sizes, parser), self.options.limits, is_test, self.format
        return Input(*read, layout.codes, source.label, source.filter, layout.annotator, sum(sizes.values()))


def find_source(source: Source, location: Location, options: ReadOptions, journal: Journal) -> FoundSource:
    progress.detail(f"Listing {source.path}")
    files = list_files(location)
    format_name, layout = find_layout(location, files, options)
    for note in layout.notes:
        journal.note(note)
    if unread := sorted(files.sizes.keys() - {part.name for part in layout.parts} - set(layout.indexes)):
        journal.note(f"Did not read {plural(len(unread), 'other file')} in {source.path}: {listing(unread, 3)}.")
    if absent := layout.absent:
        journal.warn(
            f"The index of {source.path} lists {plural(len(absent), 'text')} with no file: {listing(absent, 3)}."
        )
    return FoundSource(source, options, format_name, files, layout)


def frame_input(
    columns: Sequence[str], cells: Callable[[list[str]], Rows], options: ReadOptions, *, is_test: bool = False
) -> Input:
    """A caller's DataFrame. `cells` gives some of its columns as one struct. Its rows have no place, so `row` is 0."""
    name, origin = ("test", "the test DataFrame") if is_test else ("corpus", "the DataFrame")
    with reading(origin):
        resolved = options.columns.resolve(columns)
        if "id" not in resolved.fields:
            raise InputError("there is no column 'id', and a DataFrame's rows have no fixed order. Add one.")
    rows = cells(resolved.needed).map(partial(_conform_cells, origin, options), DOCUMENTS)
    return Input(name, origin, rows, options.limits, is_test)


def _conform_cells(origin: str, options: ReadOptions, batch: pa.RecordBatch) -> pa.RecordBatch:
    with reading(origin):
        documents = conform("", ((0, cells) for cells in batch["cells"].to_pylist()), options)
        return pa.RecordBatch.from_pylist(list(documents), DOCUMENTS)


@dataclass(frozen=True)
class _Parser:
    root: str
    files: dict[str, CorpusFile]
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
        parse = self.files[name].parse
        is_lines = parse is json_text.parse and name.lower().endswith((".jsonl", ".ndjson"))
        if is_lines and self.options.file.encoding == "utf-8":
            return "lines"
        return "parquet rows" if parse is parquet.parse else None

    def whole(self, name: str, data: bytes) -> Iterator[Document]:
        return read_part(self.files[name], data, self.options)

    def lines(self, name: str, lines: Iterable[tuple[int, bytes | None]]) -> Iterator[dict[str, Any]]:
        return self.rows(name, json_text.parse_lines(lines, self.options))

    def columns(self, name: str, present: list[str]) -> list[str]:
        return self.options.for_part(self.files[name]).columns.resolve(present).needed

    def rows(self, name: str, rows: Iterable[Record]) -> Iterator[Document]:
        return conform_part(self.files[name], rows, self.options)
