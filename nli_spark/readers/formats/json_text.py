"""JSON and JSON Lines. Their suffixes are often mixed up, so one parser reads both."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from nli_spark.errors import InputError
from nli_spark.readers.columns import with_dotted_names
from nli_spark.readers.files import ReadOptions, Record

_NOT_SPACE = re.compile(r"[^\s\ufeff]")


def parse(data: bytes, options: ReadOptions) -> Iterable[Record]:
    values = list(_decode_values(options.decode(data), 1, options))
    if len(values) == 1:
        return _require_objects(enumerate(_extract_records(values[0][1], options), start=1), "item")
    return _require_objects(values, "line")


def parse_lines(lines: Iterable[tuple[int, bytes | None]], options: ReadOptions) -> Iterator[Record]:
    """Parse the lines of a file that Spark has split. None stands for a line that was too long to pass on."""
    for line_number, line in lines:
        if line is None:
            raise options.line_too_long_error(line_number)
        yield from _require_objects(_decode_values(options.decode(line), line_number, options), "line")


def _decode_values(text: str, first_line: int, options: ReadOptions) -> Iterator[tuple[int, Any]]:
    """Yield each top-level JSON value with the number of the line on which it starts."""
    line = first_line
    start = end = 0
    while opening := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, opening.start())
        start = opening.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            location = f"line {first_line + error.lineno - 1}, column {error.colno}"
            raise InputError(f"{location} is not valid JSON ({error.msg.removesuffix(' at')}). Correct it.") from None
        except RecursionError:
            raise _nesting_error(line, options) from None
        if _is_deeper_than(value, options.limits.nesting):
            raise _nesting_error(line, options)
        yield line, value


def _reject_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if members.setdefault(key, value) != value:
            raise InputError(f"an object has the key {key!r} twice. Remove one.")
    return members


# Numbers stay as they were typed, except for the ".0" that pandas gives to integers.
_DECODER = json.JSONDecoder(
    parse_int=str,
    parse_float=lambda literal: literal.removesuffix(".0"),
    parse_constant=lambda _: None,
    object_pairs_hook=_reject_repeated_keys,
    strict=False,
)


def _is_deeper_than(value: Any, limit: int) -> bool:
    level = [value]
    for _ in range(limit + 1):
        nested = [item for item in level if isinstance(item, list | dict)]
        if not nested:
            return False
        level = [inner for outer in nested for inner in (outer.values() if isinstance(outer, dict) else outer)]
    return True


def _nesting_error(line: int, options: ReadOptions) -> InputError:
    return InputError(
        f"the JSON at line {line} nests more than {options.limits.nesting} levels deep. "
        "Flatten it, or raise limits.nesting with --set."
    )


def _extract_records(value: Any, options: ReadOptions) -> list[Any]:
    """Return the records of a file that holds a single JSON value."""
    if not isinstance(value, dict) or not value:
        return value if isinstance(value, list) else [value]
    if _has_text(value, options):
        return [value]
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):  # pandas: orient="split"
        if any(not isinstance(row, list) or len(row) != len(value["columns"]) for row in value["data"]):
            raise InputError("a row under 'data' does not have one value for each of the 'columns'. Correct it.")
        return [dict(zip(map(str, value["columns"]), row, strict=True)) for row in value["data"]]
    members = list(value.values())
    has_fields = options.columns.count_known_names(value) > 0
    if has_fields and all(isinstance(member, dict) for member in members):  # pandas: {"text": {"0": ...}}
        rows = {row: None for member in members for row in member}
        return [{name: member.get(row) for name, member in value.items()} for row in rows]
    if has_fields and all(isinstance(member, list) and len(member) == len(members[0]) for member in members):
        return [dict(zip(value, row, strict=True)) for row in zip(*members, strict=True)]
    tables = [member for member in members if _holds_records(member, options)]
    if len(tables) > 1:
        raise InputError("the JSON object holds several lists of records. Save each as a file of its own.")
    if tables:  # {"essays": [...]}
        return tables[0]
    if all(isinstance(member, dict) for member in members):  # {"an id": {"text": ...}}
        return [{"id": name} | member for name, member in value.items()]
    return [value]


def _holds_records(member: Any, options: ReadOptions) -> bool:
    return isinstance(member, list) and any(isinstance(item, dict) and _has_text(item, options) for item in member)


def _has_text(record: dict[str, Any], options: ReadOptions) -> bool:
    try:
        record = with_dotted_names(record, options.columns)
        return isinstance(record[options.columns.unfiltered.resolve(list(record)).fields["text"]], str)
    except InputError:
        return False


def _require_objects(values: Iterable[tuple[int, Any]], unit: str) -> Iterator[Record]:
    for position, value in values:
        if not isinstance(value, dict):
            raise InputError(f"{unit} {position} is not a JSON object. Write each document as {{...}}.")
        yield position, value
