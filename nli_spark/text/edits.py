"""Corrections as character-span edits: their alignment, their application, and their serialization in a table cell."""

import json
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple
from zlib import crc32

import regex
from rapidfuzz.distance import Indel, Levenshtein

from nli_spark.text.words import APOSTROPHES, CJK_CHARACTER, WORD

# The column in which the built-in readers, `read_corpus` and stored corpora give a text's edits, as JSON.
EDITS_COLUMN = "annotation_edits"
# A cell that `deserialize_edits` rejects for every text, for edits that are known not to fit theirs.
EDITS_OF_ANOTHER_TEXT = '{"text": null}'
# The type of an edit that changes only the style of a quotation mark or apostrophe, or the tokenisation.
TYPOGRAPHY = "typography"
# A word with any clitics that a tokeniser has split off, or a punctuation mark, and the white space after it.
_CLITIC = r" n't\b| ' ?(?:s|t|m|re|ve|ll|d)\b(?!')"
_AFTER_ELISION = rf"(?<=\b(?:\w|qu|\w*ll|un))' (?:{WORD.pattern})"  # as in l' homme
_WORD_WITH_CLITICS = rf"(?:{WORD.pattern})(?:{_CLITIC}|{_AFTER_ELISION})*"
_TOKEN = regex.compile(rf"({_WORD_WITH_CLITICS}|''|\.\.\.|\S)\s*", regex.V1 | regex.IGNORECASE)
# Tokenisers split these words too, but between two untokenised texts that change is a correction.
_TOKEN_IF_TOKENISED = regex.compile(
    rf"((?:can not|gon na|wan na|got ta)\b|{_WORD_WITH_CLITICS}|''|\.\.\.|\S)\s*", regex.V1 | regex.IGNORECASE
)
_DOUBLE_QUOTES = regex.compile("[“”„«»]|''")
_SPACED_LETTER = rf"(?!{CJK_CHARACTER})[\p{{L}}\p{{N}}]"
_INSIDE_A_WORD = regex.compile(rf"(?<={_SPACED_LETTER}){_SPACED_LETTER}", regex.V1)
_MIN_WORD_SIMILARITY = 0.5
_MAX_WORD_PAIRS = 400
_MIN_TOKENS_TO_COMPARE, _MIN_TEXT_SIMILARITY, _MIN_LENGTH_RATIO = 20, 0.3, 0.6
# A range of the original tokens, and the range of corrected tokens that replaces it.
RangePair = tuple[range, range]


class Edit(NamedTuple):
    """A correction that replaces the characters `text[start:end]`."""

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
        has_valid_types = isinstance(edit.correction, str | None) and isinstance(edit.type, str | None)
        if not (has_valid_types and 0 <= edit.start <= edit.end <= len(text)):
            raise ValueError
    return sorted(edits, key=lambda edit: edit.start)


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """Return the text with the edits applied. An edit that starts inside an earlier one is skipped.

    Annotators mark words without the spaces around them, so those are added or removed where a word comes or goes.
    """
    corrected, cursor = "", 0
    for start, end, correction, edit_type in edits:
        if correction is None or start < cursor:
            continue
        corrected += text[cursor:start]
        cursor = end
        following = text[end : end + 1]
        if start == end and not _INSIDE_A_WORD.match(text, start):
            corrected += " " * _needs_space(corrected[-1:], correction[:1], edit_type)
            correction += " " * _needs_space(correction[-1:], following, edit_type)
        elif edit_type and not correction and following == " " and corrected[-1:] in ("", " ", "\n"):
            cursor += 1
        corrected += correction
    return corrected + text[cursor:]


def _needs_space(left: str, right: str, edit_type: str | None) -> bool:
    """Return whether a space belongs between these characters. Aligned edits have no type, and bring their spaces."""
    is_after_a_mark = bool(edit_type) and left in tuple(",.;:!?") and right.isalpha()
    return is_after_a_mark or bool(_INSIDE_A_WORD.match(left + right, 1))


def remap_edits(edits: list[Edit], before: str, after: str) -> list[Edit]:
    """Map the edits' spans from `before` to `after`, its cleaned version. Drop an edit whose words were all removed."""
    if before == after or not edits:
        return edits
    matches = Levenshtein.opcodes(before, after).as_matching_blocks()
    starts = [match.a for match in matches]

    def map_offset(offset: int) -> int:
        index = bisect_right(starts, offset) - 1
        return matches[index].b + min(offset - matches[index].a, matches[index].size) if index >= 0 else 0

    pairs = ((edit, edit._replace(start=map_offset(edit.start), end=map_offset(edit.end))) for edit in edits)
    return [new for old, new in pairs if new.end > new.start or not before[old.start : old.end].strip()]


def align_edits(text: str, corrected: str) -> list[Edit]:
    """Align a text with its corrected version, and return the edits in order.

    Applying them gives exactly the corrected text, so some change only white space or typography.
    """
    pattern = _TOKEN_IF_TOKENISED if _is_tokenised(text) != _is_tokenised(corrected) else _TOKEN
    old_tokens, new_tokens = (list(pattern.finditer(APOSTROPHES.sub("'", version))) for version in (text, corrected))
    old_keys, new_keys = ([_comparison_key(token[1]) for token in tokens] for tokens in (old_tokens, new_tokens))
    old_starts = [*(token.start() for token in old_tokens), len(text)]
    new_starts = [*(token.start() for token in new_tokens), len(corrected)]
    edits = [Edit(0, old_starts[0], corrected[: new_starts[0]])]
    for old_range, new_range in _aligned_ranges(old_keys, new_keys):
        correction = corrected[new_starts[new_range.start] : new_starts[new_range.stop]]
        start, end = old_starts[old_range.start], old_starts[old_range.stop]
        has_same_tokens = old_keys[old_range.start : old_range.stop] == new_keys[new_range.start : new_range.stop]
        is_restyled = has_same_tokens and text[start:end].strip() != correction.strip()
        edits.append(Edit(start, end, correction, TYPOGRAPHY if is_restyled else None))
    return [edit for edit in edits if text[edit.start : edit.end] != edit.correction]


def untokenised(passage: str) -> str:
    """Return a passage with straight quotes, and with its clitics joined to their words."""
    return _TOKEN.sub(
        lambda token: _comparison_key(token[1]) + token[0][len(token[1]) :], APOSTROPHES.sub("'", passage)
    )


def _comparison_key(token: str) -> str:
    return _DOUBLE_QUOTES.sub('"', token).replace(" ", "").replace("…", "...")


def _is_tokenised(text: str) -> bool:
    return 2 * sum(text.count(f" {mark}") for mark in ".,!?") > sum(map(text.count, ".,!?"))


def is_plausible_correction(text: str, corrected: str) -> bool:
    """Return whether `corrected` is plausibly a correction of `text`, and not truncated or from another row."""
    old, new = (_TOKEN.findall(APOSTROPHES.sub("'", version.casefold())) for version in (text, corrected))
    if len(old) < _MIN_TOKENS_TO_COMPARE:  # nearly every word of a short text may be wrong, so compare characters
        return Indel.normalized_similarity(text.casefold(), corrected.casefold()) >= _MIN_TEXT_SIMILARITY
    return (
        len(new) >= _MIN_LENGTH_RATIO * len(old) and Levenshtein.normalized_similarity(old, new) >= _MIN_TEXT_SIMILARITY
    )


def _aligned_ranges(old: list[str], new: list[str]) -> Iterator[RangePair]:
    old_end = new_end = 0
    for match in Levenshtein.opcodes(old, new).as_matching_blocks():  # the last is empty, and at the ends
        yield from _align_similar_words(old, new, range(old_end, match.a), range(new_end, match.b))
        old_end, new_end = match.a + match.size, match.b + match.size
        yield from _align_one_to_one(range(match.a, old_end), range(match.b, new_end))


def _align_similar_words(old: list[str], new: list[str], old_range: range, new_range: range) -> Iterator[RangePair]:
    """Split a range of differing tokens recursively at its most similar pair of words."""
    has_same_letters = (
        "".join(old[old_range.start : old_range.stop]).casefold()
        == "".join(new[new_range.start : new_range.stop]).casefold()
    )
    if (
        not (old_range and new_range)
        or len(old_range) * len(new_range) > _MAX_WORD_PAIRS
        or (has_same_letters and len(old_range) != len(new_range))
    ):
        yield old_range, new_range
        return
    similarity = {
        (i, j): Indel.normalized_similarity(old[i].casefold(), new[j].casefold())
        for i, j in product(old_range, new_range)
    }
    i, j = max(similarity, key=similarity.__getitem__)
    if similarity[i, j] < _MIN_WORD_SIMILARITY:
        yield from (
            _align_one_to_one(old_range, new_range) if len(old_range) == len(new_range) else [(old_range, new_range)]
        )
        return
    yield from _align_similar_words(old, new, range(old_range.start, i), range(new_range.start, j))
    yield range(i, i + 1), range(j, j + 1)
    yield from _align_similar_words(old, new, range(i + 1, old_range.stop), range(j + 1, new_range.stop))


def _align_one_to_one(old_range: range, new_range: range) -> Iterator[RangePair]:
    return ((range(i, i + 1), range(j, j + 1)) for i, j in zip(old_range, new_range, strict=True))
