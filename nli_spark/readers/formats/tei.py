"""TEI. Each <TEI> element is a document, whose header gives its metadata."""

import re
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from nli_spark.errors import InputError, quote_list
from nli_spark.readers.columns import field_for_column
from nli_spark.readers.files import Record
from nli_spark.readers.formats.running_text import (
    NON_LEARNER_TEI_TAGS,
    RunningText,
    local_name,
    names_annotator,
    pointer_ids,
)
from nli_spark.readers.languages import language_from_code
from nli_spark.readers.schema import REMARKS_COLUMN

_NAMING_ATTRIBUTES = ("type", "subtype", "level", "name", "n", "role", "ana", "usage", "key")
_CODE_ATTRIBUTES = ("tag", "ident", "value")
_NATIVE = re.compile(r"l1|(?:native|first)(?: language| speaker)?|mother ?tongue", re.IGNORECASE)
_XML_ID = "{http://www.w3.org/XML/1998/namespace}id"
_PEOPLE_AND_HANDS = ("person", "handnote", "respstmt", "editor", "persname", "name")
_WHAT_WAS_DONE_TO_IT = re.compile(r"corrected|marked|annotated|checked", re.IGNORECASE)
_LEARNER_ROLE = re.compile(
    r"learner|student|pupil|candidate|interviewee|informant|author|writer|lerne(?:r|nde)|schüler|alumn|apprenant|élève",
    re.IGNORECASE,
)


def recognises(head: bytes) -> bool:
    return bool(re.search(rb"<(?:\w+:)?(?:TEI|teiCorpus)\b", head.replace(b"\0", b"")))


def records(root: Element, speakers: Sequence[str]) -> list[Record]:
    """Return a record for each TEI document, or an empty list if the XML is not TEI."""
    documents = list(_documents(root, {}))
    parents = {child: parent for parent in root.iter() if local_name(parent) == "teicorpus" for child in parent}
    tei_records = []
    for row, (document, cells) in enumerate(documents, start=1):
        own_id = document.get(_XML_ID) if len(documents) > 1 else None
        is_other_by_id = _describe_people(document, parents)
        is_other_by_id |= _describe_speakers(document, is_other_by_id, speakers)
        reader = RunningText(NON_LEARNER_TEI_TAGS, is_other_by_id)
        text = "\n".join(reader.read(child) for child in document if local_name(child) == "text")
        cells = cells | {"text": text, REMARKS_COLUMN: " ".join(sorted(reader.remarks))}
        tei_records.append((row, cells | ({"id": own_id} if own_id else {})))
    return tei_records


def _describe_people(document: Element, parents: dict[Element, Element]) -> dict[str, bool]:
    """Return, for each hand or person whose role the headers give, whether that is someone other than the learner."""
    described: dict[str, Element] = {}
    ancestor: Element | None = document
    while ancestor is not None:
        header = _header(ancestor)
        elements = (element for element in header.iter() if local_name(element) in _PEOPLE_AND_HANDS)
        described = {element.get(_XML_ID) or element.get("id", ""): element for element in elements} | described
        ancestor = parents.get(ancestor)
    is_other_by_id = {}
    for id_, element in described.items():
        scribes = [described[scribe] for scribe in pointer_ids(element, "scribeRef") if scribe in described]
        roles = [is_other for is_other in map(_is_someone_else, [element, *scribes]) if is_other is not None]
        if roles:
            is_other_by_id[id_] = roles[0]
    return is_other_by_id


def _is_someone_else(element: Element) -> bool | None:
    """Tell whether a hand or person is described as someone other than the learner, or return None if it is unclear.

    Its attributes decide, or else the first clause that names a role. There the last role counts, as in "the student's
    teacher". A person's own text is not searched, because a learner may be a teacher by occupation.
    """
    if element.get("scope") in ("sole", "major"):
        return False
    prose = "" if local_name(element) == "person" else " ".join(element.itertext())
    clauses = [clause for clause in re.split(r"[,;.]", prose) if not _WHAT_WAS_DONE_TO_IT.search(clause)]
    for description in [
        *(element.get(name, "") for name in ("role", "scribe", "type")),
        *clauses,
        element.get(_XML_ID, ""),
    ]:
        for word in reversed(description.split()):
            if _LEARNER_ROLE.search(word):
                return False
            if names_annotator(word) and "correction" not in word.lower():  # anyone's hand may have corrections
                return True
    return True if local_name(element) in ("editor", "respstmt") else None


def _describe_speakers(document: Element, is_other_by_id: dict[str, bool], requested: Sequence[str]) -> dict[str, bool]:
    """Return, for each speaker of a transcript, whether that is someone other than its one learner."""
    utterances = (element for element in document.iter() if local_name(element) in ("u", "annotationblock"))
    speakers = list(dict.fromkeys(id_ for utterance in utterances for id_ in pointer_ids(utterance, "who")))
    candidates = [id_ for id_ in speakers if not is_other_by_id.get(id_, names_annotator(id_))]
    learners = [id_ for id_ in speakers if id_ in requested]
    learners = learners or [id_ for id_ in candidates if id_ in is_other_by_id] or candidates
    if len(learners) > 1:
        raise InputError(
            f"it is not clear which of the speakers {quote_list(learners)} is the learner in this TEI transcript. "
            "Give one id for each file with --set read.speakers=ID,ID, or give that <person> the role 'learner'."
        )
    return {id_: id_ not in learners for id_ in speakers}


def _header(element: Element) -> Element:
    return next((child for child in element if local_name(child) == "teiheader"), Element("teiHeader"))


def _documents(element: Element, inherited: dict[str, str]) -> Iterator[tuple[Element, dict[str, str]]]:
    """Yield each <TEI> element with its metadata.

    A document inherits the fields for which the corpus header gives a single value, except for the author, who is the
    compiler of the corpus.
    """
    metadata = _metadata(_header(element))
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
    people = (element for element in header.iter() if local_name(element) == "person")
    about_others = {element for person in people if _is_someone_else(person) for element in person.iter()}
    for element in (element for element in header.iter() if element not in about_others):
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
