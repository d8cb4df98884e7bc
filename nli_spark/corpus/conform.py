"""Turns records with any columns into rows of the document schema."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from nli_spark.corpus.columns import plain
from nli_spark.corpus.files import CorpusFile, ReadOptions, Record
from nli_spark.corpus.schema import SPLITS, TOO_LONG
from nli_spark.errors import InputError

Document = dict[str, Any]

_LFS_POINTER = b"version https://git-lfs"


def read_part(part: CorpusFile, data: bytes, options: ReadOptions) -> Iterator[Document]:
    if data.startswith(_LFS_POINTER):
        raise InputError("this is a Git LFS pointer, not the data. Run `git lfs pull` in its repository.")
    return conform_part(part, part.parse(data, options.for_part(part)), options)


def conform_part(part: CorpusFile, records: Iterable[Record], options: ReadOptions) -> Iterator[Document]:
    return conform(part.name, ((row, _merged(cells, part)) for row, cells in records), options)


def _merged(cells: dict[str, Any], part: CorpusFile) -> dict[str, Any]:
    """What a file's name or index says wins, unless it is blank, or is an id for one of the file's several texts."""
    own = {plain(name): name for name in cells}
    merged = dict(cells)
    for name, value in part.cells.items():
        if plain(name) not in own:
            merged[name] = value
        elif value is not None and name != "id":
            merged[own[plain(name)]] = value
    return merged


def conform(file: str, records: Iterable[Record], options: ReadOptions) -> Iterator[Document]:
    records = _with_one_spelling([(row, cells) for row, cells in records if cells])
    if not records:
        return
    columns = options.columns.resolve(list({name: None for _, cells in records for name in cells}))
    tests = [
        (column, f"--where {name}", {_tidy(value).casefold() for value in values})
        for column, (name, values) in zip(columns.where, options.where, strict=True)
    ]
    on_row: Counter[int] = Counter()  # one line of JSON can hold several objects
    for row, cells in records:
        on_row[row] += 1
        values = {column: _as_text(cells.get(column), column, row) for column in columns.needed}
        document: Document = {
            field: _tidy(values[column]) or None
            for field, column in columns.fields.items()
            if field not in ("text", "conllu")
        }
        if split := document.get("split"):
            document["split"] = SPLITS.get(split.lower(), split)
        text = values[columns.fields["text"]].replace("\r\n", "\n").replace("\r", "\n").strip()
        failed = (reason for column, reason, allowed in tests if _tidy(values[column]).casefold() not in allowed)
        excluded = next(failed, TOO_LONG if len(text) > options.limits.text_chars else None)
        if "conllu" in columns.fields and not excluded:
            document["conllu"] = values[columns.fields["conllu"]]
        # A DataFrame's rows have no place.
        key = f"{row}.{on_row[row]}:{file}" if row else document.get("id")
        yield document | {"file": file, "row": row, "key": key, "text": "" if excluded else text, "excluded": excluded}


def _with_one_spelling(records: list[Record]) -> list[Record]:
    """JSON objects of one file may spell a key differently. One that has both spellings has two columns."""
    names = list({name: None for _, cells in records for name in cells})
    first = {plain(name): name for name in reversed(names)}
    if len(first) == len(names):
        return records
    return [
        (row, {name if first[plain(name)] in cells else first[plain(name)]: value for name, value in cells.items()})
        for row, cells in records
    ]


def _tidy(value: str) -> str:
    return " ".join(unicodedata.normalize("NFC", value).replace("\u200b", "").replace("\ufeff", "").split())


def _as_text(value: Any, column: str, row: int) -> str:
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, str):
        # JSON can spell half of a surrogate pair, which no UTF-8 holds.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, list | dict):
        place = f" of row {row}" if row else ""
        raise InputError(f"column {column!r}{place} holds several values. Make it one plain value.")
    if isinstance(value, float):  # a column of integers with a gap comes out of pandas as floats
        return "" if math.isnan(value) else str(int(value) if value.is_integer() else value)
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
