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

from nli_spark.errors import InputError, plural, quote_list
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.readers.columns import NoTextColumn
from nli_spark.readers.conform import Document, conform, conform_file, read_corpus_file
from nli_spark.readers.containers import archive_members, open_decompressed, read_chunks, translate_unpack_errors
from nli_spark.readers.files import Cleaning, CorpusFile, Layout, ReadOptions, Record, translate_read_errors
from nli_spark.readers.formats import json_text, parquet
from nli_spark.readers.layouts import find_layout
from nli_spark.readers.listing import Listing, list_files
from nli_spark.readers.schema import DOCUMENT_SCHEMA
from nli_spark.readers.sizes import estimate_text_bytes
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
    l1_codes: Mapping[str, str] | None = None  # a named corpus's own codes for L1s; None for a generic one
    label: str | None = None
    filter: Filters = field(default_factory=Filters)
    annotator: Annotator | None = None
    text_bytes: float = math.inf  # about how many bytes of text it has, where that is known
    cleaning: Cleaning = field(default_factory=Cleaning)
    is_streaming: bool = False  # whether its rows are available only one batch at a time
    is_unlabelled: bool = False  # whether its labels are ignored, in a job that needs labels for its other sources
    may_repeat_rows: bool = False  # whether a row may occur more than once, with the same id


@dataclass(frozen=True)
class ListedSource:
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
        for file in layout.files:
            container, member = self.files.packed.get(file.name, (file.name, None))
            by_container[container][member] = file
            sizes[container] += estimate_text_bytes(file, self.files)
        return Input(
            name,
            source.path,
            runner.read(self.files.root, sizes, _Parser(str(self.files.root), dict(by_container), self.options)),
            self.options.limits,
            self.is_test,
            format=self.format,
            l1_codes=layout.l1_codes,
            label=source.label,
            filter=source.filter,
            annotator=layout.annotator,
            text_bytes=sum(sizes.values()),
            cleaning=layout.cleaning if layout.annotator else self.options.cleaning,
        )


def list_source(
    source: Source, location: Location, options: ReadOptions, journal: Journal, split: str | None, *, is_test: bool
) -> ListedSource:
    """List a source's files, detect their layout, and record the resulting notes and warnings in the journal.

    `split` is the split that the source's name indicates, if it is one of several sources.
    """
    progress.detail(f"Listing {source.path}")
    format_name, files, layout = find_layout(location, list_files(location, options.limits), options)
    if options.columns.wants_corrected_text:  # a stored annotation is of the text as written
        layout = replace(layout, annotator=None)
    if split:
        journal.note(
            f"Took the split {split!r} from the name of {source.path}. To ignore it, pass --column split= with no name."
        )
        layout = replace(
            layout, files=[replace(file, guesses={"split": split, **file.guesses}) for file in layout.files]
        )
    for note in layout.notes:
        journal.note(note)
    if unread := sorted(files.sizes.keys() - {file.name for file in layout.files} - set(layout.metadata_files)):
        # An unread file in a folder of texts is likely to be a text too.
        folders = {posixpath.dirname(file.name) for file in layout.files if format_name == "texts"} - {""}
        likely_texts = [name for name in unread if posixpath.dirname(name) in folders and not layout.annotator]
        examples = quote_list(likely_texts or unread, 3)
        message = f"Did not read {plural(len(unread), 'other file')} in {source.path}: {examples}."
        if likely_texts:
            journal.warn(f"{message} If they are essays, save them as .txt or .docx.")
        else:
            journal.note(message)
    for warning in layout.warnings:
        journal.warn(warning)
    if absent := layout.missing_texts:
        journal.warn(
            f"The index of {source.path} lists {plural(len(absent), 'text')} with no file: {quote_list(absent, 3)}."
        )
    return ListedSource(source, options, format_name, files, layout, is_test)


def input_from_dataframe(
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
    with translate_read_errors(origin):
        resolved = options.columns.resolve(list(columns))
        if "id" not in resolved.fields:
            raise InputError(
                "there is no column 'id', and a DataFrame's rows have no fixed order. Add a column of unique ids."
            )
    rows = select_cells(resolved.columns_to_read(_simple_columns(columns))).map(
        partial(_conform_cells, origin, options), DOCUMENT_SCHEMA
    )
    return Input(name, origin, rows, options.limits, is_test, cleaning=options.cleaning)


def _simple_columns(columns: Mapping[str, bool]) -> list[str]:
    return [name for name, is_simple in columns.items() if is_simple]


def _conform_cells(origin: str, options: ReadOptions, batch: pa.RecordBatch) -> pa.RecordBatch:
    with translate_read_errors(origin):
        documents = conform("", ((0, cells) for cells in batch["cells"].to_pylist()), options)
        return pa.RecordBatch.from_pylist(list(documents), DOCUMENT_SCHEMA)


@dataclass(frozen=True)
class _Parser:
    """Parses a source's files for a runner: whole, by lines, or by Parquet rows."""

    root: str
    files: dict[str, dict[str | None, CorpusFile]]  # by stored file name, then by path within an archive
    options: ReadOptions

    @property
    def schema(self) -> pa.Schema:
        return DOCUMENT_SCHEMA

    @property
    def max_line_bytes(self) -> int:
        return LINE_BYTES_PER_CHARACTER * self.options.limits.text_chars

    def error_context(self, name: str) -> AbstractContextManager[None]:
        return translate_read_errors(
            f"{self.root}/{name}".removeprefix("./").removesuffix("/"), self.options.file.encoding
        )

    def split_unit(self, name: str) -> Literal["lines", "parquet rows"] | None:
        file = self.files[name].get(None)
        if not file or file.name != name or file.is_indivisible:
            return None
        is_json_lines = file.parse is json_text.parse and name.lower().endswith((".jsonl", ".ndjson"))
        if is_json_lines and self.options.file.encoding == "utf-8":
            return "lines"
        return "parquet rows" if file.parse is parquet.parse else None

    def parse_file(self, name: str, data: bytes) -> Iterator[Document]:
        by_member = self.files[name]
        limits = self.options.limits
        with translate_unpack_errors(), self._with_multi_file_hint():
            if file := by_member.get(None):
                unpacked = (
                    data
                    if file.name == name
                    else b"".join(read_chunks(open_decompressed(name, io.BytesIO(data)), limits))
                )
                yield from read_corpus_file(file, unpacked, self.options)
                return
            for path, _, opener in archive_members(name, io.BytesIO(data), limits):
                if path in by_member:
                    with translate_read_errors(path, self.options.file.encoding), self._with_multi_file_hint():
                        yield from read_corpus_file(by_member[path], opener().read(), self.options)

    def parse_lines(self, name: str, lines: Iterable[tuple[int, bytes | None]]) -> Iterator[dict[str, Any]]:
        return self.parse_rows(name, json_text.parse_lines(lines, self.options))

    def needed_columns(self, name: str, present: Mapping[str, bool]) -> list[str]:
        with self._with_multi_file_hint():
            columns = self.options.for_file(self.files[name][None]).columns
            return columns.resolve(list(present)).columns_to_read(_simple_columns(present))

    def parse_rows(self, name: str, rows: Iterable[Record]) -> Iterator[Document]:
        with self._with_multi_file_hint():
            yield from conform_file(self.files[name][None], rows, self.options)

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
