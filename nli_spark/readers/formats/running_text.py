"""The learner's words in an element of XML, by TEI's names for what is inside it."""

import re
from collections.abc import Collection, Iterator
from xml.etree.ElementTree import Element

from nli_spark.readers.cleaning import BLOCKS, NOT_THE_LEARNERS, tidy_lines

# In TEI, <c> is a character and not a correction.
NOT_THE_LEARNERS_IN_TEI = (NOT_THE_LEARNERS - {"c"}) | {
    *("front", "back", "fw", "desc", "figdesc", "gap", "rdg", "ex", "metamark", "speaker", "stage", "index"),
    *("interp", "interpgrp", "span", "spangrp", "certainty", "fs", "incident", "kinesic", "vocal", "timeline"),
}
_BLOCKS = BLOCKS | {
    *("ab", "u", "sp", "lg", "list", "item", "label", "row", "cell", "figure", "pb", "cb", "line", "trailer"),
    *("opener", "closer", "salute", "signed", "dateline", "byline", "addrline", "postscript", "epigraph"),
    *("para", "paragraph", *(f"div{depth}" for depth in range(1, 8))),
}
_APART = {"w", "s", "tok", "token", "sentence", "gap", "space", "pause", "incident", "kinesic", "vocal"}
# They hold alternatives, and white space between those is only layout.
_ALTERNATIVES = {"choice", "subst", "app", "ruby"}
_BY_ANOTHER = re.compile(r"teacher|tutor|instructor|correct|editor|annotat|examiner|rater|marker", re.IGNORECASE)
_NO_BREAK = "\0"  # which no XML can hold
_DIVIDED_WORD = re.compile(rf"[-\u00ad\u2010¬]?\s*{_NO_BREAK}[\s{_NO_BREAK}]*")


def name_of(element: Element) -> str:
    return element.tag.rpartition("}")[2].lower()


def running_text(element: Element, left_out: Collection[str]) -> str:
    return tidy_lines(_DIVIDED_WORD.sub("", "".join(_inside(element, left_out))))


def _inside(element: Element, left_out: Collection[str]) -> Iterator[str]:
    def flowing(text: str | None) -> str:
        """A line break in the file is only white space."""
        return (text or "").strip() if name_of(element) in _ALTERNATIVES else (text or "").replace("\n", " ")

    yield flowing(element.text)
    for child in element:
        yield _before(child)
        if name_of(child) not in left_out and not _is_revised_away(child, element):
            yield from _inside(child, left_out)
            yield "\n" if name_of(child) in _BLOCKS and child.get("break") != "no" else ""
        yield flowing(child.tail)


def _before(element: Element) -> str:
    if element.get("break") == "no":
        return _NO_BREAK
    if name_of(element) in _BLOCKS:
        return "\n"
    return " " if name_of(element) in _APART else ""


def _is_revised_away(element: Element, parent: Element) -> bool:
    """The text is what the writer left: without their own deletions, and without a teacher's additions."""
    marked = [element, parent] if name_of(parent) == "subst" else [element]
    is_anothers = any(_BY_ANOTHER.search(each.get(key, "")) for each in marked for key in ("hand", "resp"))
    return name_of(element) == ("add" if is_anothers else "del")
