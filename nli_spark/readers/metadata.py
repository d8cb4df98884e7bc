"""Finds the table that describes a folder of texts, and matches its rows to their files."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from posixpath import basename
from typing import Any

from nli_spark.errors import InputError, plural
from nli_spark.errors import quote_list as quoted
from nli_spark.readers.class_list import ClassList, match_class_list
from nli_spark.readers.columns import field_for_column, normalise_column_name
from nli_spark.readers.files import ReadOptions, Record
from nli_spark.readers.formats import delimited, json_text, workbook
from nli_spark.readers.formats.grid import Grid, no_header_error, positional_names
from nli_spark.readers.listing import Listing
from nli_spark.readers.schema import REMARKS_COLUMN

_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl")

_SUFFIX = re.compile(r"\.(?:txt|conllu|docx|xml|m2|cha|html?)$")
_METADATA_FILE_NAME = re.compile(r"label|meta|index|key|l1|lang|info|gold|class|list", re.IGNORECASE)
_ID_COLUMN_NAME = re.compile(r"id\b|n[or]\b|num|file|name|code|key|essay|text|doc|student|learner|author", re.I)
_MAX_FILES_OPENED = 5
Cells = dict[str, Any]


@dataclass(frozen=True)
class Metadata:
    """The rows of a corpus's metadata tables, matched to its text files."""

    tables: list[str]
    rows: dict[str, Cells]  # by text file; a text with no matching row has empty cells
    missing_texts: list[str]  # texts that a table lists and the folder lacks
    notes: list[str]
    authors: dict[str, str]  # by text file, from a table with a row for each student


def metadata_text_files(listing: Listing, texts: list[str], options: ReadOptions) -> list[str]:
    """Return the text files that are really metadata tables, because most of their lines name another text.

    Only the few files with the rarest path patterns are opened, since such a table is named unlike the essays.
    """
    shapes = {name: (name.count("/"), re.sub(r"\d+", "0", basename(name))) for name in texts}
    depth_counts, shape_counts = Counter(depth for depth, _ in shapes.values()), Counter(shapes.values())
    plain_files = [name for name in texts if name.lower().endswith(".txt") or "." not in basename(name)]
    rarest_first = sorted(
        plain_files,
        key=lambda name: (
            depth_counts[shapes[name][0]],
            shape_counts[shapes[name]],
            not _METADATA_FILE_NAME.search(name),
        ),
    )
    text_keys = {spelling for name in texts for spelling in (_match_key(name), basename(_match_key(name)))}
    tables = []
    for name in rarest_first[:_MAX_FILES_OPENED] if texts[2:] else []:
        (head,) = listing.sample_heads([name])
        rows = [re.split(r"[\t,;|]|\s+", line) for line in options.decode_head(head).split("\n") if line.strip()]
        matched_keys = [
            next(iter(text_keys & {_match_key(cell.strip('":')) for cell in row[:2]}), "")
            for row in rows
            if len(row) < 30
        ]
        is_numbered_prose = (
            all(name.isdecimal() for name in filter(None, matched_keys)) and max(map(len, rows), default=0) > 4
        )
        if len(set(matched_keys) - {""}) > max(len(rows) / 2, 1) and not is_numbered_prose:
            tables.append(name)
    return tables


def find_metadata(
    listing: Listing,
    texts: list[str],
    options: ReadOptions,
    extra_tables: Sequence[str] = (),
    path_cells: Mapping[str, Cells] | None = None,
) -> Metadata | None:
    """Match the rows of the metadata tables to the text files, or return None if no table names any of them.

    A row may name its text in any column, by path or by file name, with or without the suffix. Or it may describe a
    student, whose texts are named or filed by student. The columns of several tables are merged. `extra_tables` are
    tables that lack a table's suffix, and `path_cells` is what a path pattern found in each text's path.
    """
    by_path = {_match_key(name): name for name in texts}
    name_counts = Counter(map(basename, by_path))
    by_name = {basename(path): name for path, name in by_path.items() if name_counts[basename(path)] == 1} | by_path

    by_number = _unambiguous((_without_zeros(key), name) for key, name in by_name.items())

    cells_by_text: dict[str, Cells] = {}
    authors: dict[str, str] = {}
    tables, absent, notes = [], [], []
    for table in [*listing.with_suffix(*_TABLE_SUFFIXES), *extra_tables]:
        with listing.open(table, options.file.encoding) as file:
            rows = list(_read_rows(file.read(), table, options, by_name))
            keys_by_column = {column: [_match_key(row.get(column)) for row in rows] for column in (rows or [{}])[0]}
            files_by_column = {
                column: _named_files(column, keys, by_name, by_number, options)
                for column, keys in keys_by_column.items()
            }
            n_exact = {column: len(by_name.keys() & keys) for column, keys in keys_by_column.items()}
            key_column = _file_name_column(files_by_column, n_exact, options)
            named_files = files_by_column[key_column] if key_column else []
            class_list = None
            if len(set(named_files) - {None}) < len(texts):
                class_list = match_class_list(rows, texts, path_cells or {})
            if class_list and _extends(class_list, named_files, rows):
                key_column, rows_by_text = class_list.column, class_list.rows_by_text
                authors = class_list.authors | authors
                notes.append(
                    f"Matched the texts to {table} by its column {key_column!r}, which is part of their paths."
                )
            elif key_column:
                rows_by_text = _rows_by_text(rows, named_files)
                absent += [str(row.get(key_column)) for row, name in zip(rows, named_files, strict=True) if not name]
                notes.append(f"Matched the texts to {table} by its column {key_column!r}.")
            elif table in extra_tables:
                raise InputError("this seems to list the texts, but is not a table. Save it as CSV with a header row.")
            else:
                continue
            tables.append(table)
            for name, row in rows_by_text.items():
                cells_by_text[name] = _merge_row(
                    cells_by_text.get(name, {}),
                    row,
                    key_column,
                    f"the row for {quoted([name])} in {quoted(tables[:-1])}",
                )
    if not tables:
        return None
    if len(cells_by_text) < len(texts):
        notes.append(f"The metadata has no row for {plural(len(texts) - len(cells_by_text), 'text')}.")
    blank = dict.fromkeys(column for row in cells_by_text.values() for column in row)
    return Metadata(tables, {name: blank | cells_by_text.get(name, {}) for name in texts}, absent, notes, authors)


def _named_files(
    column: str, keys: list[str], by_name: dict[str, str], by_number: dict[str, str], options: ReadOptions
) -> list[str | None]:
    """Return the file that each cell names, if any.

    Leading zeros are ignored only in a column of ids that then names most files, since any small numbers name a few.
    """
    is_id_column = column == options.file.columns.get("id") or (
        field_for_column(column) in (None, "id", "author") and _ID_COLUMN_NAME.search(column)
    )
    names = [by_name.get(key) or by_number.get(_without_zeros(key)) for key in keys]
    names_most_files = 2 * len(set(names) - {None}) > len(set(by_name.values()))
    return names if is_id_column and names_most_files else list(map(by_name.get, keys))


def _rows_by_text(rows: list[Cells], named_files: list[str | None]) -> dict[str, Cells]:
    rows_by_text: dict[str, Cells] = {}
    for row, name in zip(rows, named_files, strict=True):
        if name and rows_by_text.setdefault(name, row) != row:
            raise InputError(f"{quoted([name])} is described twice, in different ways. Remove one row.")
    return rows_by_text


def _extends(class_list: ClassList, named_files: list[str | None], rows: list[Cells]) -> bool:
    """Tell whether matching by student describes more texts than matching by file, and never contradicts it."""
    by_file = {name: row for name, row in zip(named_files, rows, strict=False) if name}
    return len(class_list.rows_by_text) > len(by_file) and all(
        class_list.rows_by_text.get(name, {}).items() <= row.items() for name, row in by_file.items()
    )


def _unambiguous(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Return the pairs as a dict, without any key that has several values."""
    distinct = set(pairs)
    counts = Counter(key for key, _ in distinct)
    return {key: value for key, value in distinct if counts[key] == 1}


def _without_zeros(key: str) -> str:
    """Spell a number as a spreadsheet would, so that the file 001.txt matches the id 1."""
    return re.sub(r"^0*(\d+)(?:\.0)?$", r"\1", key)


def _merge_row(earlier_cells: Cells, row: Cells, key_column: str, earlier_source: str) -> Cells:
    """Merge a row into the cells from earlier tables, raising an error if they conflict."""
    spellings = {normalise_column_name(column): column for column in earlier_cells}
    cells = dict(earlier_cells)
    for column, value in row.items():
        earlier = earlier_cells.get(spellings.get(normalise_column_name(column), ""))
        if earlier and value and column != key_column and str(earlier).strip() != str(value).strip():
            raise InputError(
                f"its column {column!r} has {quoted([value])}, but {earlier_source} has {quoted([earlier])}. Correct "
                "one of the tables, or rename the column in one of them."
            )
        cells[spellings.get(normalise_column_name(column), column)] = earlier or value
    return cells


def _file_name_column(
    files_by_column: dict[str, list[str | None]], n_exact: dict[str, int], options: ReadOptions
) -> str | None:
    """Return the column that identifies the files, given the file (if any) that each cell names.

    This is the user's id column if it names any file, and otherwise the column that names the most. A tie goes to the
    one that names more of them exactly, with any leading zeros.
    """
    id_columns = [
        column
        for column in files_by_column
        if normalise_column_name(column) == normalise_column_name(options.file.columns.get("id") or "\0")
    ]
    counts = {column: len(set(files) - {None}) for column, files in files_by_column.items()}
    if not (max_count := max(counts.values(), default=0)):
        return None
    best = [column for column in files_by_column if counts[column] == max_count]
    max_exact = max(map(n_exact.__getitem__, best))
    best = [column for column in id_columns if counts[column]] or [
        column for column in best if n_exact[column] == max_exact
    ]
    if any(files_by_column[column] != files_by_column[best[0]] for column in best):
        raise InputError(f"the columns {quoted(best)} could each name the files. Choose with --column id=NAME.")
    return best[0]


def _match_key(name: object) -> str:
    """Normalise a file name for matching, ignoring its case, its suffix and the style of its slashes."""
    composed = unicodedata.normalize("NFC", str(name or ""))  # macOS stores file names in NFD
    return _SUFFIX.sub("", composed.strip().replace("\\", "/").casefold().removeprefix("./"))


def _read_rows(data: bytes, name: str, options: ReadOptions, file_keys: Collection[str]) -> Iterator[Cells]:
    def to_records(grid: Grid) -> Iterable[Record]:
        if grid.has_header and any(_match_key(cell) in file_keys and not cell.isdecimal() for cell in grid.header):
            grid = Grid(positional_names(grid.header), chain([(1, grid.header)], grid.rows), has_header=False)
        if not grid.has_header and not options.columns.requested_positions:
            first_row = next(grid.rows)[1]
            if any(_match_key(cell) in file_keys for cell in first_row):
                raise no_header_error(first_row, "--column l1=2")
        return grid.records([column for column in grid.header if column]) if any(grid.header) else []

    if name.lower().endswith((".json", ".jsonl")):
        records = json_text.parse(data, options)
    elif name.lower().endswith(".xlsx"):
        records = to_records(workbook.read_table(data, options))
    else:
        records = delimited.read_with_quote_fallback(data, options, to_records)
    return ({name: cell for name, cell in cells.items() if name != REMARKS_COLUMN} for _, cells in records)
