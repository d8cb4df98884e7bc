"""Rows of cells under a header, as CSV files and spreadsheets have them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from nli_spark.corpus.columns import Columns
from nli_spark.corpus.files import Record
from nli_spark.errors import InputError

Row = tuple[int, list[str]]

HEADER_WITHIN = 20  # rows that are not empty


@dataclass(frozen=True)
class Grid:
    header: list[str]
    rows: Iterator[Row]

    def records(self, wanted: Sequence[str]) -> Iterator[Record]:
        places = {name: self.header.index(name) for name in wanted}
        first: Row | None = None
        for number, cells in self.rows:
            first = first or (number, cells)
            # Rows may all end in a separator, or all lack an empty last cell; but then they agree.
            is_ragged = len(cells) != len(first[1])
            if is_ragged and len(cells) == len(self.header):
                number, cells = first
            if is_ragged or any(map(str.strip, cells[len(self.header) :])) or len(cells) <= max(places.values()):
                raise InputError(
                    f"line {number} has {len(cells)} cells, and the header has {len(self.header)}. Put quotes "
                    "around a cell that holds a separator or a line break, and remove any notes below the table."
                )
            if [cell.strip() for cell in cells[: len(self.header)]] != self.header:  # joined files repeat it
                yield number, {name: cells[place] for name, place in places.items()}


def filled(rows: Iterator[Row]) -> Iterator[Row]:
    return (row for row in rows if any(cell.strip() for cell in row[1]))


def best_header(rows: Sequence[Row], columns: Columns) -> tuple[int, int]:
    """(How many usual names it has, its place) for the likeliest header. Rows above it are titles."""
    scores = [columns.familiarity(cells) for _, cells in rows]
    return max(scores, default=0), scores.index(max(scores)) if scores else 0


def find_grid(rows: Iterator[Row], columns: Columns) -> Grid:
    rows = filled(rows)
    top = list(islice(rows, HEADER_WITHIN))
    _, place = best_header(top, columns)
    header = [cell.strip().lstrip("\ufeff") for cell in top[place][1]] if top else []
    return Grid(header, (row for part in (top[place + 1 :], rows) for row in part))
