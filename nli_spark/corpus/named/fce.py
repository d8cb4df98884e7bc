"""The CLC FCE scripts, as XML and as the JSON Lines of BEA-2019. An answer is a document."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from xml.etree.ElementTree import Element

from nli_spark.corpus.files import CorpusFile, Layout, ReadOptions, Record, stem
from nli_spark.corpus.formats import json_text
from nli_spark.corpus.formats.markup import parse_xml
from nli_spark.corpus.listing import Listing
from nli_spark.errors import InputError

_JSON = (".json", ".jsonl")
_SITTING = re.compile(r"(\d+_\d{4}_\d+)/[^/]*$")


def recognises(listing: Listing) -> bool:
    if any(b"<learner" in start for start in listing.beginnings_of(_scripts(listing))):
        return True
    return any(b'"script-s"' in start and b'"edits"' in start for start in listing.beginnings(*_JSON))


def layout(listing: Listing, options: ReadOptions) -> Layout:
    scripts = _scripts(listing)
    parts = []
    for name in scripts:
        sitting = _SITTING.search(f"{listing.root.name}/{name}")
        parts.append(CorpusFile(name, partial(parse_script, sitting and sitting[1])))
    for name in [] if scripts else listing.ending_in(*_JSON):
        split = re.search(r"(?<![a-z])(train|dev|test)(?![a-z])", stem(name).lower())
        parts.append(CorpusFile(name, parse_answers, {"split": split and split[1]}))
    return Layout(parts, codes={})


def _scripts(listing: Listing) -> list[str]:
    """outliers/ holds scripts that were scrambled on purpose, and prompts/ the questions."""
    return [name for name in listing.ending_in(".xml") if not {"outliers", "prompts"} & {*name.lower().split("/")}]


def _prompt(sitting: str | None, candidate: str, question: object) -> str | None:
    """Each sitting has its own questions. A candidate's id ends in the sitting, too."""
    sitting = sitting or "_".join(candidate.split("*")[1:])
    return "/".join(filter(None, [sitting, str(question).strip()])) if question else None


def parse_script(sitting: str | None, data: bytes, options: ReadOptions) -> Iterator[Record]:
    head = parse_xml(data, options).find("head")
    if head is None or not head.get("sortkey"):
        raise InputError("this is not an FCE script: it has no <head sortkey=...>. Move it out of the folder.")
    candidate = head.attrib["sortkey"]
    for number in (1, 2):
        answer = head.find(f".//answer{number}")
        if answer is not None:
            yield number, {
                "id": f"{candidate}-{number}",
                "text": "\n".join("".join(_as_written(part)).strip() for part in answer.iterfind("coded_answer/p")),
                "l1": head.findtext(".//personnel/language"),
                "author": candidate,
                "prompt": _prompt(sitting, candidate, answer.findtext("question_number")),
                "exam_score": answer.findtext("exam_score"),
            }  # fmt: skip


def _as_written(element: Element) -> Iterator[str]:
    """Everything outside the corrections, which are the <c> subtrees."""
    yield element.text or ""
    for child in element:
        if child.tag != "c":
            yield from _as_written(child)
        yield child.tail or ""


def parse_answers(data: bytes, options: ReadOptions) -> Iterator[Record]:
    answers: Counter[str] = Counter()
    for row, cells in json_text.parse(data, options):
        candidate = str(cells.get("id", ""))
        answers[candidate] += 1
        prompt = _prompt(None, candidate, cells.get("q"))
        yield row, cells | {"id": f"{candidate}-{answers[candidate]}", "author": candidate, "prompt": prompt}
