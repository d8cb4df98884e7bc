"""Serializes tables as CSV, JSON Lines, Parquet and LaTeX."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from nli_spark.errors import escape_controls
from nli_spark.report.table import Table
from nli_spark.storage.locations import Contents

# A spreadsheet runs a cell that starts like this as a formula. A signed number is harmless.
_FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?\Z)(\s*[=+\-@]|[\t\r])")
_ROWS_PER_BATCH = 10_000
_LATEX_ESCAPES = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "–": "--"}
    | {'"': r"\texttt{\char34}", "␣": r"\textvisiblespace{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    # After the \\ that ends a row, these two would be read as its arguments.
    | {"[": "{[}", "*": "{*}"}
)
_MAX_FULL_SIZE_COLUMNS = 5


def grid_as_csv(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> bytes:
    return _as_csv(map(_escape_formula, row) for row in chain([header], rows))


def _as_csv(rows: Iterable[Iterable[Any]]) -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer).writerows(rows)
    return buffer.getvalue().encode()


def csv_bytes(rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> bytes:
    return grid_as_csv(columns, ([row[column] for column in columns] for row in rows))


def rows_as_csv(rows: Sequence[Mapping[str, Any]]) -> bytes:
    return csv_bytes(rows, list(rows[0]))


def _escape_formula(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe that was added to a CSV cell to keep a spreadsheet from running it as a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def _batches(table: pa.Table) -> Iterator[dict[str, list[Any]]]:
    """Yield the table in batches of rows, each as a dict of columns."""
    for batch in table.to_batches(_ROWS_PER_BATCH):
        yield {name: _cells(batch[name]) for name in batch.column_names}


def _cells(column: pa.Array) -> list[Any]:
    decoded = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    if decoded.null_count or pa.types.is_nested(decoded.type):
        return decoded.to_pylist()
    return decoded.to_numpy(zero_copy_only=False).tolist()  # faster than to_pylist


def write_csv(tables: Iterable[pa.Table], file: IO[bytes]) -> None:
    """Write tables with the same columns as one CSV file."""
    for index, table in enumerate(tables):
        file.write(b"" if index else grid_as_csv(table.column_names, []))
        numeric = {field.name for field in table.schema if pa.types.is_primitive(field.type)}
        for batch in _batches(table):
            columns = (cells if name in numeric else map(_escape_formula, cells) for name, cells in batch.items())
            file.write(_as_csv(zip(*columns, strict=True)))


def _write_json_lines(table: pa.Table, file: IO[bytes]) -> None:
    for batch in _batches(table):
        rows = (dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True))
        file.write("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode())


WRITERS = {
    ".csv": lambda table, file: write_csv([table], file),
    ".jsonl": _write_json_lines,
    ".parquet": pq.write_table,
}


def table_writer(table: pa.Table, suffix: str = ".csv") -> Contents:
    """Return a function that writes the table to a file, in the format that `suffix` names."""
    return partial(WRITERS[suffix], table)


def _escape_latex(text: str) -> str:
    return escape_controls(text).translate(_LATEX_ESCAPES)


def latex_bytes(table: Table, title: str) -> bytes:
    def row(cells: list[str]) -> str:
        return " & ".join(_escape_latex(cell) for cell in cells) + r" \\"

    columns = "l" * table.text_columns + "r" * (len(table.header) - table.text_columns)
    caption = f"{title}: {table.title}" if title else table.title
    lines = [
        r"\begin{table}",
        r"\centering",
        *([r"\footnotesize", r"\setlength{\tabcolsep}{3pt}"] if len(table.header) > _MAX_FULL_SIZE_COLUMNS else []),
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        row(table.header),
        r"\midrule",
        *map(row, table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        rf"\caption{{{_escape_latex(caption)}}}",
        r"\end{table}",
    ]
    return "".join(f"{line}\n" for line in lines).encode()
