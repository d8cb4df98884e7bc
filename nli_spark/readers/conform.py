"""Turns records with any columns into rows of the document schema."""

import json
import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from nli_spark.errors import InputError
from nli_spark.readers.cleaning import cleaned
from nli_spark.readers.columns import CORRECTIONS, field_named, plain, with_dotted_names
from nli_spark.readers.corrected import edits_of
from nli_spark.readers.files import CorpusFile, ReadOptions, Record
from nli_spark.readers.languages import language_of
from nli_spark.readers.numbers import AMBIGUOUS_NUMBER, as_number, comparison_key
from nli_spark.readers.other_formats import require_text
from nli_spark.readers.schema import REMARKS, SPLITS, TOO_LONG, UNCORRECTED
from nli_spark.text.edits import EDITS, as_cell

BOUNDS = (">=", "<=")
Document = dict[str, Any]
_LFS_POINTER = b"version https://git-lfs"
_SELDOM_FAULTLESS = 500  # characters
_LONGEST_ID = 200


@dataclass(frozen=True)
class Condition:
    """A cell must equal one of the values, if there are any, and be a number within all the bounds."""

    name: str
    values: frozenset[str]
    bounds: dict[str, float]  # by what the user wrote, such as ">=30"

    @staticmethod
    def of(name: str, given: Sequence[str]) -> "Condition":
        numbers = {value: _to_compare(value[2:], name) for value in given if value.startswith(BOUNDS)}
        bounds = {value: number for value, number in numbers.items() if number is not None}
        return Condition(name, frozenset(comparison_key(value) for value in given if value not in bounds), bounds)

    def holds(self, cell: str) -> bool:
        is_listed = comparison_key(cell) in self.values
        if not self.bounds:
            return is_listed
        number = _to_compare(cell, self.name)
        if number is None:
            return is_listed or cell in self.bounds  # a column of age groups may have the value ">=50"
        are_met = (number >= bound if sign[0] == ">" else number <= bound for sign, bound in self.bounds.items())
        return all(are_met) and (is_listed or not self.values)


def _to_compare(cell: str, column: str) -> float | None:
    if AMBIGUOUS_NUMBER.fullmatch(cell.strip()):
        raise InputError(
            f"--where {column} cannot compare {cell!r}, whose comma may be decimal or may mark thousands. Write such "
            "numbers with a decimal point and no other mark."
        )
    return as_number(cell)


def read_part(part: CorpusFile, data: bytes, options: ReadOptions) -> Iterator[Document]:
    if data.startswith(_LFS_POINTER):
        raise InputError("this is a Git LFS pointer, not the data. Run `git lfs pull` in its repository.")
    require_text(part.name, data)
    return conform_part(part, part.parse(data, options.for_part(part)), options)


def conform_part(part: CorpusFile, records: Iterable[Record], options: ReadOptions) -> Iterator[Document]:
    filled = [(row, cells) for row, cells in records if cells]
    numbers = range(1, len(filled) + 1) if len(filled) > 1 else [0] * len(filled)
    merged = ((row, _merged(cells, part, number)) for (row, cells), number in zip(filled, numbers, strict=True))
    return conform(part.name, merged, options)


def _merged(cells: dict[str, Any], part: CorpusFile, number: int) -> dict[str, Any]:
    """What an index or a pattern says wins, unless it is blank or an id. A guess only fills a gap.

    `number` tells the file's texts apart, if it has several.
    """
    if not (part.cells or part.guesses):
        return cells
    spellings = {plain(name): name for name in cells}
    merged = dict(cells)
    for name, value in part.cells.items():
        if plain(name) not in spellings:
            merged[name] = value
        elif value is not None and name != "id":
            merged[spellings[plain(name)]] = value
    for field, guess in part.guesses.items():
        columns = [name for name in merged if (plain(name) if field == "id" else field_named(name)) == field]
        given = next(filter(None, map(merged.get, columns)), None)
        if not given:
            merged[next(iter(columns), field)] = guess
        elif field == "l1" and language_of(guess or "") not in (None, language_of(str(given))):
            merged[REMARKS] = f"{merged.get(REMARKS, '')} other-l1"
    if number and "id" not in spellings and merged.get("id"):
        merged["id"] = f"{merged['id']}:{number}"
    return merged


def conform(file: str, records: Iterable[Record], options: ReadOptions) -> Iterator[Document]:
    records = _with_one_spelling([(row, with_dotted_names(cells, options.columns)) for row, cells in records if cells])
    if not records:
        return
    columns = options.columns.resolve(list({name: None for _, cells in records for name in cells}))
    tests = [
        (column, Condition.of(name, list(map(_tidy, values))))
        for column, (name, values) in zip(columns.where, options.where, strict=True)
    ]
    plain_columns = dict.fromkeys([*columns.fields.values(), *columns.where])
    read_from = json.dumps(columns.fields)
    on_row: Counter[int] = Counter()  # one line of JSON can hold several objects
    for row, cells in records:
        on_row[row] += 1
        remarks = [cells.get(REMARKS) or ""]
        if isinstance(given := cells.get(columns.fields["text"]), list) and (len(given) > 1 or _is_nested(given)):
            cells = cells | {columns.fields["text"]: _joined(given, columns.fields["text"], row)}
            remarks.append("tokens")
        values = {column: _as_text(cells.get(column), column, row) for column in plain_columns}
        document: Document = {
            field: _tidy(values[column]) or None
            for field, column in columns.fields.items()
            if field not in ("text", "conllu")
        }
        if split := document.get("split"):
            document["split"] = SPLITS.get(split.lower(), split)
        text = values[columns.fields["text"]].replace("\r\n", "\n").replace("\r", "\n").strip()
        if columns.of_sentences:
            essay, sentence = (as_category(cells.get(column)) for column in columns.of_sentences)
            if columns.fields.get("id") == columns.of_sentences[0]:
                document["id"] = f"{essay}:{sentence}"
            if columns.fields.get("author") != columns.of_sentences[0]:
                remarks.append("sentences")
        if others := {name: cell for name in columns.others if (cell := _as_id(cells.get(name)))}:
            document["others"] = json.dumps(others)
        if "conllu" not in columns.fields and len(text) <= options.limits.text_chars:  # a parse is of the text as it is
            text, done = cleaned(text, options.file)
            remarks += done
        failed = (f"--where {test.name}" for column, test in tests if not test.holds(_tidy(values[column])))
        excluded = next(failed, TOO_LONG if len(text) > options.limits.text_chars else None)
        if "conllu" in columns.fields and not excluded:
            document["conllu"] = values[columns.fields["conllu"]]
        extras = {} if excluded else {name: cells.get(column) for name, column in columns.extras.items()}
        if text and not excluded and (options.wants_corrections or EDITS in extras):
            corrections = {name: _as_text(extras.get(name), name, row) for name in (EDITS, "corrected")}
            edits = edits_of(corrections, values[columns.fields["text"]], text, options)
            extras[EDITS] = None if edits is None else as_cell(edits, text)
            if edits is None and CORRECTIONS in options.kept:
                excluded = UNCORRECTED
            elif edits == [] and corrections["corrected"] and len(text) > _SELDOM_FAULTLESS:
                remarks.append("unedited")
        if extras and not excluded:
            document["extras"] = json.dumps(extras, default=str)
        document |= {"remarks": " ".join(remarks).strip() or None, "columns": read_from}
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


def _is_nested(items: list[Any]) -> bool:
    return any(isinstance(item, list | dict) for item in items)


def _joined(items: list[Any], column: str, row: int) -> str:
    """Tokens, sentences, or a list of tokens for each sentence. In a pair of a token and its tag, both would count."""
    are_pairs = all(isinstance(item, list) and len(item) == 2 for item in items)
    if are_pairs or any(isinstance(item, dict) for item in items):
        raise InputError(
            f"column {column!r} holds a list of objects or pairs. Join each essay's words into one string."
        )
    parts = (
        _joined(item, column, row) if isinstance(item, list) and item else _as_text(item, column, row) for item in items
    )
    return ("\n" if _is_nested(items) else " ").join(parts)


def as_category(value: Any) -> str:
    """The same for a cell however its file stores it."""
    return _tidy(_as_text(value, "", 0))


def _as_id(value: Any) -> str:
    is_simple = isinstance(value, int | float) or (isinstance(value, str) and len(value) <= _LONGEST_ID)
    return as_category(value) if is_simple else ""


def _tidy(value: str) -> str:
    return " ".join(unicodedata.normalize("NFC", value).replace("\u200b", "").replace("\ufeff", "").split())


def _as_text(value: Any, column: str, row: int) -> str:
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, str):
        # JSON can spell half of a surrogate pair, which no UTF-8 holds.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, list) and len(value) < 2:
        return _as_text(value[0], column, row) if value else ""
    if isinstance(value, list | dict):
        place = f" of row {row}" if row else ""
        remedy = "Make it one plain value"
        if isinstance(value, dict) and value:
            inner = max(value, key=lambda name: len(str(value[name])))  # the longest is the likeliest to be a text
            remedy += f", or name one with dots, as in --column {field_named(column) or 'FIELD'}={column}.{inner}"
        raise InputError(f"column {column!r}{place} holds several values. {remedy}.")
    if isinstance(value, float):  # a column of integers with a gap comes out of pandas as floats
        return "" if math.isnan(value) else str(int(value) if value.is_integer() else value)
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
