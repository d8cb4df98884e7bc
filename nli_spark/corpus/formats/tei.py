"""TEI. Each <TEI> element is a document, whose header gives its metadata."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from nli_spark.corpus.cleaning import BLOCKS, NOT_THE_LEARNERS, tidy_lines
from nli_spark.corpus.columns import field_named
from nli_spark.corpus.files import ReadOptions, Record
from nli_spark.corpus.formats.markup import parse_xml
from nli_spark.errors import InputError

_NAMING_ATTRIBUTES = ("type", "subtype", "level", "name", "n", "role", "ana", "usage", "key")
_CODE_ATTRIBUTES = ("tag", "ident", "value")
_NATIVE = {"l1", "native", "first", "mothertongue"}
# In TEI, <c> is a character and not a correction.
_LEFT_OUT = (NOT_THE_LEARNERS - {"c"}) | {"front", "back", "fw"}


def recognises(start: bytes) -> bool:
    return bool(re.search(rb"<(?:\w+:)?(?:TEI|teiCorpus)\b", start.replace(b"\0", b"")))


def parse(data: bytes, options: ReadOptions) -> Iterator[Record]:
    documents = [element for element in parse_xml(data, options).iter() if _name(element) in ("tei", "tei.2")]
    if not documents:
        raise InputError("this XML has no <TEI> element. Move it out of the folder.")
    for number, document in enumerate(documents, start=1):
        parts = {_name(child): child for child in document}
        cells = _metadata(parts["teiheader"]) if "teiheader" in parts else {}
        own_id = document.get("{http://www.w3.org/XML/1998/namespace}id") if len(documents) > 1 else None
        text = tidy_lines("".join(_as_written(parts["text"]))) if "text" in parts else ""
        yield number, cells | ({"id": own_id} if own_id else {}) | {"text": text}


def _metadata(header: Element) -> dict[str, str]:
    """An element holds a field if it, or one of its attributes, has a usual name for that field."""
    found: dict[str, list[str]] = {}
    for element in header.iter():
        names = [element.get(attribute, "").lstrip("#") for attribute in _NAMING_ATTRIBUTES]
        is_native = _name(element) in ("langknown", "language") and _NATIVE & {name.lower() for name in names}
        field = "l1" if is_native else next(filter(None, map(field_named, [*names, _name(element)])), None)
        code = next(filter(None, map(element.get, _CODE_ATTRIBUTES)), "")
        value = " ".join("".join(element.itertext()).split()) or code
        if field in ("l1", "author", "prompt", "level", "l2") and value and _name(element) != "label":
            found.setdefault(field, []).append(value)
    return {field: ",".join(dict.fromkeys(values)) for field, values in found.items()}


def _as_written(element: Element) -> Iterator[str]:
    name = _name(element)
    if name not in _LEFT_OUT:
        # A line break in the file is only white space.
        yield ("\n" if name in BLOCKS else " " if name in ("w", "s") else "") + (element.text or "").replace("\n", " ")
        for child in element:
            yield from _as_written(child)
            yield (child.tail or "").replace("\n", " ")
        yield "\n" if name in BLOCKS else ""


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2].lower()
