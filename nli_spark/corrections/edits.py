"""One correction, and a text's corrections as they travel in a cell."""

import json
from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple
from zlib import crc32

from rapidfuzz.distance import Levenshtein

# The column under which our own readers, `read_corpus` and stored corpora give them, as JSON.
EDITS = "annotation_edits"


class Edit(NamedTuple):
    start: int
    end: int
    correction: str | None  # None where an error was marked and not corrected
    type: str | None = None  # as the corpus names it


def as_cell(edits: Iterable[Edit], text: str) -> str:
    """With a checksum, since spans mean nothing once their text has been changed."""
    return json.dumps({"text": crc32(text.encode()), "edits": list(edits)}, ensure_ascii=False)


def in_cell(cell: str, text: str) -> list[Edit]:
    """In order of place. It raises ValueError or TypeError unless they are spans of that text."""
    rows = json.loads(cell)
    if isinstance(rows, dict):  # a corpus's own spans come as a bare list
        if rows.get("text") != crc32(text.encode()):
            raise ValueError
        rows = rows.get("edits")
    edits = [Edit(int(start), int(end), *rest[:2]) for start, end, *rest in rows]
    for edit in edits:
        are_texts = isinstance(edit.correction, str | None) and isinstance(edit.type, str | None)
        if not (are_texts and 0 <= edit.start <= edit.end <= len(text)):
            raise ValueError
    return sorted(edits, key=lambda edit: edit.start)


def applied(text: str, edits: Iterable[Edit]) -> str:
    """An edit inside another is passed over."""
    pieces = []
    done = 0
    for edit in edits:
        if edit.correction is not None and edit.start >= done:
            pieces += [text[done : edit.start], edit.correction]
            done = edit.end
    return "".join([*pieces, text[done:]])


def moved(edits: list[Edit], before: str, after: str) -> list[Edit]:
    """For a text that has been tidied. An edit goes if all its words have."""
    if before == after or not edits:
        return edits
    kept = Levenshtein.opcodes(before, after).as_matching_blocks()
    starts = [block.a for block in kept]

    def place(position: int) -> int:
        number = bisect_right(starts, position) - 1
        return kept[number].b + min(position - kept[number].a, kept[number].size) if number >= 0 else 0

    pairs = ((edit, edit._replace(start=place(edit.start), end=place(edit.end))) for edit in edits)
    return [new for old, new in pairs if new.end > new.start or not before[old.start : old.end].strip()]
