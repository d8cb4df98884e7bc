"""Finds the table that describes a folder of texts, and matches its rows to their files."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from posixpath import basename
from typing import Any

from nli_spark.corpus.columns import plain
from nli_spark.corpus.files import ReadOptions, Record
from nli_spark.corpus.formats import delimited, json_text, workbook
from nli_spark.corpus.formats.grid import Grid, by_place, no_header
from nli_spark.corpus.listing import Listing
from nli_spark.errors import InputError, plural
from nli_spark.errors import listing as quoted

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl")

_SUFFIX = re.compile(r"\.(?:txt|conllu|docx|xml|m2|html?)$")
Cells = dict[str, Any]


@dataclass(frozen=True)
class Metadata:
    tables: list[str]
    rows: dict[str, Cells]  # for every text; one that no row names has empty cells
    absent: list[str]
    notes: list[str]


def find_metadata(listing: Listing, texts: list[str], options: ReadOptions) -> Metadata | None:
    """A row may name its text by path or by file name, with or without its suffix, in any column."""
    by_path = {_bare(name): name for name in texts}
    namesakes = Counter(map(basename, by_path))
    by_name = {basename(path): name for path, name in by_path.items() if namesakes[basename(path)] == 1} | by_path

    found: dict[str, Cells] = {}
    tables, absent, notes = [], [], []
    for table in listing.ending_in(*TABLE_SUFFIXES):
        with listing.open(table, options.file.encoding) as file:
            rows = list(_rows(file.read(), table, options, by_name))
            named = {column: [by_name.get(_bare(row.get(column))) for row in rows] for column in (rows or [{}])[0]}
            if not (key := _naming_column(named, options)):
                continue
            tables.append(table)
            notes.append(f"Matched the texts to {table} by its column {key!r}.")
            for row, name in zip(rows, named[key], strict=True):
                if name is None:
                    absent.append(str(row.get(key)))
                elif found.setdefault(name, row) != row:
                    raise InputError(f"{quoted([name])} is described twice, in different ways. Remove one row.")
    if not tables:
        return None
    if len(found) < len(texts):
        notes.append(f"The metadata has no row for {plural(len(texts) - len(found), 'text')}.")
    blank = dict.fromkeys(column for row in found.values() for column in row)
    return Metadata(tables, {name: blank | found.get(name, {}) for name in texts}, absent, notes)


def _naming_column(named: dict[str, list[str | None]], options: ReadOptions) -> str | None:
    """Given the file that each cell names, if any, the column that names the most."""
    chosen = [column for column in named if plain(column) == plain(options.file.columns.get("id") or "\0")]
    counts = {column: len(set(files) - {None}) for column, files in named.items()}
    if not (most := max(counts.values(), default=0)):
        return None
    best = [column for column in chosen if counts[column]] or [column for column in named if counts[column] == most]
    if any(named[column] != named[best[0]] for column in best):
        raise InputError(f"the columns {quoted(best)} could each name the files. Choose with --column id=NAME.")
    return best[0]


def _bare(name: object) -> str:
    return _SUFFIX.sub("", str(name or "").strip().replace("\\", "/").casefold().removeprefix("./"))


def _rows(data: bytes, name: str, options: ReadOptions, files: Collection[str]) -> Iterator[Cells]:
    def records(grid: Grid) -> Iterable[Record]:
        if grid.has_header and any(_bare(cell) in files and not cell.isdecimal() for cell in grid.header):
            grid = Grid(by_place(grid.header), chain([(1, grid.header)], grid.rows), has_header=False)
        if not grid.has_header and not options.columns.places:
            first = next(grid.rows)[1]
            if any(_bare(cell) in files for cell in first):
                raise no_header(first, "--column l1=2")
        return grid.records([column for column in grid.header if column]) if any(grid.header) else []

    if name.lower().endswith((".json", ".jsonl")):
        found = json_text.parse(data, options)
    elif name.lower().endswith(".xlsx"):
        found = records(workbook.grid(data, options))
    else:
        found = delimited.in_either_quoting(data, options, records)
    return (cells for _, cells in found)
