"""MERLIN: text files that start with `Key: value` lines."""

import re

from nli_spark.errors import InputError
from nli_spark.readers.files import CorpusFile, Layout, ReadOptions, Record, stem
from nli_spark.readers.listing import Listing

_KEY_BY_FIELD = {"author": "Author ID", "l1": "Mother tongue", "prompt": "Task", "level": "Overall CEFR rating"}
_MISSING_VALUES = {"not reported", "other", "empty", "unrated"}
_TEXT_START = re.compile(r"^Learner text:", re.MULTILINE)
# Some downloads follow the text with corrected versions of it.
_TEXT_END = re.compile(r"^(?:-{8,}\s*)?(?:Target hypothesis \d|No target hypothesis)", re.MULTILINE | re.IGNORECASE)


def recognises(listing: Listing) -> bool:
    if _release_files(listing):
        return True
    return any(
        b"Mother tongue:" in head and b"Learner text:" in head for head in listing.sample_heads_by_suffix(".txt")
    )


def layout(listing: Listing, options: ReadOptions) -> Layout:
    texts = _release_files(listing) or listing.with_suffix(".txt")
    return Layout([CorpusFile(name, parse, {"id": stem(name)}) for name in texts], l1_codes={})


def _release_files(listing: Listing) -> list[str]:
    return [name for name in listing.with_suffix(".txt") if "meta_ltext" in name.split("/")]


def parse(data: bytes, options: ReadOptions) -> list[Record]:
    header, *text = _TEXT_START.split(options.decode(data), maxsplit=1)
    if not text:
        raise InputError("this is not a MERLIN text: it has no line 'Learner text:'. Move it out of the folder.")
    pairs = (map(str.strip, line.split(":", 1)) for line in header.splitlines() if ":" in line)
    cells = {key: None if value.lower() in _MISSING_VALUES else value for key, value in pairs}
    cells |= {field: cells.get(key) for field, key in _KEY_BY_FIELD.items()}
    return [(1, cells | {"language": cells.get("Test language"), "text": _TEXT_END.split(text[0])[0]})]
