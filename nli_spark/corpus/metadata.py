"""Finds the table that describes a folder of texts, and matches its rows to their files."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nli_spark.corpus.columns import plain
from nli_spark.corpus.files import Listing, ReadOptions, reading
from nli_spark.corpus.formats import delimited, json_text, workbook
from nli_spark.errors import InputError, plural
from nli_spark.errors import listing as quoted

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl")

Cells = dict[str, Any]


@dataclass(frozen=True)
class Metadata:
    tables: list[str]
    rows: dict[str, Cells]  # for every text; one that no row names has empty cells
    absent: list[str]
    notes: list[str]


def find_metadata(listing: Listing, texts: list[str], options: ReadOptions) -> Metadata | None:
    """A row may name its text by path or by file name, with or without `.txt`, in any column."""
    by_name = {_bare(name): name for name in texts}
    short = Counter(path.rpartition("/")[2] for path in by_name)
    by_name = {
        path.rpartition("/")[2]: name for path, name in by_name.items() if short[path.rpartition("/")[2]] == 1
    } | by_name

    found: dict[str, Cells] = {}
    tables, absent, notes = [], [], []
    for table in listing.ending_in(*TABLE_SUFFIXES):
        with reading(str(listing.root / table), options.file.encoding):
            rows = list(_rows((listing.root / table).read_bytes(), table, options))
            named = {column: [by_name.get(_bare(row.get(column))) for row in rows] for column in (rows or [{}])[0]}
            if not (key := _naming_column(named, options)):
                continue
            tables.append(table)
            notes.append(f"Matched the texts to {table} by its column {key!r}.")
            for row in rows:
                if (name := by_name.get(_bare(row.get(key)))) is None:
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
    if not any(counts.values()):
        return None
    best = [column for column in chosen if counts[column]] or [
        one for one in named if counts[one] == max(counts.values())
    ]
    if any(named[column] != named[best[0]] for column in best):
        raise InputError(f"the columns {quoted(best)} could each name the files. Choose with --column id=NAME.")
    return best[0]


def _bare(name: object) -> str:
    return (
        str(name or "")
        .strip()
        .replace("\\", "/")
        .casefold()
        .removeprefix("./")
        .removesuffix(".conllu")
        .removesuffix(".txt")
    )


def _rows(data: bytes, name: str, options: ReadOptions) -> Iterator[Cells]:
    if name.lower().endswith((".json", ".jsonl")):
        records = json_text.parse(data, options)
    else:
        grid = (workbook if name.lower().endswith(".xlsx") else delimited).grid(data, options)
        records = grid.records([column for column in grid.header if column]) if any(grid.header) else []
    return (cells for _, cells in records)
