"""The one kind of table that the terminal, HTML, CSV and LaTeX outputs render, and the formats of its cells."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Table:
    """A table of formatted cells. One that is also exported as CSV or a DataFrame carries its unformatted data."""

    title: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1  # the rest are numbers
    flush_right: tuple[int, ...] = ()  # right-aligned text columns, which run on into the next column
    note: str = ""  # what the table shows and how to read it, for pages
    data_header: Sequence[str] = ()
    data_rows: Sequence[Sequence[Any]] = ()

    def with_data(self, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> "Table":
        return replace(self, data_header=header, data_rows=rows)

    def with_records(self, records: Sequence[Mapping[str, Any]]) -> "Table":
        """Attach unformatted data that is given as one dict for each row."""
        return self.with_data(list(records[0]), [list(record.values()) for record in records])


def probability(value: float) -> str:
    return "< 0.001" if value < 0.001 else f"{value:.3f}"


def percent(fraction: float | None) -> str:
    return "–" if fraction is None else f"{100 * fraction:.1f}"


def format_rate(per_1000_words: float) -> str:
    return f"{per_1000_words:,.{1 if per_1000_words >= 10 else 2}f}"


def span(n_min: int, n_max: int) -> str:
    """Format a range of n-gram lengths."""
    return str(n_max) if n_min == n_max else f"[{n_min}, {n_max}]"


def percent_interval(interval: Iterable[float | None]) -> str:
    """Format an interval as percentages."""
    return " to ".join(map(percent, interval))
