"""CSV and TSV. The separator is the one under which a header appears."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Final

from nli_spark.corpus.files import ReadOptions, Record
from nli_spark.corpus.formats.grid import HEADER_WITHIN, Grid, Row, best_header, filled, find_grid
from nli_spark.errors import InputError

SEPARATORS = ",;\t|"


def parse(data: bytes, options: ReadOptions) -> Iterable[Record]:
    table = grid(data, options)
    return table.records(options.columns.resolve(table.header).needed) if table.header else []


def grid(data: bytes, options: ReadOptions) -> Grid:
    text = options.decode(data)

    def merit(separator: str) -> tuple[int, int, bool]:
        top: list[Row] = []
        with suppress(InputError):  # the right separator's errors come up again below
            for row in filled(rows(text[: 2**20], separator, options)):
                top.append(row)
                if len(top) == HEADER_WITHIN:
                    break
        names, place = best_header(top, options.columns)
        width = len(top[place][1]) if top else 0
        return names, width, all(len(cells) <= width for _, cells in top[place:])

    return find_grid(rows(text, max(SEPARATORS, key=merit), options), options.columns)


def rows(text: str, separator: str, options: ReadOptions) -> Iterator[Row]:
    """Each row, with the line on which it starts."""
    # Up to this size a cell is read, so that the refusal of a long text can give its id.
    csv.field_size_limit(max(csv.field_size_limit(), 16 * options.limits.text_chars))
    quoting: Final = csv.QUOTE_MINIMAL if options.file.quotes else csv.QUOTE_NONE
    lines = (line[0] for line in re.finditer(r".*\n|.+", text))
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if separator == "\t" and any(_is_whole_rows(cell, len(cells)) for cell in cells):
                raise csv.Error
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise options.far_too_long(line) from None
        raise InputError(
            f'a quoted cell in the row at line {line} does not end where its quotes do. Write a quote inside it as "", '
            "or pass --set read.quotes=false if quotes are plain text in this file."
        ) from None


def _is_whole_rows(cell: str, width: int) -> bool:
    """In a TSV that quotes nothing, a text that opens with a quote swallows rows up to one that ends with one."""
    return "\n" in cell and "\n\t" not in cell and 0 < cell.count("\t") == (width - 1) * cell.count("\n")
