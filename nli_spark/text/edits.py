"""Corrections as character-span edits: their alignment, their application, and their serialization in a table cell."""

import json
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple
from zlib import crc32

import regex
from rapidfuzz.distance import Indel, Levenshtein

from nli_spark.text.words import WORD

# The column in which the built-in readers, `read_corpus` and stored corpora give a text's edits, as JSON.
EDITS = "annotation_edits"
# A word or a punctuation mark, and the white space after it.
_TOKEN = regex.compile(rf"({WORD.pattern}|\S)\s*", regex.V1)
_MIN_WORD_SIMILARITY = 0.5
_MOST_COMPARED = 400
_FEW_TOKENS, _MIN_TEXT_SIMILARITY, _MIN_LENGTH_RATIO = 20, 0.3, 0.6
# A range of the original tokens, and the range of corrected tokens that replaces it.
Stretch = tuple[range, range]


class Edit(NamedTuple):
    start: int
    end: int
    correction: str | None  # None where an error was marked and not corrected
    type: str | None = None  # as the corpus names it


def serialize_edits(edits: Iterable[Edit], text: str) -> str:
    """Serialize edits as JSON with a checksum of the text, since their spans are invalid if the text changes."""
    return json.dumps({"text": crc32(text.encode()), "edits": list(edits)}, ensure_ascii=False)


def deserialize_edits(cell: str, text: str) -> list[Edit]:
    """Deserialize edits, sorted by position. Raise ValueError or TypeError unless they are valid spans of `text`."""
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
    """Return the text with the edits applied. An edit that starts inside an earlier one is skipped."""
    pieces = []
    done = 0
    for edit in edits:
        if edit.correction is not None and edit.start >= done:
            pieces += [text[done : edit.start], edit.correction]
            done = edit.end
    return "".join([*pieces, text[done:]])


def remap_edits(edits: list[Edit], before: str, after: str) -> list[Edit]:
    """Map the edits' spans from `before` to `after`, its cleaned version. Drop an edit whose words were all removed."""
    if before == after or not edits:
        return edits
    kept = Levenshtein.opcodes(before, after).as_matching_blocks()
    starts = [block.a for block in kept]

    def place(position: int) -> int:
        number = bisect_right(starts, position) - 1
        return kept[number].b + min(position - kept[number].a, kept[number].size) if number >= 0 else 0

    pairs = ((edit, edit._replace(start=place(edit.start), end=place(edit.end))) for edit in edits)
    return [new for old, new in pairs if new.end > new.start or not before[old.start : old.end].strip()]


def align_edits(text: str, corrected: str) -> list[Edit]:
    """Align a text with its corrected version, and return the edits in order.

    Applying them gives exactly the corrected text, so some of them change only white space.
    """
    before, after = list(_TOKEN.finditer(text)), list(_TOKEN.finditer(corrected))
    old_starts = [*(token.start() for token in before), len(text)]
    new_starts = [*(token.start() for token in after), len(corrected)]
    edits = [Edit(0, old_starts[0], corrected[: new_starts[0]])]
    for taken, given in _aligned_ranges([token[1] for token in before], [token[1] for token in after]):
        correction = corrected[new_starts[given.start] : new_starts[given.stop]]
        edits.append(Edit(old_starts[taken.start], old_starts[taken.stop], correction))
    return [edit for edit in edits if text[edit.start : edit.end] != edit.correction]


def is_plausible_correction(text: str, corrected: str) -> bool:
    """Return whether `corrected` is plausibly a correction of `text`, and not truncated or from another row."""
    old, new = _TOKEN.findall(text.casefold()), _TOKEN.findall(corrected.casefold())
    if len(old) < _FEW_TOKENS:  # nearly every word of a short text may be wrong, so compare characters
        return Indel.normalized_similarity(text.casefold(), corrected.casefold()) >= _MIN_TEXT_SIMILARITY
    return (
        len(new) >= _MIN_LENGTH_RATIO * len(old) and Levenshtein.normalized_similarity(old, new) >= _MIN_TEXT_SIMILARITY
    )


def _aligned_ranges(old: list[str], new: list[str]) -> Iterator[Stretch]:
    old_done = new_done = 0
    for same in Levenshtein.opcodes(old, new).as_matching_blocks():  # the last is empty, and at the ends
        yield from _word_by_word(old, new, range(old_done, same.a), range(new_done, same.b))
        old_done, new_done = same.a + same.size, same.b + same.size
        yield from _one_for_one(range(same.a, old_done), range(same.b, new_done))


def _word_by_word(old: list[str], new: list[str], taken: range, given: range) -> Iterator[Stretch]:
    """Split a range of differing tokens recursively at its most similar pair of words."""
    are_respaced = (
        "".join(old[taken.start : taken.stop]).casefold() == "".join(new[given.start : given.stop]).casefold()
    )
    if not (taken and given) or len(taken) * len(given) > _MOST_COMPARED or (are_respaced and len(taken) != len(given)):
        yield taken, given
        return
    similarity = {
        (i, j): Indel.normalized_similarity(old[i].casefold(), new[j].casefold()) for i, j in product(taken, given)
    }
    i, j = max(similarity, key=similarity.__getitem__)
    if similarity[i, j] < _MIN_WORD_SIMILARITY:
        yield from _one_for_one(taken, given) if len(taken) == len(given) else [(taken, given)]
        return
    yield from _word_by_word(old, new, range(taken.start, i), range(given.start, j))
    yield range(i, i + 1), range(j, j + 1)
    yield from _word_by_word(old, new, range(i + 1, taken.stop), range(j + 1, given.stop))


def _one_for_one(taken: range, given: range) -> Iterator[Stretch]:
    return ((range(i, i + 1), range(j, j + 1)) for i, j in zip(taken, given, strict=True))
