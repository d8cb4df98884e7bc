"""Reads an essay that is uploaded to the Try page. Its messages are for someone who has only a word processor."""

import posixpath
from dataclasses import replace
from typing import NamedTuple

from nli_spark.corpus.survey import LEFT_OUT
from nli_spark.errors import InputError, join_with_and
from nli_spark.readers import texts
from nli_spark.readers.conform import read_corpus_file
from nli_spark.readers.files import CorpusFile, ReadOptions
from nli_spark.readers.formats import plain_text
from nli_spark.readers.other_formats import is_unsupported_format

_PASTE = "open it, copy its text, and paste that into the box"
_LEFT_OUT = LEFT_OUT | {
    "header": "the lines of details, such as the writer's name, above the essay",
    "markup": "markup, such as HTML tags",
    "pictures": "pictures",
    "notes": "comments or footnotes",
    "margins": "the page's header or footer",
}
_TRACKED_NOTE = (
    "The document has tracked changes, and was read as it was before them: inserted text was left out, and deleted "
    "text was kept. To use the changed text, accept all changes in Word, save it and choose it again."
)
# A .docx file is a zip archive, which holds the names of its parts uncompressed.
_WORD_PARTS = {
    "pictures": [b"word/media/"],
    "notes": [b"word/comments.xml", b"word/footnotes.xml", b"word/endnotes.xml"],
    "margins": [b"word/header", b"word/footer"],
}


class Upload(NamedTuple):
    """The text of an uploaded file, with notes on what was left out of it."""

    text: str
    notes: list[str]


def read_upload(name: str, data: bytes, options: ReadOptions) -> Upload:
    """Extract a file's text without cleaning it, since it is then cleaned as pasted text is.

    The name only selects the parser.
    """
    suffix = posixpath.splitext(name)[1].lower()
    if is_unsupported_format(name):
        raise InputError(f"A {suffix} file cannot be read here. Save it as a Word document (.docx), or {_PASTE}.")
    uncleaned = options.file.model_copy(update={"markup": "keep", "remove": [], "word_breaks": False})
    file = CorpusFile(name, texts.PARSERS.get(suffix, plain_text.parse))
    try:
        documents = list(read_corpus_file(file, data, replace(options, file=uncleaned)))
    except UnicodeError:
        raise InputError(
            f"This file is not saved as Unicode (UTF-8), so some of its letters would be misread. Please {_PASTE}."
        ) from None
    except InputError:
        raise InputError(
            "This file could not be read. It may be damaged, too large, protected by a password, or not of the type "
            f"that its name suggests. Please {_PASTE}."
        ) from None
    if len(documents) != 1 or documents[0]["excluded"]:
        raise InputError(f"This file does not hold a single essay of a usual length. To try a part of it, {_PASTE}.")
    parts = [kind for kind, names in _WORD_PARTS.items() if suffix == ".docx" and any(map(data.__contains__, names))]
    return Upload(documents[0]["text"], describe_remarks(" ".join([documents[0]["remarks"] or "", *parts])))


def describe_remarks(remarks: str) -> list[str]:
    """Turn the remarks that a reader attached to one essay into notes on what was left out."""
    left_out = [description for remark, description in _LEFT_OUT.items() if remark in remarks.split()]
    notes = [f"Left out: {join_with_and(left_out, '; ')}."] if left_out else []
    return [*notes, _TRACKED_NOTE] if "tracked" in remarks.split() else notes
