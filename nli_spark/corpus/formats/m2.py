"""M2, of error-correction corpora. An S line is a sentence as written, and the A lines below it are corrections."""

import re

from nli_spark.corpus.files import ReadOptions, Record
from nli_spark.errors import InputError

_START = re.compile(r"S .*\n(?:\n+S .*\n)*A -?\d+ -?\d+\|\|\|")


def recognises(start: str) -> bool:
    return bool(_START.match(start.lstrip()))


def parse(data: bytes, options: ReadOptions) -> list[Record]:
    lines = options.decode(data).split("\n")
    for number, line in enumerate(lines, start=1):
        if line.strip() and line.split()[0] not in ("S", "A"):
            raise InputError(f"line {number} starts with neither S nor A, as every line of M2 does. Correct it.")
    return [(1, {"text": "\n".join(line.strip()[2:] for line in lines if line.lstrip().startswith("S"))})]
