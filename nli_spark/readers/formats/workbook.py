"""Excel workbooks (.xlsx)."""

import io
import re
import warnings
import zipfile
from bisect import bisect
from collections.abc import Iterable, Iterator
from typing import Any

from nli_spark.errors import InputError, quote_list
from nli_spark.readers.files import ReadOptions, Record
from nli_spark.readers.formats.grid import Grid, Row, find_grid
from nli_spark.readers.formats.markup import validate_package

# Columns beyond this are not read, because a nearly empty sheet may declare 16,384 for every row.
_MAX_COLUMNS = 256


def parse(data: bytes, options: ReadOptions) -> Iterable[Record]:
    return read_sheet(data, options).documents(options.columns)


def read_sheet(data: bytes, options: ReadOptions) -> Grid:
    """Return the grid of the sheet that the user chose, or else of the sheet that most likely holds the texts."""
    try:
        data = validate_package(data, options)
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            sheets = {name: find_grid(iter(rows), options.columns) for name, rows in _read_sheets(data)}
    except InputError:
        raise
    except Exception:  # openpyxl raises whatever the damage leads to
        raise InputError("this is not a whole .xlsx workbook, or it has a password. Save it again.") from None
    if sheet_name := options.file.sheet:
        if sheet_name not in sheets:
            raise InputError(f"there is no sheet {sheet_name!r}, only {quote_list(sheets)}. Correct read.sheet.")
        return sheets[sheet_name]
    text_sheets = [name for name, sheet in sheets.items() if _has_texts(sheet, options)]
    if len(text_sheets) > 1:
        raise InputError(f"the sheets {quote_list(text_sheets)} each hold texts. Choose with --set read.sheet=NAME.")
    if text_sheets:
        return sheets[text_sheets[0]]
    return max(sheets.values(), key=lambda sheet: options.columns.count_known_names(sheet.header))


def _has_texts(sheet: Grid, options: ReadOptions) -> bool:
    try:
        return bool(options.columns.resolve(sheet.header))
    except InputError:
        return False


def _read_sheets(data: bytes) -> Iterator[tuple[str, list[Row]]]:
    from openpyxl import load_workbook

    with_formulas = load_workbook(io.BytesIO(data), read_only=True, data_only=False)
    with_values = load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    archive = zipfile.ZipFile(io.BytesIO(data))
    for sheet in with_formulas.worksheets:
        rows = dict(_read_rows(sheet))
        if any(cell.startswith("=") for cells in rows.values() for cell in cells):
            # A formula that was never computed is kept as the text that it is.
            for row_number, values in _read_rows(with_values[sheet.title]):
                rows[row_number] = [value or cell for value, cell in zip(values, rows[row_number], strict=True)]
        _fill_merged_cells(rows, archive.read(sheet._worksheet_path))
        yield sheet.title, list(rows.items())


def _fill_merged_cells(rows: dict[int, list[str]], sheet_xml: bytes) -> None:
    """Copy the value of each vertically merged cell from its first row into the others.

    The merged ranges are read from the sheet's XML, because openpyxl does not list them in read-only mode.
    """
    from openpyxl.utils import range_boundaries

    row_numbers = list(rows)
    for span in re.findall(rb'<(?:\w+:)?mergeCell [^>]*?ref="([A-Z]+\d+:[A-Z]+\d+)"', sheet_xml):
        column, first_row, _, last_row = range_boundaries(span.decode())
        if first_row in rows and column <= _MAX_COLUMNS:
            for row_number in row_numbers[bisect(row_numbers, first_row) : bisect(row_numbers, last_row)]:
                rows[row_number][column - 1] = rows[first_row][column - 1]


def _read_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs record the wrong size
    for row_number, cells in enumerate(sheet.iter_rows(max_col=_MAX_COLUMNS), start=1):
        if any(cell.value is not None for cell in cells):
            yield row_number, ["" if cell.value is None else _displayed_value(cell) for cell in cells]


def _displayed_value(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    value = cell.value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float) and float(value).is_integer():
        # Excel keeps the zeros of 007 in the cell's format.
        return str(int(value)).zfill(len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0)
    return unescape(value) if isinstance(value, str) else str(value)
