"""Excel workbooks (.xlsx)."""

import io
import re
import warnings
import zipfile
from bisect import bisect
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from nli_spark.errors import InputError, quote_list
from nli_spark.readers.columns import field_for_column, normalise_column_name
from nli_spark.readers.files import ReadOptions, Record
from nli_spark.readers.formats.grid import Grid, Row, find_grid
from nli_spark.readers.formats.markup import validate_package
from nli_spark.readers.languages import language_from_name, lookup_language
from nli_spark.readers.paths import splits_from_paths
from nli_spark.readers.schema import NOT_COMPUTED, REMARKS_COLUMN

# Columns beyond this are not read, because a nearly empty sheet may declare 16,384 for every row.
_MAX_COLUMNS = 256
_HIDDEN_ROW = re.compile(rb'<(?:\w+:)?row (?=[^>]*?\bhidden="(?:1|true)")[^>]*?\br="(\d+)"')
# Some programs save an essay that starts with "=" as a formula. Unlike one, it has words in a row or no reference.
_PROSE = re.compile(r"[^\W\d_] [^\W\d_]|\A=[^\W\d_]+\Z")
_QUOTED = re.compile(r""""[^"]*"|'[^']*'!|\[[^\]]*\]""")


class _Sheet(NamedTuple):
    name: str
    grid: Grid
    hidden_rows: set[int]
    is_visible: bool

    @property
    def column_names(self) -> set[str]:
        return {normalise_column_name(name) for name in self.grid.header if name}


def parse(data: bytes, options: ReadOptions) -> Iterable[Record]:
    return read_table(data, options).documents(options.columns)


def read_table(data: bytes, options: ReadOptions) -> Grid:
    """Return the sheet that the user chose, or else the likeliest one joined with all that have the same columns."""
    try:
        data = validate_package(data, options)
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            sheets = list(_read_sheets(data, options))
    except InputError:
        raise
    except Exception:  # openpyxl raises whatever the damage leads to
        raise InputError("this is not a whole .xlsx workbook, or it has a password. Save it again.") from None
    chosen_name = options.file.sheet
    candidates = [sheet for sheet in sheets if sheet.name == chosen_name or not chosen_name]
    if not candidates:
        names = quote_list(sheet.name for sheet in sheets)
        raise InputError(f"there is no sheet {chosen_name!r}, only {names}. Correct read.sheet.")
    text_sheets = [sheet for sheet in candidates if _has_texts(sheet.grid, options)]
    text_sheets = [sheet for sheet in text_sheets if sheet.is_visible] or text_sheets
    main = max(text_sheets or candidates, key=lambda sheet: options.columns.count_known_names(sheet.grid.header))
    alike = [sheet for sheet in sheets if sheet is main or _has_same_columns(sheet, main)]
    if any(sheet not in alike for sheet in text_sheets):
        raise InputError(
            f"the sheets {quote_list(sheet.name for sheet in text_sheets)} each hold texts, under different columns. "
            "Give them the same header row, or choose one with --set read.sheet=NAME."
        )
    return _join_sheets([main] if chosen_name else alike, [sheet.name for sheet in alike], options)


def _has_same_columns(sheet: _Sheet, main: _Sheet) -> bool:
    return sheet.is_visible and sheet.grid.has_header and sheet.column_names == main.column_names


def _join_sheets(sheets: list[_Sheet], sibling_names: list[str], options: ReadOptions) -> Grid:
    """Join sheets into one grid, in which each sheet's row numbers follow on from those of the one before.

    Where a workbook has several such sheets, a sheet's name is a column, and may give the L1 or the split.
    """
    first = sheets[0].grid
    fields = {*map(field_for_column, first.header), *options.file.columns}
    has_siblings = len(sibling_names) > 1
    # A sheet named Mar or All is no language, though those are codes.
    languages = [
        name for name in sibling_names if language_from_name(name) or (name.isupper() and lookup_language(name))
    ]
    names_l1 = has_siblings and "l1" not in fields and 2 * len(languages) > len(sibling_names)
    splits = dict(zip(sibling_names, splits_from_paths(sibling_names), strict=True))
    names_split = len(sheets) > 1 and "split" not in fields and any(splits.values())
    rows: list[Row] = []
    added_cells = {}
    for sheet in sheets:
        cells = {"sheet": sheet.name} if has_siblings and "sheet" not in sheet.column_names else {}
        cells |= {"l1": sheet.name if sheet.name in languages else ""} if names_l1 else {}
        cells |= {"split": splits[sheet.name] or ""} if names_split else {}
        remarks = ["sheets"] * (len(sheets) > 1) + ["sheet-l1"] * bool(cells.get("l1"))
        positions = {normalise_column_name(name): index for index, name in enumerate(sheet.grid.header)}
        order = [positions.get(normalise_column_name(name), index) for index, name in enumerate(first.header)]
        offset = rows[-1][0] if rows else 0
        for number, row in sheet.grid.rows:
            rows.append((offset + number, row if sheet.grid is first else [row[index] for index in order]))
            row_remarks = remarks + ["hidden-rows"] * (number in sheet.hidden_rows)
            added_cells[offset + number] = cells | {REMARKS_COLUMN: " ".join(row_remarks)}
    return Grid(first.header, iter(rows), first.has_header, added_cells)


def _has_texts(sheet: Grid, options: ReadOptions) -> bool:
    try:
        return bool(options.columns.text_only.resolve(sheet.header))
    except InputError:
        return False


def _read_sheets(data: bytes, options: ReadOptions) -> Iterator[_Sheet]:
    from openpyxl import load_workbook

    with_formulas = load_workbook(io.BytesIO(data), read_only=True, data_only=False)
    with_values = load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    archive = zipfile.ZipFile(io.BytesIO(data))
    # XlsxWriter stores 0 as the result of every formula, and asks the program that opens the file to compute them.
    is_zero_a_placeholder = "xl/workbook.xml" in archive.namelist() and bool(
        re.search(rb'fullCalcOnLoad="(?:1|true)"', archive.read("xl/workbook.xml"))
    )
    for sheet in with_formulas.worksheets:
        sheet_xml = archive.read(sheet._worksheet_path)
        has_formulas = re.search(rb"<(?:\w+:)?f[ >/]", sheet_xml)
        value_rows = _cell_rows(with_values[sheet.title]) if has_formulas else iter(())
        rows = {}
        for row_number, cells in enumerate(_cell_rows(sheet), start=1):
            pairs = zip(cells, next(value_rows, cells), strict=True)
            if any(cell.value is not None for cell in cells):
                rows[row_number] = [_cell_text(cell, result, is_zero_a_placeholder) for cell, result in pairs]
        _fill_merged_cells(rows, sheet_xml)
        grid = find_grid(iter(rows.items()), options.columns)
        yield _Sheet(sheet.title, grid, set(map(int, _HIDDEN_ROW.findall(sheet_xml))), sheet.sheet_state == "visible")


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


def _cell_rows(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # some programs record the wrong size
    return iter(sheet.iter_rows(max_col=_MAX_COLUMNS))


def _cell_text(cell: Any, result: Any, is_zero_a_placeholder: bool) -> str:
    """Return what a cell shows. `result` is the same cell, with any formula replaced by its stored result."""
    has_no_result = result.data_type == "n" and (result.value is None or (result.value == 0 and is_zero_a_placeholder))
    if cell.data_type != "f" or not has_no_result:
        return "" if result.value is None else _displayed_value(result)
    is_prose = isinstance(cell.value, str) and _PROSE.search(_QUOTED.sub("", cell.value))
    return _displayed_value(cell) if is_prose else NOT_COMPUTED


def _displayed_value(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    value = cell.value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float) and float(value).is_integer():
        # Excel keeps the zeros of 007 in the cell's format.
        return str(int(value)).zfill(len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0)
    return unescape(value) if isinstance(value, str) else str(value)
