"""Finds the table that describes a folder of texts, and matches its rows to their files."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from posixpath import basename
from typing import Any

from nli_spark.errors import InputError, plural
from nli_spark.errors import listing as quoted
from nli_spark.readers.columns import normalise_column_name
from nli_spark.readers.files import ReadOptions, Record
from nli_spark.readers.formats import delimited, json_text, workbook
from nli_spark.readers.formats.grid import Grid, no_header, positional_names
from nli_spark.readers.listing import Listing

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl")

_SUFFIX = re.compile(r"\.(?:txt|conllu|docx|xml|m2|cha|html?)$")
_LIST_NAME = re.compile(r"label|meta|index|key|l1|lang|info|gold|class|list", re.IGNORECASE)
_MAX_FILES_OPENED = 5
Cells = dict[str, Any]


@dataclass(frozen=True)
class Metadata:
    """The rows of a corpus's metadata tables, matched to its text files."""

    tables: list[str]
    rows: dict[str, Cells]  # by text file; a text with no matching row has empty cells
    absent: list[str]
    notes: list[str]


def metadata_text_files(listing: Listing, texts: list[str], options: ReadOptions) -> list[str]:
    """Return the text files that are really metadata tables, because most of their lines name another text.

    Only the few files with the rarest path patterns are opened, since such a table is named unlike the essays.
    """
    shapes = {name: (name.count("/"), re.sub(r"\d+", "0", basename(name))) for name in texts}
    depths, alike = Counter(depth for depth, _ in shapes.values()), Counter(shapes.values())
    plain_files = [name for name in texts if name.lower().endswith(".txt") or "." not in basename(name)]
    oddest = sorted(
        plain_files, key=lambda name: (depths[shapes[name][0]], alike[shapes[name]], not _LIST_NAME.search(name))
    )
    names = {spelling for name in texts for spelling in (_match_key(name), basename(_match_key(name)))}
    found = []
    for name in oddest[:_MAX_FILES_OPENED] if texts[2:] else []:
        (start,) = listing.beginnings_of([name])
        rows = [re.split(r"[\t,;|]|\s+", line) for line in options.glance(start).split("\n") if line.strip()]
        named = [
            next(iter(names & {_match_key(cell.strip('":')) for cell in row[:2]}), "") for row in rows if len(row) < 30
        ]
        is_numbered_prose = all(name.isdecimal() for name in filter(None, named)) and max(map(len, rows), default=0) > 4
        if len(set(named) - {""}) > max(len(rows) / 2, 1) and not is_numbered_prose:
            found.append(name)
    return found


def find_metadata(
    listing: Listing, texts: list[str], options: ReadOptions, lists: Sequence[str] = ()
) -> Metadata | None:
    """Match the rows of the metadata tables to the text files, or return None if no table names any of them.

    A row may name its text in any column, by path or by file name, with or without the suffix. `lists` are additional
    tables that lack a table's suffix. The columns of several tables are merged.
    """
    by_path = {_match_key(name): name for name in texts}
    name_counts = Counter(map(basename, by_path))
    by_name = {basename(path): name for path, name in by_path.items() if name_counts[basename(path)] == 1} | by_path

    found: dict[str, Cells] = {}
    tables, absent, notes = [], [], []
    for table in [*listing.ending_in(*TABLE_SUFFIXES), *lists]:
        with listing.open(table, options.file.encoding) as file:
            rows = list(_rows(file.read(), table, options, by_name))
            named = {column: [by_name.get(_match_key(row.get(column))) for row in rows] for column in (rows or [{}])[0]}
            key = _naming_column(named, options)
            if not key and table in lists:
                raise InputError("this seems to list the texts, and is no table. Save it as CSV with a header row.")
            if not key:
                continue
            tables.append(table)
            notes.append(f"Matched the texts to {table} by its column {key!r}.")
            described: dict[str, Cells] = {}
            for row, name in zip(rows, named[key], strict=True):
                if name is None:
                    absent.append(str(row.get(key)))
                elif described.setdefault(name, row) != row:
                    raise InputError(f"{quoted([name])} is described twice, in different ways. Remove one row.")
            for name, row in described.items():
                found[name] = _merge_row(
                    found.get(name, {}), row, key, f"{quoted(tables[:-1])} says of {quoted([name])}"
                )
    if not tables:
        return None
    if len(found) < len(texts):
        notes.append(f"The metadata has no row for {plural(len(texts) - len(found), 'text')}.")
    blank = dict.fromkeys(column for row in found.values() for column in row)
    return Metadata(tables, {name: blank | found.get(name, {}) for name in texts}, absent, notes)


def _merge_row(known: Cells, row: Cells, key: str, said_elsewhere: str) -> Cells:
    """Merge a row into the cells from earlier tables, raising an error if they conflict."""
    spellings = {normalise_column_name(column): column for column in known}
    cells = dict(known)
    for column, value in row.items():
        earlier = known.get(spellings.get(normalise_column_name(column), ""))
        if earlier and value and column != key and str(earlier).strip() != str(value).strip():
            raise InputError(
                f"its column {column!r} has {quoted([value])}, against the {quoted([earlier])} that {said_elsewhere}. "
                "Correct one table, or rename the column in one."
            )
        cells[spellings.get(normalise_column_name(column), column)] = earlier or value
    return cells


def _naming_column(named: dict[str, list[str | None]], options: ReadOptions) -> str | None:
    """Return the column that identifies the files, given the file (if any) that each cell names.

    This is the user's id column if it names any file, and otherwise the column that names the most.
    """
    chosen = [
        column
        for column in named
        if normalise_column_name(column) == normalise_column_name(options.file.columns.get("id") or "\0")
    ]
    counts = {column: len(set(files) - {None}) for column, files in named.items()}
    if not (most := max(counts.values(), default=0)):
        return None
    best = [column for column in chosen if counts[column]] or [column for column in named if counts[column] == most]
    if any(named[column] != named[best[0]] for column in best):
        raise InputError(f"the columns {quoted(best)} could each name the files. Choose with --column id=NAME.")
    return best[0]


def _match_key(name: object) -> str:
    """Normalise a file name for matching, ignoring its case, its suffix and the style of its slashes."""
    composed = unicodedata.normalize("NFC", str(name or ""))  # macOS stores file names in NFD
    return _SUFFIX.sub("", composed.strip().replace("\\", "/").casefold().removeprefix("./"))


def _rows(data: bytes, name: str, options: ReadOptions, files: Collection[str]) -> Iterator[Cells]:
    def records(grid: Grid) -> Iterable[Record]:
        if grid.has_header and any(_match_key(cell) in files and not cell.isdecimal() for cell in grid.header):
            grid = Grid(positional_names(grid.header), chain([(1, grid.header)], grid.rows), has_header=False)
        if not grid.has_header and not options.columns.places:
            first = next(grid.rows)[1]
            if any(_match_key(cell) in files for cell in first):
                raise no_header(first, "--column l1=2")
        return grid.records([column for column in grid.header if column]) if any(grid.header) else []

    if name.lower().endswith((".json", ".jsonl")):
        found = json_text.parse(data, options)
    elif name.lower().endswith(".xlsx"):
        found = records(workbook.grid(data, options))
    else:
        found = delimited.read_with_quote_fallback(data, options, records)
    return (cells for _, cells in found)
