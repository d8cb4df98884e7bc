"""A text's edits as errors: what was written, what was meant, and of which type."""

import unicodedata
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

from rapidfuzz.distance import Indel, Postfix, Prefix

from nli_spark.corrections.edits import Edit
from nli_spark.corrections.word_classes import word_classes_for
from nli_spark.text.words import INVISIBLE, words

NOTHING, UNKNOWN = "∅", "?"
_MISSPELT = 0.7
_SHORTEST_STEM = 3


class Error(NamedTuple):
    start: int
    end: int
    wrong: str
    right: str
    type: str

    @property
    def shown(self) -> str:
        return f"{self.wrong or NOTHING} → {self.right or NOTHING}"

    @property
    def edit(self) -> str:
        """In lower case, unless the case is what was wrong."""
        return self.shown if self.wrong.lower() == self.right.lower() else self.shown.lower()


def errors_in(text: str, edits: list[Edit]) -> Iterator[Error]:
    """A change of white space alone is none, nor is the capital that moves when the word before it comes or goes."""
    classes = word_classes_for(text) if not all(edit.type for edit in edits) else {}
    after_a_gap = -1
    for edit in edits:
        wrong = _tidy(text[edit.start : edit.end])
        right = UNKNOWN if edit.correction is None else _tidy(edit.correction)
        has_moved = not edit.type and edit.start == after_a_gap and wrong.lower() == right.lower()
        after_a_gap = edit.end if bool(wrong) != bool(right) else -1
        if wrong != right and not has_moved:
            derived = "not corrected" if edit.correction is None else _derived_type(wrong, right, classes)
            yield Error(edit.start, edit.end, wrong, right, edit.type or derived)


def _tidy(passage: str) -> str:
    return " ".join(unicodedata.normalize("NFC", INVISIBLE.sub("", passage)).replace("’", "'").split())


def _derived_type(wrong: str, right: str, classes: Mapping[str, str]) -> str:
    if not wrong:
        return f"missing {_class_of(right, classes)}"
    if not right:
        return f"unnecessary {_class_of(wrong, classes)}"
    if wrong.lower() == right.lower():
        return "capitals"
    wrong_class, right_class = _class_of(wrong, classes), _class_of(right, classes)
    old, new = _bare_letters(wrong), _bare_letters(right)
    if old and old == new:  # an accent, a doubled letter, a hyphen or a space
        return "spelling"
    if "words" in (wrong_class, right_class):
        return "word order" if sorted(words(wrong)) == sorted(words(right)) else "replaced words"
    if wrong_class in ("content word", "word"):
        stem = Prefix.similarity(old, new)
        ends_alike = Postfix.similarity(old[stem:], new[stem:]) > 1
        if stem >= max(_SHORTEST_STEM, min(len(old), len(new)) / 2) and not ends_alike and right_class == wrong_class:
            return "replaced ending"
        if Indel.normalized_similarity(old, new) >= _MISSPELT:
            return "spelling"
    return f"replaced {right_class}"


def _class_of(passage: str, classes: Mapping[str, str]) -> str:
    found = words(passage)
    if len(found) != 1:
        return "words" if found else "punctuation"
    return classes.get(found[0], "content word") if classes else "word"


def _bare_letters(passage: str) -> str:
    letters = filter(str.isalnum, unicodedata.normalize("NFD", passage.lower()))
    return "".join(letter for letter, _ in groupby(letters))
