"""CSV and TSV. The separator is detected by trying each one and looking for a header row."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Final

from nli_spark.errors import InputError
from nli_spark.readers.files import ReadOptions, Record
from nli_spark.readers.formats.grid import HEADER_SEARCH_ROWS, Grid, Row, best_header, find_grid, non_blank_rows

SEPARATORS = ",;\t|"
_SPACE_SEPARATED_HEADER = re.compile(r'"[^"\n]*"(?: "[^"\n]*")+\n')  # R's default
_ROW_NAMES = re.compile(r'".*"\n"|[^\t\n]+\t.*\n\d+\t')


def parse(data: bytes, options: ReadOptions) -> Iterable[Record]:
    return read_with_quote_fallback(data, options, lambda table: table.documents(options.columns))


def read_with_quote_fallback(
    data: bytes, options: ReadOptions, read: Callable[[Grid], Iterable[Record]]
) -> Iterable[Record]:
    """Parse a delimited file and apply `read` to its grid, accepting either way of escaping quotes.

    Spark and R escape a quote inside a cell as \\". That is tried if the standard "" does not give a valid table.
    """
    text = options.decode(data)
    if not options.file.quotes or '\\"' not in text:
        return read(_parse_grid(text, options))
    try:
        return list(read(_parse_grid(text, options)))
    except InputError:
        return read(_parse_grid(re.sub(r'\\(["\\])', lambda match: '""' if match[1] == '"' else "\\", text), options))


def _parse_grid(text: str, options: ReadOptions) -> Grid:
    def score(separator: str) -> tuple[int, bool, int, bool]:
        top_rows: list[Row] = []
        with suppress(InputError):  # the right separator's errors come up again below
            top_rows.extend(islice(non_blank_rows(parse_rows(text[: 2**20], separator, options)), HEADER_SEARCH_ROWS))
        n_known_names, header_index = best_header(top_rows, options.columns)
        width = len(top_rows[header_index][1]) if top_rows else 0
        widths = {len(cells) for _, cells in top_rows[header_index:]}
        # If there is no header, prefer the separator that gives every row the same number of cells.
        return (
            n_known_names,
            not n_known_names and widths == {width} and width > 1,
            width,
            max(widths, default=0) <= width,
        )

    separator = " " if _SPACE_SEPARATED_HEADER.match(text) else max(SEPARATORS, key=score)
    table = find_grid(parse_rows(text, separator, options), options.columns)
    if not _ROW_NAMES.match(text):
        return table
    return _without_row_names(table, text.rstrip("\n").endswith(separator) and all(table.header[-1:]))


def _without_row_names(table: Grid, rows_end_in_separator: bool) -> Grid:
    """Drop the row names that R's write.table puts at the start of each row, with no cell in the header."""
    data_rows = list(table.rows)
    is_wider = all(len(cells) == len(table.header) + 1 for _, cells in data_rows)
    has_row_names = is_wider and (not rows_end_in_separator or any(cells[-1] for _, cells in data_rows))
    return replace(
        table,
        rows=non_blank_rows((line_number, cells[1:] if has_row_names else cells) for line_number, cells in data_rows),
    )


def parse_rows(text: str, separator: str, options: ReadOptions) -> Iterator[Row]:
    """Yield each row with the number of the line on which it starts."""
    # Cells well over the text limit are still read, so that the message about a long text can give its id.
    csv.field_size_limit(max(csv.field_size_limit(), 16 * options.limits.text_chars))
    quoting: Final = csv.QUOTE_MINIMAL if options.file.quotes else csv.QUOTE_NONE
    lines = (line[0] for line in re.finditer(r".*\n|.+", text))
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if separator == "\t" and any(_contains_whole_rows(cell, len(cells)) for cell in cells):
                raise csv.Error
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise options.line_too_long_error(line) from None
        raise InputError(
            f'a quoted cell in the row at line {line} does not end where its quotes do. Write a quote inside it as "", '
            "or pass --set read.quotes=false if quotes are plain text in this file."
        ) from None


def _contains_whole_rows(cell: str, width: int) -> bool:
    """Tell whether a cell seems to contain whole rows of a TSV file.

    In a TSV that does not use quoting, a text that starts with a quote absorbs the following rows, up to one that ends
    with a quote.
    """
    return "\n" in cell and "\n\t" not in cell and 0 < cell.count("\t") == (width - 1) * cell.count("\n")
