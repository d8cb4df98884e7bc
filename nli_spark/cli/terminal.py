"""Prints a job's outcome to standard output."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich import box
from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.table import Table as RichTable
from rich.text import Text

from nli_spark.errors import escape_controls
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
            console.print(Text(escape_controls(text), style), soft_wrap=True)

    say(title, "bold")
    say(outcome.summary)
    for table in outcome.tables:
        console.print()
        say(table.title, "bold")
        for indices in _column_groups(table, console.width):
            console.print(_rich_table(table, indices))
    console.print()
    for line in journal.lines():
        say(line)
    for warning in journal.warnings:
        say(f"Warning: {warning}", "yellow")
    if outcome.written:
        say(f"Output saved to {outcome.written}.", "green")
    say(outcome.next_step)


def _column_groups(table: Table, width: int) -> Iterator[list[int]]:
    """Yield groups of column indices, one for each table needed to fit `width` without truncating a number.

    Every group repeats the first column.
    """
    widths = [max(cell_len(cell) for cell in column) + _GAP for column in zip(table.header, *table.rows, strict=True)]
    for index in range(min(table.text_columns, len(widths))):  # text columns can wrap, so they need less width
        widths[index] = min(widths[index], width // (2 * table.text_columns))
    indices = [0]
    for index in range(1, len(widths)):
        needed = sum(widths[column_index] for column_index in indices) + widths[index] - _GAP
        if len(indices) > max(1, table.text_columns) and needed > width:
            yield indices
            indices = [0]
        indices.append(index)
    yield indices


def _rich_table(table: Table, indices: list[int]) -> RichTable:
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index in indices:
        if index < table.text_columns:
            justify: JustifyMethod = "right" if index in table.flush_right else "left"
            grid.add_column(Text(isolate_rtl(table.header[index])), justify=justify, overflow="fold")
        else:
            grid.add_column(Text(isolate_rtl(table.header[index])), justify="right", no_wrap=True)
    for row in table.rows:
        grid.add_row(*(Text(isolate_rtl(row[index])) for index in indices))
    return grid
