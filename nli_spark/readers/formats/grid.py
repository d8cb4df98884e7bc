"""Finds the header and the data rows of a CSV file or a spreadsheet."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice

from nli_spark.errors import InputError, plural, quote_list
from nli_spark.readers.columns import ColumnRules, field_for_column, normalise_column_name
from nli_spark.readers.files import Record

Row = tuple[int, list[str]]
HEADER_SEARCH_ROWS = 20  # rows that are not empty
_MIN_TEXT_WORDS = 6
_TOTAL_LABEL = re.compile(r"(?:(?:grand |sub)?total[e]?|summe?|gesamt|average|mean):?", re.IGNORECASE)


@dataclass(frozen=True)
class Grid:
    """A table's header and data rows. If it has no header row, the columns are named by position, from 1."""

    header: list[str]
    rows: Iterator[Row]
    has_header: bool = True
    # Cells that the rows do not hold, such as their sheet's name, by row number. All have the same keys.
    added_cells: Mapping[int, dict[str, str]] = field(default_factory=dict)

    def documents(self, columns: ColumnRules) -> Iterable[Record]:
        if not self.header:
            return []
        if not self.has_header and not columns.requested_positions:
            raise no_header_error(next(self.rows)[1], "--column text=2 --column l1=1")
        resolved = columns.resolve([*self.header, *next(iter(self.added_cells.values()), {})])
        rows = (row for row in self.rows if not _is_total_or_filler(row[1], self.header, resolved.fields["text"]))
        return replace(self, rows=rows).records(resolved.required, resolved.author_candidates)

    def records(self, required: Sequence[str], optional: Sequence[str] = ()) -> Iterator[Record]:
        """Yield each row's cells in the required and optional columns. A row may end before an optional column."""
        indices = {name: self.header.index(name) for name in [*required, *optional] if name in self.header}
        last_required = max(indices.get(name, 0) for name in required)
        first_row: Row | None = None
        for line_number, cells in self.rows:
            first_row = first_row or (line_number, cells)
            # Rows may have a trailing separator or omit an empty last cell, as long as they all do.
            is_ragged = len(cells) != len(first_row[1])
            if is_ragged and len(cells) == len(self.header):
                line_number, cells = first_row
            if is_ragged or any(map(str.strip, cells[len(self.header) :])) or len(cells) <= last_required:
                raise InputError(
                    f"line {line_number} has {plural(len(cells), 'cell')}, and the header has {len(self.header)}. Put "
                    "quotes around a cell that holds a separator or a line break, and remove any notes below the "
                    "table."
                )
            if [cell.strip() for cell in cells[: len(self.header)]] != self.header:  # skip repeated headers
                record = {name: cells[index] for name, index in indices.items() if index < len(cells)}
                yield line_number, record | self.added_cells.get(line_number, {})


def no_header_error(first_row: Sequence[str], example: str) -> InputError:
    """Return the error for a table that has no header row."""
    return InputError(
        f"there is no header row: the first row is {quote_list(first_row, 8)}. Add a header, or name the columns by "
        f"their numbers, as in {example}. If this is not a table, pass --format texts."
    )


def positional_names(cells: Sequence[str]) -> list[str]:
    """Return the column names "1", "2", ... for a row of this width."""
    return [str(position) for position in range(1, len(cells) + 1)]


def non_blank_rows(rows: Iterator[Row]) -> Iterator[Row]:
    """Return the rows that are not blank."""
    return (row for row in rows if any(cell.strip() for cell in row[1]))


def best_header(rows: Sequence[Row], columns: ColumnRules) -> tuple[int, int]:
    """Return (number of recognised column names, index) for the likeliest header row. Rows above it are titles."""
    scores = [0 if _is_data(cells, columns) else columns.count_known_names(cells) for _, cells in rows]
    return max(scores, default=0), scores.index(max(scores)) if scores else 0


def find_grid(rows: Iterator[Row], columns: ColumnRules) -> Grid:
    rows = non_blank_rows(rows)
    if not (top_rows := list(islice(rows, HEADER_SEARCH_ROWS))):
        return Grid([], rows)
    n_known_names, header_index = best_header(top_rows, columns)
    header = [cell.strip().lstrip("\ufeff") for cell in top_rows[header_index][1]]
    is_numbered = header in (list(map(str, range(start, start + len(header)))) for start in (0, 1))  # as by pandas
    if not n_known_names and not is_numbered and (columns.requested_positions or _is_data(header, columns)):
        return Grid(positional_names(header), chain(top_rows, rows), has_header=False)
    # Qualtrics puts the questions' wording, and then their ids, under the header.
    later_rows = top_rows[header_index + 1 :]
    skip_counts = [
        count for count, (_, cells) in enumerate(later_rows[:2], start=1) if cells[0].startswith('{"ImportId"')
    ]
    if later_rows and _repeats_header(later_rows[0][1], header):
        skip_counts.append(1)
    if not is_numbered:
        header = [
            str(position) if str(position) in columns.requested_positions else name
            for position, name in enumerate(header, start=1)
        ]
    return Grid(header, chain(later_rows[max(skip_counts, default=0) :], rows))


def _is_data(cells: Sequence[str], columns: ColumnRules) -> bool:
    """Tell whether a row is data rather than a header.

    A row that contains a long text is data even if one cell is a usual column name, such as "essay". Long cells that
    end in "?" or ":" do not count, because a form's header holds its questions.
    """
    has_text = any(len(cell.split()) >= _MIN_TEXT_WORDS and not cell.rstrip().endswith(("?", ":")) for cell in cells)
    has_requested_name = any(
        normalise_column_name(cell) in columns.requested_names for cell in cells if len(cell) < 1000
    )
    return (
        has_text
        and not has_requested_name
        and len({field_for_column(cell) for cell in cells if len(cell) < 200} - {None}) < 2
    )


def _is_total_or_filler(cells: Sequence[str], header: Sequence[str], text_column: str) -> bool:
    """Tell whether a row with no text only sums up the table, or only has marks such as dashes."""
    if text_column not in header or "".join(cells[header.index(text_column) :][:1]).strip():
        return False
    label, *others = (cell.strip() for cell in cells if cell.strip())
    return bool(others and _TOTAL_LABEL.fullmatch(label)) or not any(map(str.isalnum, "".join(cells)))


def _repeats_header(cells: Sequence[str], header: Sequence[str]) -> bool:
    return (
        sum(
            normalise_column_name(cell[:200]) == normalise_column_name(name)
            for cell, name in zip(cells, header, strict=False)
            if name
        )
        > 1
    )
