"""Finds the table that describes a folder of texts, and matches its rows to their files."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nli_spark.corpus.formats import delimited, json_text, workbook
from nli_spark.corpus.parts import Listing, ReadOptions, reading
from nli_spark.errors import InputError
from nli_spark.errors import listing as quoted

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl")

Cells = dict[str, Any]


@dataclass(frozen=True)
class Metadata:
    tables: list[str]
    rows: dict[str, Cells]  # for every text; one that no row names has empty cells
    absent: list[str]
    unlisted: int


def find_metadata(listing: Listing, texts: list[str], options: ReadOptions) -> Metadata | None:
    """A row may name its text by path or by file name, with or without `.txt`, in any column."""
    by_name = {_bare(name): name for name in texts}
    short = Counter(path.rpartition("/")[2] for path in by_name)
    by_name = {
        path.rpartition("/")[2]: name for path, name in by_name.items() if short[path.rpartition("/")[2]] == 1
    } | by_name

    found: dict[str, Cells] = {}
    tables, absent = [], []
    for table in listing.ending_in(*TABLE_SUFFIXES):
        with reading(str(listing.root / table), options.file.encoding):
            rows = list(_rows((listing.root / table).read_bytes(), table, options))
            matches = {
                column: {by_name.get(_bare(row.get(column))) for row in rows} - {None} for column in (rows or [{}])[0]
            }
            if not any(matches.values()):
                continue
            tables.append(table)
            key = max(matches, key=lambda column: (len(matches[column]), options.columns.familiarity([column])))
            for row in rows:
                if (name := by_name.get(_bare(row.get(key)))) is None:
                    absent.append(str(row.get(key)))
                elif found.setdefault(name, row) != row:
                    raise InputError(f"{quoted([name])} is described twice, in different ways. Remove one row.")
    if not tables:
        return None
    blank = dict.fromkeys(column for row in found.values() for column in row)
    return Metadata(tables, {name: blank | found.get(name, {}) for name in texts}, absent, len(texts) - len(found))


def _bare(name: object) -> str:
    return str(name or "").strip().replace("\\", "/").casefold().removeprefix("./").removesuffix(".txt")


def _rows(data: bytes, name: str, options: ReadOptions) -> Iterator[Cells]:
    if name.lower().endswith((".json", ".jsonl")):
        records = json_text.parse(data, options)
    else:
        grid = (workbook if name.lower().endswith(".xlsx") else delimited).grid(data, options)
        records = grid.records([column for column in grid.header if column]) if any(grid.header) else []
    return (cells for _, cells in records)
