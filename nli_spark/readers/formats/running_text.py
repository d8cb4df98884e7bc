"""Extracts the learner's words from an XML element, interpreting the tags inside it as TEI does."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from nli_spark.readers.inline_markup import BLOCK_TAGS, NON_LEARNER_TAGS, tidy_lines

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
_ANNOTATOR_ROLE = re.compile(
    r"teacher|tutor|instructor|lecturer|correct|editor|annotat|examiner|assessor|rater|marker|interviewer|investigator"
    r"|researcher|lehr(?:er|kraft)|prof(?:essor|esor|esseur)|docente|enseignant",
    re.IGNORECASE,
)
# In these, @hand says who wrote the contents. In others, such as <hi>, it says who marked the learner's words.
_WRITTEN_BY_THEIR_HAND = _BLOCKS | {"add", "seg", "s", "w", "annotationblock"}
_HAND_SHIFT_ATTRIBUTES = ("new", "scribe", "scribeRef")
_NO_BREAK = "\0"  # a safe marker, because XML cannot contain it
_HYPHENATION = re.compile(rf"[-\u00ad\u2010¬]?\s*{_NO_BREAK}[\s{_NO_BREAK}]*")


def local_name(element: Element) -> str:
    """Return an element's tag in lower case, without its namespace."""
    return element.tag.rpartition("}")[2].lower()


def names_annotator(description: str) -> bool:
    """Tell whether a role, an id or a description names a teacher, an interviewer or the like."""
    return bool(_ANNOTATOR_ROLE.search(description))


@dataclass
class RunningText:
    """Extracts the text of one document. It keeps track of the current hand, and of what it has left out."""

    skipped_tags: Collection[str]
    # For each id of a hand or a person that the header describes, whether that is someone other than the learner.
    is_other_by_id: Mapping[str, bool] = field(default_factory=dict)
    remarks: set[str] = field(default_factory=set)
    _is_other_hand: bool = False  # since the last <handShift>

    def read(self, element: Element) -> str:
        """Return an element's text, with a line for each block."""
        return tidy_lines(_HYPHENATION.sub("", "".join(self._pieces(element))))

    def _pieces(self, element: Element) -> Iterator[str]:
        yield self._learner_text(element.text, element)
        readings = [child for child in element if local_name(child) not in self.skipped_tags]
        for child in element:
            yield _separator_before(child)
            if local_name(child) == "handshift" and any(map(child.get, _HAND_SHIFT_ATTRIBUTES)):
                self._is_other_hand = self._names_other(child, *_HAND_SHIFT_ATTRIBUTES)
            if local_name(child) in self.skipped_tags:
                pass
            elif local_name(element) == "choice" and child is not readings[0]:
                self.remarks.add("alternatives")
            elif remark := self._reason_to_drop(child, element):
                self.remarks.add(remark)
            else:
                yield from self._pieces(child)
                yield "\n" if local_name(child) in _BLOCKS and child.get("break") != "no" else ""
            yield self._learner_text(child.tail, element)

    def _learner_text(self, text: str | None, parent: Element) -> str:
        """Treat line breaks in the source as spaces, and strip the white space around alternatives."""
        if text and text.strip() and self._is_other_hand:
            self.remarks.add("other-people")
            return " "
        return (text or "").strip() if local_name(parent) in _ALTERNATIVES else (text or "").replace("\n", " ")

    def _reason_to_drop(self, element: Element, parent: Element) -> str | None:
        """Return a remark for the writer's own deletion or someone else's words, and None for anything else."""
        name = local_name(element)
        if name in ("add", "del"):
            revisions = [element, parent] if local_name(parent) == "subst" else [element]
            is_by_other = any(self._names_other(revision, "hand", "resp") for revision in revisions)
            if name == "del":
                return None if is_by_other else "struck"
        else:
            is_by_other = name in _WRITTEN_BY_THEIR_HAND and self._names_other(element, "hand", "who")
        return "other-people" if is_by_other else None

    def _names_other(self, element: Element, *attributes: str) -> bool:
        """Tell whether one of these attributes points only to people other than the learner."""
        return any(
            ids and all(self.is_other_by_id.get(id_, names_annotator(id_)) for id_ in ids)
            for ids in (pointer_ids(element, attribute) for attribute in attributes)
        )


def pointer_ids(element: Element, attribute: str) -> list[str]:
    return [pointer.rpartition("#")[2] for pointer in element.get(attribute, "").split()]


def _separator_before(element: Element) -> str:
    if element.get("break") == "no":
        return _NO_BREAK
    if local_name(element) in _BLOCKS:
        return "\n"
    return " " if local_name(element) in _SPACE_SEPARATED else ""
