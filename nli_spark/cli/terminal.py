"""Prints a job's outcome to standard output."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich import box
from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.table import Table as RichTable
from rich.text import Text

from nli_spark.errors import printable
from nli_spark.text.direction import isolate_rtl

if TYPE_CHECKING:
    from nli_spark.commands.job import Outcome
    from nli_spark.feedback.journal import Journal
    from nli_spark.report.table import Table

_GAP = 3  # between columns


def show(title: str, outcome: Outcome, journal: Journal) -> None:
    console = Console()

    def say(text: str, style: str = "") -> None:
        if text:
            console.print(Text(printable(text), style), soft_wrap=True)

    say(title, "bold")
    say(outcome.summary)
    for table in outcome.tables:
        console.print()
        say(table.title, "bold")
        for places in _column_groups(table, console.width):
            console.print(_rich_table(table, places))
    console.print()
    for line in journal.lines():
        say(line)
    for warning in journal.warnings:
        say(f"Warning: {warning}", "yellow")
    if outcome.written:
        say(f"Wrote {outcome.written}.", "green")
    say(outcome.next_step)


def _column_groups(table: Table, width: int) -> Iterator[list[int]]:
    """Yield groups of column indices, one for each table needed to fit `width` without truncating a number.

    Every group repeats the first column.
    """
    widths = [max(cell_len(cell) for cell in column) + _GAP for column in zip(table.header, *table.rows, strict=True)]
    for place in range(min(table.text_columns, len(widths))):  # text columns can wrap, so they need less width
        widths[place] = min(widths[place], width // (2 * table.text_columns))
    places = [0]
    for place in range(1, len(widths)):
        needed = sum(widths[shown] for shown in places) + widths[place] - _GAP
        if len(places) > max(1, table.text_columns) and needed > width:
            yield places
            places = [0]
        places.append(place)
    yield places


def _rich_table(table: Table, places: list[int]) -> RichTable:
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for place in places:
        if place < table.text_columns:
            side: JustifyMethod = "right" if place in table.flush_right else "left"
            grid.add_column(Text(isolate_rtl(table.header[place])), justify=side, overflow="fold")
        else:
            grid.add_column(Text(isolate_rtl(table.header[place])), justify="right", no_wrap=True)
    for row in table.rows:
        grid.add_row(*(Text(isolate_rtl(row[place])) for place in places))
    return grid
