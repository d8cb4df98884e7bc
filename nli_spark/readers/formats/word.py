"""Word documents (.docx): the body's paragraphs, without comments, headers, footers or hidden text."""

import io
from collections.abc import Iterator
from typing import Any

from nli_spark.errors import InputError
from nli_spark.readers.files import ReadOptions, Record
from nli_spark.readers.formats.markup import validate_package
from nli_spark.readers.formats.plain_text import parse_single_text
from nli_spark.readers.schema import REMARKS_COLUMN

_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-", "txbxContent": "\n"}
# A tracked insertion is a teacher's correction, a text box is stored twice, and `rt` is a ruby annotation.
_SKIPPED_ELEMENTS = {"ins", "moveTo", "Fallback", "pPr", "rt"}
_IS_ENABLED = "[not(@w:val = '0' or @w:val = 'false' or @w:val = 'off')]"
# Word generates placeholder text, and headings for contents and bibliographies, in the author's own language.
_PLACEHOLDERS = f".//w:sdt[w:sdtPr/w:showingPlcHdr{_IS_ENABLED}]/w:sdtContent//w:t"
_GENERATED_SECTIONS = ".//w:sdt[w:sdtPr//w:docPartGallery[@w:val = 'Table of Contents' or @w:val = 'Bibliographies']]"


def parse(data: bytes, options: ReadOptions) -> list[Record]:
    from docx import Document

    try:
        document = Document(io.BytesIO(validate_package(data, options)))
        body, hidden_styles = document.element.body, _hidden_style_ids(document.styles.element)
    except InputError:
        raise
    except Exception:  # python-docx raises whatever the damage leads to
        raise InputError("this is not a whole .docx document, or it has a password. Save it again.") from None
    if body.xpath(".//w:altChunk"):
        raise InputError("part of its text is an embedded file, such as HTML. Open it in Word, and save it again.")
    for element in [*body.xpath(f"{_PLACEHOLDERS} | {_GENERATED_SECTIONS}"), *_hidden_runs(body, hidden_styles)]:
        element.clear()
    ((row, cells),) = parse_single_text("".join(_original_text(body)), options)
    return [(row, cells | ({REMARKS_COLUMN: "tracked"} if body.xpath(".//w:ins | .//w:del") else {}))]


def _hidden_style_ids(styles: Any) -> set[str]:
    hidden_styles = set(styles.xpath(f"w:style[w:rPr/w:vanish{_IS_ENABLED}]/@w:styleId"))
    derived = styles.xpath("w:style[w:basedOn and not(w:rPr/w:vanish)]") if hidden_styles else []
    while new_styles := {style.styleId for style in derived if style.basedOn_val in hidden_styles} - hidden_styles:
        hidden_styles |= new_styles
    return hidden_styles


def _hidden_runs(body: Any, hidden_styles: set[str]) -> list[Any]:
    """Return the hidden runs. A run's own setting overrides its character style and its paragraph style."""
    hidden = body.xpath(f".//w:r[w:rPr/w:vanish{_IS_ENABLED}]")
    for run in body.xpath(".//w:r[not(w:rPr/w:vanish)]") if hidden_styles else []:
        if hidden_styles.intersection(run.xpath("w:rPr/w:rStyle/@w:val | ancestor::w:p[1]/w:pPr/w:pStyle/@w:val")):
            hidden.append(run)
    return hidden


def _original_text(element: Any) -> Iterator[str]:
    name = str(element.tag).rpartition("}")[2]
    if name not in _SKIPPED_ELEMENTS:
        yield (element.text or "") if name in ("t", "delText") else _CHARACTERS.get(name, "")
        for child in element:
            yield from _original_text(child)
        yield "\n" if name == "p" else ""
