"""ICLE v2 and v3: one text file for each essay. The tag on its first line reveals the label, and is removed."""

import re

from nli_spark.readers.columns import normalise_column_name
from nli_spark.readers.files import CorpusFile, Layout, ReadOptions, Record, stem
from nli_spark.readers.listing import Listing
from nli_spark.readers.metadata import find_metadata

L1_CODES = {
    "BG": "Bulgarian", "CN": "Chinese", "CZ": "Czech", "DB": "Dutch", "DN": "Dutch", "FIN": "Finnish",
    "FR": "French", "GE": "German", "IT": "Italian", "PO": "Polish", "RU": "Russian", "MOSC": "Russian",
    "SP": "Spanish", "SW": "Swedish", "FSW": "Swedish", "JP": "Japanese", "NO": "Norwegian", "TR": "Turkish",
    "TS": "Tswana",
}  # fmt: skip

_TAG = re.compile(r"<\s*ICLE[-\s]*([A-Z]*)[^<>\n]*>?", re.IGNORECASE)
_OTHER_FIRST_TAG = re.compile(r"\A\s*<([A-Z]{2})[^<>\n]*\d[^<>\n]*>")
_EDITORIAL_MARK = re.compile(r"<[R*][^<>\n]*>")
_FILE_NAME = re.compile(r"[A-Z]{4}\d{4}")
_FIELD_BY_COLUMN = {"l1": "l1", "nativelanguage": "l1", "llanguage": "l1", "title": "prompt"}


def recognises(listing: Listing) -> bool:
    heads = [head[:200].replace(b"\0", b"").decode("latin-1") for head in listing.sample_heads_by_suffix(".txt")]
    has_icle_names = all(_FILE_NAME.fullmatch(stem(name)) for name in listing.with_suffix(".txt"))
    return any(_TAG.search(head) or (has_icle_names and _OTHER_FIRST_TAG.match(head.lstrip("ï»¿"))) for head in heads)


def layout(listing: Listing, options: ReadOptions) -> Layout:
    texts = listing.with_suffix(".txt")
    metadata = find_metadata(listing, texts, options)
    files = []
    for name in texts:
        row = metadata.rows[name] if metadata else {}
        cells = {
            column: value
            for column, value in row.items()
            if normalise_column_name(column) not in ("id", "text", "l1", "prompt")
        }
        # If the metadata cell is empty, the code from the essay's tag is kept.
        cells |= {
            _FIELD_BY_COLUMN[normalise_column_name(key)]: value
            for key, value in row.items()
            if value and normalise_column_name(key) in _FIELD_BY_COLUMN
        }
        files.append(CorpusFile(name, parse, cells | {"id": stem(name)}))
    if metadata:
        return Layout(files, L1_CODES, metadata.tables)
    note = (
        "ICLE's labels were taken from each essay's tag, which names a country and not a language. To use the "
        "writers' L1s, put ICLE's metadata table in the corpus folder."
    )
    return Layout(files, L1_CODES, notes=[note])


def parse(data: bytes, options: ReadOptions) -> list[Record]:
    text = options.decode(data)
    tag = _TAG.search(text) or _OTHER_FIRST_TAG.match(text)
    text = _EDITORIAL_MARK.sub(" ", _OTHER_FIRST_TAG.sub("", _TAG.sub("", text)))
    return [(1, {"text": text, "l1": tag[1].upper() if tag else None, "prompt": None})]
