"""Word documents (.docx): the body's paragraphs, without comments, headers, footers or hidden text."""

import io
from collections.abc import Iterator
from typing import Any

from nli_spark.errors import InputError
from nli_spark.readers.files import ReadOptions, Record
from nli_spark.readers.formats.markup import checked_package
from nli_spark.readers.formats.plain_text import parse_single_text
from nli_spark.readers.schema import REMARKS

_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-", "txbxContent": "\n"}
# A tracked insertion is a teacher's correction, a text box is stored twice, and `rt` is a ruby annotation.
_SKIPPED_ELEMENTS = {"ins", "moveTo", "Fallback", "pPr", "rt"}
_ON = "[not(@w:val = '0' or @w:val = 'false' or @w:val = 'off')]"
# Word generates placeholder text, and headings for contents and bibliographies, in the author's own language.
_PLACEHOLDERS = f".//w:sdt[w:sdtPr/w:showingPlcHdr{_ON}]/w:sdtContent//w:t"
_MADE_BY_WORD = ".//w:sdt[w:sdtPr//w:docPartGallery[@w:val = 'Table of Contents' or @w:val = 'Bibliographies']]"


def parse(data: bytes, options: ReadOptions) -> list[Record]:
    from docx import Document

    try:
        document = Document(io.BytesIO(checked_package(data, options)))
        body, hiding = document.element.body, _hiding_styles(document.styles.element)
    except InputError:
        raise
    except Exception:  # python-docx raises whatever the damage leads to
        raise InputError("this is not a whole .docx document, or it has a password. Save it again.") from None
    if body.xpath(".//w:altChunk"):
        raise InputError("part of its text is an embedded file, such as HTML. Open it in Word, and save it again.")
    for unseen in [*body.xpath(f"{_PLACEHOLDERS} | {_MADE_BY_WORD}"), *_hidden_runs(body, hiding)]:
        unseen.clear()
    ((row, cells),) = parse_single_text("".join(_original_text(body)), options)
    return [(row, cells | ({REMARKS: "tracked"} if body.xpath(".//w:ins | .//w:del") else {}))]


def _hiding_styles(styles: Any) -> set[str]:
    hiding = set(styles.xpath(f"w:style[w:rPr/w:vanish{_ON}]/@w:styleId"))
    derived = styles.xpath("w:style[w:basedOn and not(w:rPr/w:vanish)]") if hiding else []
    while more := {style.styleId for style in derived if style.basedOn_val in hiding} - hiding:
        hiding |= more
    return hiding


def _hidden_runs(body: Any, hiding: set[str]) -> list[Any]:
    """Return the hidden runs. A run's own setting overrides its character style and its paragraph style."""
    hidden = body.xpath(f".//w:r[w:rPr/w:vanish{_ON}]")
    for run in body.xpath(".//w:r[not(w:rPr/w:vanish)]") if hiding else []:
        if hiding.intersection(run.xpath("w:rPr/w:rStyle/@w:val | ancestor::w:p[1]/w:pPr/w:pStyle/@w:val")):
            hidden.append(run)
    return hidden


def _original_text(element: Any) -> Iterator[str]:
    name = str(element.tag).rpartition("}")[2]
    if name not in _SKIPPED_ELEMENTS:
        yield (element.text or "") if name in ("t", "delText") else _CHARACTERS.get(name, "")
        for child in element:
            yield from _original_text(child)
        yield "\n" if name == "p" else ""
