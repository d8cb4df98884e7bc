"""Matches a class list, with one row for each student, to texts that are named or filed by student."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from nli_spark.errors import InputError, quote_list
from nli_spark.readers.columns import field_for_column, is_person_id_column

Cells = dict[str, Any]
_FIRST_NAME = re.compile(r"(?:first|given|fore)[ _]?name|vorname|prénom", re.IGNORECASE)
_SURNAME = re.compile(r"(?:last|family|sur)[ _]?name|nachname|apellido|cognome", re.IGNORECASE)
_MAX_KEY_WORDS = 4
_MIN_MATCHED_SHARE = 0.5


class ClassList(NamedTuple):
    """The column of a table that identifies students, and what that gives each text file."""

    column: str
    rows_by_text: dict[str, Cells]
    authors: dict[str, str]  # empty if the table describes something else, such as prompts


def match_class_list(rows: list[Cells], texts: list[str], path_cells: Mapping[str, Cells]) -> ClassList | None:
    """Find the column, and the place in the paths, that match the most texts to a row. Return None if few match.

    `path_cells` is what a path pattern found in each text's path. If there is any, only that is matched.
    """
    keys_by_text = {name: _keys_by_place(name, path_cells.get(name)) for name in texts}
    cells_by_column = _key_columns(rows, has_pattern=any(path_cells.values()))
    matches = [
        (column, row_indices)
        for column, cells in cells_by_column.items()
        for row_indices in _match_column(cells, rows, keys_by_text)
        if len(row_indices) > _MIN_MATCHED_SHARE * len(texts)
    ]
    # A whole name is surer than a surname, though it matches fewer texts.
    matches = [match for match in matches if match[0] not in rows[0]] or matches
    if not matches:
        return None

    def quality(match: tuple[str, dict[str, int]]) -> tuple[int, int]:
        return len(match[1]), len(set(match[1].values()))

    column, row_indices = max(matches, key=quality)
    if rivals := [
        name
        for name, indices in matches
        if quality((name, indices)) == quality((column, row_indices)) and indices != row_indices
    ]:
        raise InputError(
            "this table can be matched to the texts' paths in several ways, by "
            f"{quote_list(dict.fromkeys([column, *rivals]))}. Say which part of a path names the student, as in "
            f"--path-pattern '{{{column}}}_*'."
        )
    # A student's id cannot be the id of each of their texts.
    rows_by_text = {
        name: {key: cell for key, cell in rows[index].items() if field_for_column(key) != "id"}
        for name, index in row_indices.items()
    }
    names_people = field_for_column(column) in (None, "id", "author")
    authors = {name: str(cells_by_column[column][index]) for name, index in row_indices.items()} if names_people else {}
    return ClassList(column, rows_by_text, authors)


def _key_columns(rows: list[Cells], *, has_pattern: bool) -> dict[str, list[Any]]:
    """Return the columns that may identify students, with first names and surnames joined in both orders.

    Without a path pattern, the table must give L1s or name people, and a column that only numbers the rows is ignored.
    """
    columns = {column: [row.get(column) for row in rows] for column in (rows or [{}])[0]}
    if has_pattern:
        return columns
    has_l1 = "l1" in map(field_for_column, columns)
    row_numbers = [str(number) for number in range(1, len(rows) + 1)]
    candidates = {
        column: cells
        for column, cells in columns.items()
        if is_person_id_column(column) or (has_l1 and list(map(str, cells)) != row_numbers)
    }
    first, last = (next(filter(pattern.search, candidates), None) for pattern in (_FIRST_NAME, _SURNAME))
    if first and last:
        first_names = candidates.pop(first)
        pairs = list(zip(first_names, candidates[last], strict=True))
        candidates[f"{first} + {last}"] = [f"{given} {family}" for given, family in pairs]
        candidates[f"{last} + {first}"] = [f"{family} {given}" for given, family in pairs]
    return candidates


def _match_column(
    cells: list[Any], rows: list[Cells], keys_by_text: dict[str, dict[str, list[str]]]
) -> list[dict[str, int]]:
    """Return, for each place in the paths, the row index of each text that has one of these cells there."""
    index_by_key: dict[str, int] = {}
    for index, cell in enumerate(cells):
        key = _key(_words(str(cell or "").removesuffix(".0")))
        if key and rows[index_by_key.setdefault(key, index)] != rows[index]:
            return []  # the column repeats a value, so it identifies nobody
    by_place: dict[str, dict[str, int]] = defaultdict(dict)
    for name, keys_by_place in keys_by_text.items():
        indices = set()
        for place, keys in keys_by_place.items():
            if key := next((key for key in keys if key in index_by_key), ""):
                by_place[place][name] = index_by_key[key]
                indices.add(index_by_key[key])
        if len(indices) == 1:  # names may differ in their number of words
            by_place["anywhere"][name] = indices.pop()
    return list(by_place.values())


def _keys_by_place(name: str, path_cells: Cells | None) -> dict[str, list[str]]:
    """Return the keys that start at each place in a path, longest first."""
    if path_cells:
        return {column: [_key(_words(cell or ""))] for column, cell in path_cells.items()}
    keys_by_place = {}
    for depth, part in enumerate(posixpath.splitext(name)[0].split("/")):
        words = _words(part)
        for start in range(len(words)):
            keys = [_key(words[start : start + length]) for length in range(_MAX_KEY_WORDS, 0, -1)]
            keys_by_place[f"level {depth}, word {start}"] = keys
    return keys_by_place


def _key(words: list[str]) -> str:
    """Join words into a key. Numbers stay apart, so that 1_2 is not 12."""
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(words))


def _words(text: str) -> list[str]:
    """Split a name into words, ignoring case, punctuation and the leading zeros that spreadsheets drop."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFC", text).casefold())
    return [word.lstrip("0") or "0" if word.isdecimal() else word for word in words]
