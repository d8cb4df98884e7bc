"""Turns records with any columns into rows of the document schema."""

import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

from nli_spark.errors import InputError
from nli_spark.readers.cleaning import clean_text
from nli_spark.readers.columns import (
    CORRECTIONS,
    EVERY_COLUMN,
    field_for_column,
    is_person_id_column,
    normalise_column_name,
    with_dotted_names,
)
from nli_spark.readers.corrected import NULL_STRINGS, corrected_version, extract_edits
from nli_spark.readers.files import CorpusFile, ReadOptions, Record
from nli_spark.readers.languages import lookup_language
from nli_spark.readers.numbers import AMBIGUOUS_NUMBER, as_number, comparison_key
from nli_spark.readers.other_formats import require_text
from nli_spark.readers.schema import NOT_COMPUTED, REMARKS_COLUMN, SPLIT_ALIASES, TOO_LONG, UNCORRECTED
from nli_spark.text.edits import EDITS_COLUMN, serialize_edits

_BOUND_OPERATORS = (">=", "<=")
Document = dict[str, Any]
_LFS_POINTER = b"version https://git-lfs"
_SUSPECT_UNEDITED_ABOVE_CHARS = 500
_MAX_ID_CHARS = 200
# As Excel writes them in English, German, French, Spanish, Italian and Portuguese, and as LibreOffice does.
_SPREADSHEET_ERROR = re.compile(
    r"#[¡¿]?(?:NAME|NOME?|NOMBRE|VALUE|WERT|VALEUR|VALORE?|REF|BEZUG|RIF|DIV/0|N[UÚ]M|ZAHL|NULL?|SPILL|CALC|ERROR)[!?]"
    r"|#N/[AD]|#NV|Err:5\d\d"
)


@dataclass(frozen=True)
class Condition:
    """A --where filter: a cell must equal one of the values, if there are any, and be a number within the bounds."""

    name: str
    values: frozenset[str]
    bounds: dict[str, float]  # keyed by what the user wrote, such as ">=30"

    @staticmethod
    def from_values(name: str, values: Sequence[str]) -> "Condition":
        numbers = {
            value: _parse_unambiguous_number(value[2:], name) for value in values if value.startswith(_BOUND_OPERATORS)
        }
        bounds = {value: number for value, number in numbers.items() if number is not None}
        return Condition(name, frozenset(comparison_key(value) for value in values if value not in bounds), bounds)

    def matches(self, cell: str) -> bool:
        is_listed = comparison_key(cell) in self.values
        if not self.bounds:
            return is_listed
        number = _parse_unambiguous_number(cell, self.name)
        if number is None:
            return is_listed or cell in self.bounds  # a column of age groups may have the value ">=50"
        within_bounds = (
            number >= bound if expression[0] == ">" else number <= bound for expression, bound in self.bounds.items()
        )
        return all(within_bounds) and (is_listed or not self.values)


def _parse_unambiguous_number(cell: str, column: str) -> float | None:
    if AMBIGUOUS_NUMBER.fullmatch(cell.strip()):
        raise InputError(
            f"--where {column} cannot compare {cell!r}, whose comma may be decimal or may mark thousands. Write such "
            "numbers with a decimal point and no other mark."
        )
    return as_number(cell)


def read_corpus_file(file: CorpusFile, data: bytes, options: ReadOptions) -> Iterator[Document]:
    """Parse the bytes of one corpus file into documents."""
    if data.startswith(_LFS_POINTER):
        raise InputError("this is a Git LFS pointer, not the data. Run `git lfs pull` in its repository.")
    require_text(file.name, data)
    return conform_file(file, file.parse(data, options.for_file(file)), options)


def conform_file(file: CorpusFile, records: Iterable[Record], options: ReadOptions) -> Iterator[Document]:
    """Convert one file's records to documents, adding the metadata from its path or from a metadata table."""
    non_empty = [(row, cells) for row, cells in records if cells]
    ordinals = range(1, len(non_empty) + 1) if len(non_empty) > 1 else [0] * len(non_empty)
    merged = (
        (row, _with_file_metadata(cells, file, ordinal))
        for (row, cells), ordinal in zip(non_empty, ordinals, strict=True)
    )
    return conform(file.name, merged, options)


def _with_file_metadata(cells: dict[str, Any], file: CorpusFile, ordinal: int) -> dict[str, Any]:
    """Merge a record's cells with the metadata known about its file.

    A value from a metadata table or path pattern overrides the record's own, unless it is blank or an id. A guessed
    value only fills a missing one. `ordinal` distinguishes the texts of a file that has several, and is 0 otherwise.
    """
    if not (file.cells or file.guesses):
        return cells
    spellings = {normalise_column_name(name): name for name in cells}
    merged = dict(cells)
    for name, value in file.cells.items():
        if normalise_column_name(name) not in spellings:
            merged[name] = value
        elif value is not None and name != "id":
            merged[spellings[normalise_column_name(name)]] = value
    for field, guess in file.guesses.items():
        columns = [
            name
            for name in merged
            if (normalise_column_name(name) if field == "id" else field_for_column(name)) == field
        ]
        own_value = next(filter(None, map(merged.get, columns)), None)
        if not own_value:
            merged[next(iter(columns), field)] = guess
        elif field == "l1" and lookup_language(guess or "") not in (None, lookup_language(str(own_value))):
            merged[REMARKS_COLUMN] = f"{merged.get(REMARKS_COLUMN, '')} other-l1"
    if ordinal and "id" not in spellings and merged.get("id"):
        merged["id"] = f"{merged['id']}:{ordinal}"
    return merged


def conform(file: str, records: Iterable[Record], options: ReadOptions) -> Iterator[Document]:
    """Convert records to rows of the document schema, cleaning each text and flagging the rows to exclude."""
    records = _unify_column_names([(row, with_dotted_names(cells, options.columns)) for row, cells in records if cells])
    if not records:
        return
    columns = options.columns.resolve(list({name: None for _, cells in records for name in cells}))
    conditions = [
        (column, Condition.from_values(name, list(map(_normalise_cell, values))))
        for column, (name, values) in zip(columns.where, options.where, strict=True)
    ]
    scalar_columns = dict.fromkeys([*columns.fields.values(), *columns.where])
    columns_json = json.dumps(columns.fields)
    checked_columns = [*scalar_columns, *filter(is_person_id_column, columns.author_candidates)]
    checked_columns += [] if EVERY_COLUMN in options.extra_columns else columns.extras.values()
    records_per_row: Counter[int] = Counter()  # one line of JSON can hold several objects
    for row, cells in records:
        records_per_row[row] += 1
        remarks = [cells.get(REMARKS_COLUMN) or ""]
        if isinstance(text_cell := cells.get(columns.fields["text"]), list) and (
            len(text_cell) > 1 or _is_nested(text_cell)
        ):
            cells = cells | {columns.fields["text"]: _join_tokens(text_cell, columns.fields["text"], row)}
            remarks.append("tokens")
        values = {column: _as_text(cells.get(column), column, row) for column in scalar_columns}
        if columns.applies_edits:
            edits_cell = _as_text(cells.get(EDITS_COLUMN), EDITS_COLUMN, row)
            values[columns.fields["text"]] = corrected_version(values[columns.fields["text"]], edits_cell)
        elif options.columns.wants_corrected_text and values[columns.fields["text"]].strip() in NULL_STRINGS:
            values[columns.fields["text"]] = ""
        document: Document = {
            field: _normalise_cell(values[column]) or None
            for field, column in columns.fields.items()
            if field not in ("text", "conllu")
        }
        if split := document.get("split"):
            document["split"] = SPLIT_ALIASES.get(split.lower(), split)
        text = values[columns.fields["text"]].replace("\r\n", "\n").replace("\r", "\n").strip()
        if file and text:
            place = f"the sheet {cells['sheet']!r}" if "sheets" in remarks[0] and "sheet" in cells else f"row {row}"
            _require_computed(place, {name: cells.get(name) for name in checked_columns}, columns.fields["text"])
        if columns.sentence_keys:
            essay_id, sentence_id = (as_category(cells.get(column)) for column in columns.sentence_keys)
            if columns.fields.get("id") == columns.sentence_keys[0]:
                document["id"] = f"{essay_id}:{sentence_id}"
            if columns.fields.get("author") != columns.sentence_keys[0]:
                remarks.append("sentences")
        if author_candidates := {name: cell for name in columns.author_candidates if (cell := _as_id(cells.get(name)))}:
            document["others"] = json.dumps(author_candidates)
        if "conllu" not in columns.fields and len(text) <= options.limits.text_chars:  # a parsed text must not change
            text, cleaning_remarks = clean_text(text, options.file)
            remarks += cleaning_remarks
        failed_filters = (
            f"--where {condition.name}"
            for column, condition in conditions
            if not condition.matches(_normalise_cell(values[column]))
        )
        excluded = next(failed_filters, TOO_LONG if len(text) > options.limits.text_chars else None)
        if "conllu" in columns.fields and not excluded:
            document["conllu"] = values[columns.fields["conllu"]]
        extras = {} if excluded else {name: cells.get(column) for name, column in columns.extras.items()}
        if text and not excluded and (options.wants_corrections or EDITS_COLUMN in extras):
            corrections = {
                name: _as_text(extras.get(name), name, row) for name in {EDITS_COLUMN, "corrected"} & extras.keys()
            }
            edits = extract_edits(corrections, values[columns.fields["text"]], text, options)
            extras[EDITS_COLUMN] = None if edits is None else serialize_edits(edits, text)
            if edits is None and CORRECTIONS in options.extra_columns:
                excluded = UNCORRECTED
            elif edits == [] and not corrections.get(EDITS_COLUMN) and len(text) > _SUSPECT_UNEDITED_ABOVE_CHARS:
                remarks.append("unedited")
        if extras and not excluded:
            document["extras"] = json.dumps(extras, default=str)
        document |= {"remarks": " ".join(remarks).strip() or None, "columns": columns_json}
        # A Spark DataFrame's rows have no row number.
        key = _key(f"{row}.{records_per_row[row]}:{file}" if row else document.get("id") or "", is_kept=not excluded)
        yield document | {"file": file, "row": row, "key": key, "text": "" if excluded else text, "excluded": excluded}


def _key(place: str, *, is_kept: bool) -> int:
    """Hash a document's place in its source to 64 bits. The last is set if it is kept, as excluded ids may repeat."""
    return int.from_bytes(blake2b(place.encode(), digest_size=8).digest(), signed=True) & ~1 | is_kept


def _require_computed(place: str, cells: dict[str, Any], text_column: str) -> None:
    """Reject a spreadsheet's error value, or a formula with no result. Beside the text, #N/A is a missing value."""
    for column, cell in cells.items():
        if cell == NOT_COMPUTED:
            raise InputError(
                f"column {column!r} of {place} is a formula with no stored result. Open the workbook in Excel or "
                "LibreOffice and save it, which computes its formulas."
            )
        if isinstance(cell, str) and _SPREADSHEET_ERROR.fullmatch(cell) and (cell != "#N/A" or column == text_column):
            raise InputError(
                f"column {column!r} of {place} holds {cell}, the error that a spreadsheet gives for a formula that "
                "fails. A spreadsheet also treats any text that starts with =, + or - as a formula. Restore the cell, "
                "or empty it."
            )


def _unify_column_names(records: list[Record]) -> list[Record]:
    """Unify column names that the JSON objects of one file spell differently.

    An object that has both spellings keeps them as two columns.
    """
    names = list({name: None for _, cells in records for name in cells})
    first_spelling = {normalise_column_name(name): name for name in reversed(names)}
    if len(first_spelling) == len(names):
        return records
    return [
        (
            row,
            {
                name
                if first_spelling[normalise_column_name(name)] in cells
                else first_spelling[normalise_column_name(name)]: value
                for name, value in cells.items()
            },
        )
        for row, cells in records
    ]


def _is_nested(items: list[Any]) -> bool:
    return any(isinstance(item, list | dict) for item in items)


def _join_tokens(items: list[Any], column: str, row: int) -> str:
    """Join a list of tokens, of sentences, or of tokenised sentences into one text.

    Pairs of a token and its tag are rejected, because the tags would be counted as words.
    """
    are_pairs = all(isinstance(item, list) and len(item) == 2 for item in items)
    if are_pairs or any(isinstance(item, dict) for item in items):
        raise InputError(
            f"column {column!r} holds a list of objects or pairs. Join each essay's words into one string."
        )
    parts = (
        _join_tokens(item, column, row) if isinstance(item, list) and item else _as_text(item, column, row)
        for item in items
    )
    return ("\n" if _is_nested(items) else " ").join(parts)


def as_category(value: Any) -> str:
    """Return a cell as a normalised string that is the same whichever type its file stored it in."""
    return _normalise_cell(_as_text(value, "", 0))


def _as_id(value: Any) -> str:
    is_simple = isinstance(value, int | float) or (isinstance(value, str) and len(value) <= _MAX_ID_CHARS)
    return as_category(value) if is_simple else ""


def _normalise_cell(value: str) -> str:
    return " ".join(unicodedata.normalize("NFC", value).replace("\u200b", "").replace("\ufeff", "").split())


def _as_text(value: Any, column: str, row: int) -> str:
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, str):
        # JSON can contain a lone surrogate, which UTF-8 cannot encode.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, list) and len(value) < 2:
        return _as_text(value[0], column, row) if value else ""
    if isinstance(value, list | dict):
        row_note = f" of row {row}" if row else ""
        remedy = "Make it one plain value"
        if isinstance(value, dict) and value:
            longest_key = max(value, key=lambda name: len(str(value[name])))  # the likeliest to be a text
            remedy += (
                ", or choose one of its parts, as in --column "
                f"{field_for_column(column) or 'FIELD'}={column}.{longest_key}"
            )
        raise InputError(f"column {column!r}{row_note} holds several values. {remedy}.")
    if isinstance(value, float):  # a column of integers with a gap comes out of pandas as floats
        return "" if math.isnan(value) else str(int(value) if value.is_integer() else value)
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
