"""The CLC FCE scripts, as XML and as the JSON Lines of BEA-2019. Each answer is one document."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import Any
from xml.etree.ElementTree import Element

from nli_spark.errors import InputError
from nli_spark.readers.files import CorpusFile, Layout, ReadOptions, Record, stem
from nli_spark.readers.formats import json_text
from nli_spark.readers.formats.markup import parse_xml
from nli_spark.readers.listing import Listing
from nli_spark.text.edits import EDITS_COLUMN, EDITS_OF_ANOTHER_TEXT, Edit, remap_edits, serialize_edits

_SCRIPT = re.compile(rb"<learner\b[^>]*>\s*<head\b")
_JSON_SUFFIXES = (".json", ".jsonl")
_CLOSING_MARK = re.compile(r" *[.,;:!?)]")
_OPENING_MARK = re.compile(r"""(?:\(|(?<!\S)["'“‘])\Z""")
_MAX_CUTTING_SHARE, _MAX_CUTTING_RUN = 0.2, 2
_SITTING = re.compile(r"(\d+_\d{4}_\d+)/[^/]*$")


def recognises(listing: Listing) -> bool:
    if any(_SCRIPT.search(head) for head in listing.sample_heads(_script_files(listing))):
        return True
    return any(b'"script-s"' in head and b'"edits"' in head for head in listing.sample_heads_by_suffix(*_JSON_SUFFIXES))


def layout(listing: Listing, options: ReadOptions) -> Layout:
    scripts = _script_files(listing)
    files = []
    for name in scripts:
        sitting = _SITTING.search(f"{listing.root.name}/{name}")
        files.append(CorpusFile(name, partial(parse_script, sitting and sitting[1])))
    for name in [] if scripts else listing.with_suffix(*_JSON_SUFFIXES):
        split = re.search(r"(?<![a-z])(train|dev|test)(?![a-z])", stem(name).lower())
        files.append(CorpusFile(name, parse_answers, {"split": split and split[1]}))
    skipped = [name for name in listing.sizes if _is_skipped(name)]
    return Layout(files, l1_codes={}, metadata_files=skipped)


def _script_files(listing: Listing) -> list[str]:
    return [name for name in listing.with_suffix(".xml") if not _is_skipped(name)]


def _is_skipped(name: str) -> bool:
    """Tell whether a file is in outliers/ (scripts scrambled on purpose), prompts/ (the questions) or dtd/."""
    return bool({"outliers", "prompts", "dtd"} & {*name.lower().split("/")})


def _prompt_id(sitting: str | None, candidate: str, question: object) -> str | None:
    """Return a prompt id made of the exam sitting and the question, since each sitting has its own questions.

    If the sitting is not given, it is taken from the end of the candidate's id.
    """
    sitting = sitting or "_".join(candidate.split("*")[1:])
    return "/".join(filter(None, [sitting, str(question).strip()])) if question else None


def parse_script(sitting: str | None, data: bytes, options: ReadOptions) -> Iterator[Record]:
    head = parse_xml(data, options).find("head")
    if head is None or not head.get("sortkey"):
        raise InputError("this is not an FCE script: it has no <head sortkey=...>. Move it out of the folder.")
    candidate = head.attrib["sortkey"]
    for answer_number in (1, 2):
        answer = head.find(f".//answer{answer_number}")
        if answer is not None:
            text, edits = _parse_answer(answer)
            yield answer_number, {
                "id": f"{candidate}-{answer_number}",
                "text": text,
                "l1": head.findtext(".//personnel/language"),
                "author": candidate,
                "prompt": _prompt_id(sitting, candidate, answer.findtext("question_number")),
                "exam_score": answer.findtext("exam_score"),
                "age": head.findtext(".//personnel/age"),
                "overall_score": head.findtext(".//candidate/score"),
                EDITS_COLUMN: serialize_edits(edits, text),
            }  # fmt: skip


def _parse_answer(answer: Element) -> tuple[str, list[Edit]]:
    """Return the learner's text and its edits, with spacing normalised so that it does not reveal the corrections."""
    text = ""
    edits: list[Edit] = []
    for paragraph in answer.iterfind("coded_answer/p"):
        text = _append_learner_text(text, paragraph, edits) + "\n"
    normalised = text
    for edit in sorted(edits, key=lambda edit: -edit.start):
        is_beside_a_mark = _CLOSING_MARK.match(normalised, edit.start) or _OPENING_MARK.search(normalised[: edit.start])
        if edit.start == edit.end and is_beside_a_mark:
            normalised = normalised[: edit.start].rstrip(" ") + normalised[edit.start :].lstrip(" ")
    normalised = "\n".join(" ".join(line.split()) for line in normalised.split("\n")).strip()
    return normalised, remap_edits(edits, text, normalised)


def _append_learner_text(text: str, element: Element, edits: list[Edit]) -> str:
    """Return `text` extended by the learner's words in `element`, and add its corrections (<c>) to `edits`."""
    start, edit_index = len(text), len(edits)
    text += element.text or ""
    for child in element:
        text = text if child.tag == "c" else _append_learner_text(text, child, edits)
        text += child.tail or ""
    if element.tag == "NS":
        corrections = element.findall("c")
        is_corrected = bool(corrections) or element.find("i") is not None
        correction = "".join(map(_corrected_text, corrections)) if is_corrected else None
        edits.insert(edit_index, Edit(start, len(text), correction, element.get("type")))
    return text


def _corrected_text(element: Element) -> str:
    child_texts = (("" if child.tag == "i" else _corrected_text(child)) + (child.tail or "") for child in element)
    return "".join([element.text or "", *child_texts])


def parse_answers(data: bytes, options: ReadOptions) -> Iterator[Record]:
    answer_counts: Counter[str] = Counter()
    records = list(json_text.parse(data, options))
    edits = [_first_annotator_edits(cells.get("edits")) for _, cells in records]
    texts = [str(cells.get("text")) for _, cells in records]
    for (row, cells), text_edits, is_stale in zip(records, edits, _have_stale_offsets(texts, edits), strict=True):
        candidate = str(cells.get("id", ""))
        answer_counts[candidate] += 1
        metadata = {"id": f"{candidate}-{answer_counts[candidate]}", "author": candidate}
        metadata["prompt"] = _prompt_id(None, candidate, cells.get("q")) or ""
        serialized = None if text_edits is None else json.dumps(text_edits)
        yield row, cells | metadata | {EDITS_COLUMN: EDITS_OF_ANOTHER_TEXT if is_stale else serialized}


def _first_annotator_edits(by_annotator: Any) -> list[Any] | None:
    """Return the first annotator's edits. Each edit is [start, end, correction, type]."""
    match by_annotator:
        case [[_, list(edits)], *_]:
            return edits
        case []:
            return []
    return None


def _have_stale_offsets(texts: list[str], edits: list[list[Any] | None]) -> list[bool]:
    """Tell for each text whether it was changed after its edits' offsets were counted.

    Annotators nearly always mark whole words, and a shifted span nearly always cuts one. So the sign is many such
    spans in one text, or any in a file where they are common.
    """
    flags = [
        [_cuts_a_word(text, edit) for edit in text_edits or []] for text, text_edits in zip(texts, edits, strict=True)
    ]
    are_common = sum(map(sum, flags)) > max(_MAX_CUTTING_RUN, _MAX_CUTTING_SHARE * sum(map(len, flags)))
    return [any(text_flags) if are_common else _has_many(text_flags) for text_flags in flags]


def _has_many(flags: list[bool]) -> bool:
    longest_run = max((len(list(run)) for flag, run in groupby(flags) if flag), default=0)
    return longest_run > _MAX_CUTTING_RUN or sum(flags) > max(1, len(flags) / 2)


def _cuts_a_word(text: str, edit: Any) -> bool:
    try:
        offsets = int(edit[0]), int(edit[1])
    except (TypeError, ValueError, LookupError):  # a malformed edit is reported where the edits are used
        return False
    return any(0 < offset < len(text) and text[offset - 1 : offset + 1].isalpha() for offset in offsets)
