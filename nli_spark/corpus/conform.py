"""Turns records with any columns into rows of the document schema."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from nli_spark.corpus.parts import ReadOptions, Record
from nli_spark.corpus.schema import FIELDS
from nli_spark.errors import InputError, listing


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Put the file's name on whatever goes wrong with it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except UnicodeError:
        raise InputError(f"{path}: the text is not UTF-8. Save the file as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror or error}).") from None


def needed_columns(names: list[str], options: ReadOptions) -> list[str]:
    for required in ["id", "text", *options.where]:
        if required not in names:
            raise InputError(f"there is no column {required!r}, only {listing(names, 12)}. Add or rename one.")
    return [name for name in names if name in FIELDS or name in options.where]


def conform(file: str, records: Iterable[Record], options: ReadOptions) -> Iterator[dict[str, Any]]:
    records = list(records)
    if records:
        needed_columns(list({name: None for _, cells in records for name in cells}), options)
    for row, cells in records:
        document: dict[str, Any] = {name: _cell(cells, name, row).strip() or None for name in FIELDS}
        failed = (name for name, values in options.where.items() if _cell(cells, name, row).strip() not in values)
        excluded = next((f"--where {name}" for name in failed), None)
        yield document | {"file": file, "row": row, "text": _cell(cells, "text", row), "excluded": excluded}


def _cell(cells: dict[str, Any], column: str, row: int) -> str:
    value = cells.get(column)
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, str):
        # JSON can spell half of a surrogate pair, which no UTF-8 holds.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, list | dict):
        raise InputError(f"column {column!r} of row {row} holds several values. Make it one plain value.")
    if isinstance(value, float):  # a column of integers with a gap comes out of pandas as floats
        return "" if math.isnan(value) else str(int(value) if value.is_integer() else value)
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
