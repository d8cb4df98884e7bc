"""The M2 format of error-correction corpora: an S line is an original sentence, and the A lines below are edits."""

import re
from collections import defaultdict

from nli_spark.errors import InputError
from nli_spark.readers.files import ReadOptions, Record
from nli_spark.text.edits import EDITS, Edit, serialize_edits

_START = re.compile(r"S .*\n(?:\n+S .*\n)*A -?\d+ -?\d+\|\|\|")


def recognises(start: str) -> bool:
    return bool(_START.match(start.lstrip()))


def parse(data: bytes, options: ReadOptions) -> list[Record]:
    """Parse an M2 file as one document, with the edits of the lowest-numbered annotator."""
    sentences: list[str] = []
    start = 0  # character offset of the latest sentence
    edits: dict[tuple[int, str], list[Edit]] = defaultdict(list)
    for number, line in enumerate(map(str.strip, options.decode(data).split("\n")), start=1):
        kind = line.split()[0] if line else ""
        if kind not in ("", "S", "A"):
            raise InputError(f"line {number} starts with neither S nor A, as every line of M2 does. Correct it.")
        if kind == "S":
            start += len(sentences[-1]) + 1 if sentences else 0
            sentences.append(line[2:])
        elif kind == "A":
            try:
                annotator = line.rpartition("|||")[2]
                edits[len(annotator), annotator] += _edit(line, sentences[-1], start)
            except (ValueError, IndexError):
                if options.wants_corrections:
                    raise InputError(f"line {number} is no edit of the sentence above it. Correct it.") from None
    text = "\n".join(sentences)
    return [(1, {"text": text, EDITS: serialize_edits(edits[min(edits)], text) if edits else None})]


def _edit(line: str, sentence: str, start: int) -> list[Edit]:
    """Parse an A line into a list of one edit, or an empty list if it marks the sentence as correct."""
    span, kind, corrections, *_ = line[2:].split("|||")
    first, end = map(int, span.split())
    if first < 0:
        return []
    tokens = list(re.finditer(r"\S+", sentence))
    begins = [*(token.start() for token in tokens), len(sentence)][first]
    ends = tokens[end - 1].end() if end > first else begins
    correction = corrections.split("||")[0].replace("-NONE-", "")
    is_untyped = kind in ("", "NA")
    return [Edit(start + begins, start + ends, None if kind == "UNK" else correction, None if is_untyped else kind)]
