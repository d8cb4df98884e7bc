"""Extracts the learner's words from an XML element, interpreting the tags inside it as TEI does."""

import re
from collections.abc import Collection, Iterator
from xml.etree.ElementTree import Element

from nli_spark.readers.cleaning import BLOCK_TAGS, NON_LEARNER_TAGS, tidy_lines

# In TEI, <c> is a character and not a correction.
NON_LEARNER_TEI_TAGS = (NON_LEARNER_TAGS - {"c"}) | {
    *("front", "back", "fw", "desc", "figdesc", "gap", "rdg", "ex", "metamark", "speaker", "stage", "index"),
    *("interp", "interpgrp", "span", "spangrp", "certainty", "fs", "incident", "kinesic", "vocal", "timeline"),
}
_BLOCKS = BLOCK_TAGS | {
    *("ab", "u", "sp", "lg", "list", "item", "label", "row", "cell", "figure", "pb", "cb", "line", "trailer"),
    *("opener", "closer", "salute", "signed", "dateline", "byline", "addrline", "postscript", "epigraph"),
    *("para", "paragraph", *(f"div{depth}" for depth in range(1, 8))),
}
_SPACE_SEPARATED = {"w", "s", "tok", "token", "sentence", "gap", "space", "pause", "incident", "kinesic", "vocal"}
# These elements hold alternatives, and the white space between those is only formatting.
_ALTERNATIVES = {"choice", "subst", "app", "ruby"}
_ANNOTATOR_ROLE = re.compile(r"teacher|tutor|instructor|correct|editor|annotat|examiner|rater|marker", re.IGNORECASE)
_NO_BREAK = "\0"  # a safe marker, because XML cannot contain it
_HYPHENATION = re.compile(rf"[-\u00ad\u2010¬]?\s*{_NO_BREAK}[\s{_NO_BREAK}]*")


def local_name(element: Element) -> str:
    """Return an element's tag in lower case, without its namespace."""
    return element.tag.rpartition("}")[2].lower()


def running_text(element: Element, skipped_tags: Collection[str]) -> str:
    """Return an element's text with a line for each block, skipping the elements named in `skipped_tags`."""
    return tidy_lines(_HYPHENATION.sub("", "".join(_text_pieces(element, skipped_tags))))


def _text_pieces(element: Element, skipped_tags: Collection[str]) -> Iterator[str]:
    def unwrap(text: str | None) -> str:
        """Treat line breaks in the source as spaces, and strip the white space around alternatives."""
        return (text or "").strip() if local_name(element) in _ALTERNATIVES else (text or "").replace("\n", " ")

    yield unwrap(element.text)
    for child in element:
        yield _separator_before(child)
        if local_name(child) not in skipped_tags and not _is_excluded_revision(child, element):
            yield from _text_pieces(child, skipped_tags)
            yield "\n" if local_name(child) in _BLOCKS and child.get("break") != "no" else ""
        yield unwrap(child.tail)


def _separator_before(element: Element) -> str:
    if element.get("break") == "no":
        return _NO_BREAK
    if local_name(element) in _BLOCKS:
        return "\n"
    return " " if local_name(element) in _SPACE_SEPARATED else ""


def _is_excluded_revision(element: Element, parent: Element) -> bool:
    """Tell whether an element is the writer's own deletion or someone else's addition. Both are left out."""
    revisions = [element, parent] if local_name(parent) == "subst" else [element]
    is_by_annotator = any(
        _ANNOTATOR_ROLE.search(revision.get(key, "")) for revision in revisions for key in ("hand", "resp")
    )
    return local_name(element) == ("add" if is_by_annotator else "del")
