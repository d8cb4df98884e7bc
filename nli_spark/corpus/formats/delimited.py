"""CSV and TSV. The separator is the one under which a header appears."""

import csv
import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Final

from nli_spark.corpus.formats.grid import HEADER_WITHIN, Grid, Row, best_header, filled, find_grid
from nli_spark.corpus.parts import ReadOptions, Record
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
            for row in filled(rows(text[: 2**20], separator, options.file.quotes)):
                top.append(row)
                if len(top) == HEADER_WITHIN:
                    break
        names, place = best_header(top, options.columns)
        width = len(top[place][1]) if top else 0
        return names, width, all(len(cells) <= width for _, cells in top[place:])

    return find_grid(rows(text, max(SEPARATORS, key=merit), options.file.quotes), options.columns)


def rows(text: str, separator: str, quotes: bool = True) -> Iterator[Row]:
    """Each row, with the line on which it starts."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # limits.text_chars gives the better message
    quoting: Final = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f'a quoted cell in the row at line {line} does not end where its quotes do. Write a quote inside it as "", '
            "or pass --set read.quotes=false if quotes are plain text in this file."
        ) from None
