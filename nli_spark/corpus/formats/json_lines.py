"""JSON Lines: one object on each line."""

import json
from collections.abc import Iterable, Iterator

from nli_spark.corpus.parts import ReadOptions, Record
from nli_spark.errors import InputError


def parse(data: bytes, options: ReadOptions) -> Iterator[Record]:
    return parse_lines(enumerate(data.splitlines(), start=1))


def parse_lines(lines: Iterable[tuple[int, bytes]]) -> Iterator[Record]:
    for number, raw in lines:
        if line := raw.decode("utf-8-sig").strip():
            try:
                record = json.loads(line)
            except (ValueError, RecursionError) as error:
                raise InputError(f"line {number} is not valid JSON ({error}). Correct it.") from None
            if not isinstance(record, dict):
                raise InputError(f"line {number} is not a JSON object. Put one {{...}} on each line.")
            yield number, record
