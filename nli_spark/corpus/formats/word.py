"""Word documents (.docx): the body's paragraphs, without comments, headers or footers."""

import io
from collections.abc import Iterator
from typing import Any

from nli_spark.corpus.files import ReadOptions, Record
from nli_spark.corpus.formats.markup import check_package
from nli_spark.corpus.formats.plain_text import one_text
from nli_spark.corpus.schema import REMARKS
from nli_spark.errors import InputError

_CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# A tracked insertion is a teacher's correction, and a text box is stored twice.
_PASSED_OVER = {"ins", "moveTo", "Fallback", "pPr"}


def parse(data: bytes, options: ReadOptions) -> list[Record]:
    from docx import Document

    try:
        check_package(data, options)
        body = Document(io.BytesIO(data)).element.body
    except InputError:
        raise
    except Exception:  # python-docx raises whatever the damage leads to
        raise InputError("this is not a whole .docx document, or it has a password. Save it again.") from None
    ((row, cells),) = one_text("".join(_as_written(body)), options)
    return [(row, cells | ({REMARKS: "tracked"} if body.xpath(".//w:ins | .//w:del") else {}))]


def _as_written(element: Any) -> Iterator[str]:
    name = str(element.tag).rpartition("}")[2]
    if name not in _PASSED_OVER:
        yield (element.text or "") if name in ("t", "delText") else _CHARACTERS.get(name, "")
        for child in element:
            yield from _as_written(child)
        yield "\n" if name == "p" else ""
