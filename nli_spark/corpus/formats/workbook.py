"""Excel workbooks (.xlsx)."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any

from nli_spark.corpus.files import ReadOptions, Record
from nli_spark.corpus.formats.grid import Grid, Row, find_grid
from nli_spark.corpus.formats.markup import check_nesting
from nli_spark.errors import InputError, listing

# A sheet may claim 16,384 columns for every row while it holds next to nothing.
WIDEST = 256


def parse(data: bytes, options: ReadOptions) -> Iterable[Record]:
    table = grid(data, options)
    return table.records(options.columns.resolve(table.header).needed) if table.header else []


def grid(data: bytes, options: ReadOptions) -> Grid:
    try:
        _check_limits(data, options)
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            sheets = {name: find_grid(iter(rows), options.columns) for name, rows in _sheets(data)}
    except InputError:
        raise
    except Exception:  # openpyxl raises whatever the damage leads to
        raise InputError("this is not a whole .xlsx workbook, or it has a password. Save it again.") from None
    if wanted := options.file.sheet:
        if wanted not in sheets:
            raise InputError(f"there is no sheet {wanted!r}, only {listing(sheets)}. Correct read.sheet.")
        return sheets[wanted]
    if len(usable := [name for name, sheet in sheets.items() if _has_texts(sheet, options)]) > 1:
        raise InputError(f"the sheets {listing(usable)} each hold texts. Choose with --set read.sheet=NAME.")
    return (
        sheets[usable[0]] if usable else max(sheets.values(), key=lambda one: options.columns.familiarity(one.header))
    )


def _has_texts(sheet: Grid, options: ReadOptions) -> bool:
    try:
        return bool(options.columns.resolve(sheet.header))
    except InputError:
        return False


def _check_limits(data: bytes, options: ReadOptions) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        # zipfile never unpacks more than a member declares.
        megabytes = sum(member.file_size for member in archive.infolist()) / 2**20
        if megabytes > options.limits.workbook_mb:
            raise InputError(
                f"the workbook unpacks to {megabytes:,.0f} MB, over the limit of {options.limits.workbook_mb:,g}. "
                "Save it as CSV, or raise limits.workbook_mb with --set."
            )
        for name in archive.namelist():
            if name.endswith(".xml"):
                with archive.open(name) as member:
                    check_nesting(member, options)


def _sheets(data: bytes) -> Iterator[tuple[str, list[Row]]]:
    from openpyxl import load_workbook

    typed, computed = (load_workbook(io.BytesIO(data), read_only=True, data_only=flag) for flag in (False, True))
    for sheet in typed.worksheets:
        rows = dict(_rows(sheet))
        if any(cell.startswith("=") for cells in rows.values() for cell in cells):
            # A formula that was never computed is kept as the text that it is.
            for number, values in _rows(computed[sheet.title]):
                rows[number] = [value or cell for value, cell in zip(values, rows[number], strict=True)]
        yield sheet.title, list(rows.items())


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs record the wrong size
    for number, cells in enumerate(sheet.iter_rows(max_col=WIDEST), start=1):
        if any(cell.value is not None for cell in cells):
            yield number, ["" if cell.value is None else _shown(cell) for cell in cells]


def _shown(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    value = cell.value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float) and float(value).is_integer():
        # Excel keeps the zeros of 007 in the cell's format.
        return str(int(value)).zfill(len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0)
    return unescape(value) if isinstance(value, str) else str(value)
