"""Word documents (.docx): the body's paragraphs, without comments, headers, footers, or hidden or struck text."""

import io
import re
from collections.abc import Container, Iterator
from typing import Any

from nli_spark.errors import InputError
from nli_spark.readers.files import ReadOptions, Record
from nli_spark.readers.formats.markup import validate_package
from nli_spark.readers.formats.plain_text import parse_single_text
from nli_spark.readers.inline_markup import close_gaps, gap_left_by
from nli_spark.readers.schema import REMARKS_COLUMN

_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-", "txbxContent": "\n"}
# A tracked insertion is a teacher's correction, a text box is stored twice, and `rt` is a ruby annotation.
_SKIPPED_ELEMENTS = {"ins", "moveTo", "Fallback", "pPr", "rt"}
_IS_ENABLED = "[not(@w:val = '0' or @w:val = 'false' or @w:val = 'off')]"
# Word generates placeholder text, and headings for contents and bibliographies, in the author's own language.
_PLACEHOLDERS = f".//w:sdt[w:sdtPr/w:showingPlcHdr{_IS_ENABLED}]/w:sdtContent//w:t"
_GENERATED_SECTIONS = ".//w:sdt[w:sdtPr//w:docPartGallery[@w:val = 'Table of Contents' or @w:val = 'Bibliographies']]"
_GENERATED_FIELD = re.compile(r"\s*(?:TOC|BIBLIOGRAPHY|ADDIN (?:ZOTERO_BIBL|EN\.REFLIST|Mendeley Bibliography))\b")
_CONTENTS_STYLE_NAME = re.compile(r"toc (?:\d|heading)", re.IGNORECASE)
_NAMESPACE = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"


def parse(data: bytes, options: ReadOptions) -> list[Record]:
    from docx import Document

    try:
        document = Document(io.BytesIO(validate_package(data, options)))
        body, styles = document.element.body, document.styles.element
    except InputError:
        raise
    except Exception:  # python-docx raises whatever the damage leads to
        raise InputError("this is not a whole .docx document, or it has a password. Save it again.") from None
    if body.xpath(".//w:altChunk"):
        raise InputError("part of its text is an embedded file, such as HTML. Open it in Word, and save it again.")
    # A run that was struck by a tracked change of format is part of the original text.
    left_out = {
        "contents": [*body.xpath(_GENERATED_SECTIONS), *_generated_fields(body), *_contents_paragraphs(body, styles)],
        "struck": [
            run
            for effect in ("strike", "dstrike")
            for run in _runs_with(effect, body, styles)
            if not run.xpath(f"w:rPr/w:rPrChange[not(w:rPr/w:{effect})]")
        ],
    }
    remarks = [remark for remark, elements in left_out.items() if any(map(_has_words, elements))]
    for element in [*body.xpath(_PLACEHOLDERS), *_runs_with("vanish", body, styles), *left_out["contents"]]:
        element.clear()
    text = close_gaps("".join(_original_text(body, set(left_out["struck"]))))
    ((row, cells),) = parse_single_text(text, options)
    remarks += ["tracked"] if body.xpath(".//w:ins | .//w:del") else []
    return [(row, cells | {REMARKS_COLUMN: " ".join([cells.get(REMARKS_COLUMN, ""), *remarks])})]


def _has_words(element: Any) -> bool:
    return any(piece.strip() for piece in _original_text(element))


def _generated_fields(body: Any) -> Iterator[Any]:
    """Yield the parts of each field that holds a table of contents or a bibliography.

    A complex field is a series of runs between two marks, which may span paragraphs and hold other fields.
    """
    for field in body.xpath(".//w:fldSimple"):
        if _GENERATED_FIELD.match(field.get(f"{_NAMESPACE}instr", "")):
            yield field
    open_fields: list[tuple[list[str], list[Any]]] = []  # each one's instruction and runs so far
    for run in body.xpath(".//w:r") if body.xpath(".//w:fldChar") else []:
        for child in run:
            mark = child.get(f"{_NAMESPACE}fldCharType")
            if mark == "begin":
                open_fields.append(([], []))
            elif open_fields and child.tag == f"{_NAMESPACE}instrText":
                open_fields[-1][0].append(child.text or "")
            elif open_fields and mark == "end":
                instruction, runs = open_fields.pop()
                yield from runs if _GENERATED_FIELD.match("".join(instruction)) else []
        for _, runs in open_fields:
            runs.append(run)


def _contents_paragraphs(body: Any, styles: Any) -> list[Any]:
    """Return the paragraphs that are styled as a table of contents. Style names are English in every Word."""
    style_ids = {
        style.styleId for style in styles.xpath("w:style") if _CONTENTS_STYLE_NAME.fullmatch(style.name_val or "")
    }
    return [paragraph for paragraph in body.xpath(".//w:p[w:pPr/w:pStyle]") if paragraph.style in style_ids]


def _runs_with(effect: str, body: Any, styles: Any) -> list[Any]:
    """Return the runs that have a font effect. A run's own setting overrides its character and paragraph styles."""
    style_ids = set(styles.xpath(f"w:style[w:rPr/w:{effect}{_IS_ENABLED}]/@w:styleId"))
    derived = styles.xpath(f"w:style[w:basedOn and not(w:rPr/w:{effect})]") if style_ids else []
    while new_ids := {style.styleId for style in derived if style.basedOn_val in style_ids} - style_ids:
        style_ids |= new_ids
    runs = body.xpath(f".//w:r[w:rPr/w:{effect}{_IS_ENABLED}]")
    for run in body.xpath(f".//w:r[not(w:rPr/w:{effect})]") if style_ids else []:
        if style_ids.intersection(run.xpath("w:rPr/w:rStyle/@w:val | ancestor::w:p[1]/w:pPr/w:pStyle/@w:val")):
            runs.append(run)
    return runs


def _original_text(element: Any, struck_runs: Container[Any] = ()) -> Iterator[str]:
    name = str(element.tag).rpartition("}")[2]
    if element in struck_runs:
        yield gap_left_by("".join(_original_text(element)))
    elif name not in _SKIPPED_ELEMENTS:
        yield (element.text or "") if name in ("t", "delText") else _CHARACTERS.get(name, "")
        for child in element:
            yield from _original_text(child, struck_runs)
        yield "\n" if name == "p" else ""
