"""The M2 format of error-correction corpora: an S line is an original sentence, and the A lines below are edits."""

import re
from collections import defaultdict

from nli_spark.errors import InputError
from nli_spark.readers.files import ReadOptions, Record
from nli_spark.text.edits import EDITS_COLUMN, Edit, serialize_edits

_FIRST_LINES = re.compile(r"S .*\n(?:\n+S .*\n)*A -?\d+ -?\d+\|\|\|")


def recognises(head: str) -> bool:
    return bool(_FIRST_LINES.match(head.lstrip()))


def parse(data: bytes, options: ReadOptions) -> list[Record]:
    """Parse an M2 file as one document, with the edits of the lowest-numbered annotator."""
    sentences: list[str] = []
    offset = 0  # character offset of the latest sentence
    edits: dict[tuple[int, str], list[Edit]] = defaultdict(list)
    for line_number, line in enumerate(map(str.strip, options.decode(data).split("\n")), start=1):
        line_type = line.split()[0] if line else ""
        if line_type not in ("", "S", "A"):
            raise InputError(
                f"line {line_number} does not start with S or A, as every line of an M2 file must. Correct it."
            )
        if line_type == "S":
            offset += len(sentences[-1]) + 1 if sentences else 0
            sentences.append(line[2:])
        elif line_type == "A":
            try:
                annotator = line.rpartition("|||")[2]
                edits[len(annotator), annotator] += _parse_edit(line, sentences[-1], offset)
            except (ValueError, IndexError):
                if options.wants_corrections:
                    raise InputError(
                        f"line {line_number} is not a valid edit of the sentence above it. Correct it."
                    ) from None
    text = "\n".join(sentences)
    return [(1, {"text": text, EDITS_COLUMN: serialize_edits(edits[min(edits)], text) if edits else None})]


def _parse_edit(line: str, sentence: str, offset: int) -> list[Edit]:
    """Parse an A line into a list of one edit, or an empty list if it marks the sentence as correct."""
    span, error_type, corrections, *_ = line[2:].split("|||")
    start_token, end_token = map(int, span.split())
    if start_token < 0:
        return []
    tokens = list(re.finditer(r"\S+", sentence))
    start_char = [*(token.start() for token in tokens), len(sentence)][start_token]
    end_char = tokens[end_token - 1].end() if end_token > start_token else start_char
    correction = corrections.split("||")[0].replace("-NONE-", "")
    is_untyped = error_type in ("", "NA")
    return [
        Edit(
            offset + start_char,
            offset + end_char,
            None if error_type == "UNK" else correction,
            None if is_untyped else error_type,
        )
    ]
