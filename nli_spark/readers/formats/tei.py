"""TEI. Each <TEI> element is a document, whose header gives its metadata."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from nli_spark.readers.columns import field_for_column
from nli_spark.readers.files import Record
from nli_spark.readers.formats.running_text import NON_LEARNER_TEI_TAGS, local_name, running_text
from nli_spark.readers.languages import language_from_code

_NAMING_ATTRIBUTES = ("type", "subtype", "level", "name", "n", "role", "ana", "usage", "key")
_CODE_ATTRIBUTES = ("tag", "ident", "value")
_NATIVE = re.compile(r"l1|(?:native|first)(?: language| speaker)?|mother ?tongue", re.IGNORECASE)


def recognises(head: bytes) -> bool:
    return bool(re.search(rb"<(?:\w+:)?(?:TEI|teiCorpus)\b", head.replace(b"\0", b"")))


def records(root: Element) -> list[Record]:
    """Return a record for each TEI document, or an empty list if the XML is not TEI."""
    documents = list(_documents(root, {}))
    tei_records = []
    for row, (document, cells) in enumerate(documents, start=1):
        own_id = document.get("{http://www.w3.org/XML/1998/namespace}id") if len(documents) > 1 else None
        texts = (running_text(child, NON_LEARNER_TEI_TAGS) for child in document if local_name(child) == "text")
        tei_records.append((row, cells | ({"id": own_id} if own_id else {}) | {"text": "\n".join(texts)}))
    return tei_records


def _documents(element: Element, inherited: dict[str, str]) -> Iterator[tuple[Element, dict[str, str]]]:
    """Yield each <TEI> element with its metadata.

    A document inherits the fields for which the corpus header gives a single value, except for the author, who is the
    compiler of the corpus.
    """
    header = next((child for child in element if local_name(child) == "teiheader"), None)
    metadata = _metadata(header) if header is not None else {}
    if local_name(element) in ("tei", "tei.2"):
        yield element, inherited | {field: ",".join(values) for field, values in metadata.items()}
        return
    corpus_metadata = {field: values[0] for field, values in metadata.items() if len(values) == 1 and field != "author"}
    for child in element:
        yield from _documents(child, inherited | corpus_metadata)


def _metadata(header: Element) -> dict[str, list[str]]:
    """Return the values of each field in a TEI header.

    An element holds a field if its tag, or the value of one of its naming attributes, is a usual name for that field.
    """
    values_by_field: dict[str, list[str]] = {}
    for element in header.iter():
        names = [element.get(attribute, "").lstrip("#") for attribute in _NAMING_ATTRIBUTES]
        field = next(filter(None, map(field_for_column, [*names, local_name(element)])), None)
        code = next(filter(None, map(element.get, _CODE_ATTRIBUTES)), "")
        content = " ".join("".join(element.itertext()).split())
        value = content or code
        if local_name(element) in ("langknown", "language"):
            # The code names the language, and the content is any remark on it.
            is_native = bool(_NATIVE.fullmatch(content))
            value = language_from_code(code.partition("-")[0]) or (code if is_native else value)
            field = "l1" if is_native or any(map(_NATIVE.fullmatch, names)) else field
        if field in ("l1", "author", "prompt", "level", "l2") and value and local_name(element) != "label":
            values_by_field.setdefault(field, []).append(value)
    return {field: list(dict.fromkeys(values)) for field, values in values_by_field.items()}
