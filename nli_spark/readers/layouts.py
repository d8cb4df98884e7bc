"""Works out which files make up a corpus, and how each is parsed."""

import posixpath

from nli_spark.errors import InputError, quote_list
from nli_spark.readers import stored, tables, texts
from nli_spark.readers.containers import ARCHIVE_SUFFIX
from nli_spark.readers.files import Layout, ReadOptions
from nli_spark.readers.listing import Listing
from nli_spark.readers.named import fce, icle, icnale, merlin, pelic, toefl11
from nli_spark.readers.other_formats import remedy_for
from nli_spark.storage.locations import Location

# In the order in which they are tried.
FORMATS = {
    "annotated": stored,
    "toefl11": toefl11,
    "icnale": icnale,
    "pelic": pelic,
    "merlin": merlin,
    "icle": icle,
    "fce": fce,
    "texts": texts,
    "table": tables,
}
_DEFAULT_REMEDY = "Check the path and --format"


def find_layout(location: Location, files: Listing, options: ReadOptions) -> tuple[str, Listing, Layout]:
    """Detect the corpus format, and return its name, the file listing and the layout.

    Archives are opened only if no other corpus files are found, because an archive often sits beside its extracted
    contents.
    """
    if all(map(ARCHIVE_SUFFIX.search, files.sizes)) or not any(reader.recognises(files) for reader in FORMATS.values()):
        files = files.with_archives_opened()
    name = options.file.format
    if name == "auto":
        name = next((name for name, reader in FORMATS.items() if reader.recognises(files)), "table")
    layout = FORMATS[name].layout(files, options)
    if not layout.files:
        suffixes = sorted({posixpath.splitext(file)[1].lower() for file in files.sizes})
        remedy = (
            remedy_for(suffixes) if suffixes and options.file.format in ("auto", "texts", "table") else _DEFAULT_REMEDY
        )
        kinds = [f"that end in {quote_list(filter(None, suffixes))}"] if any(suffixes) else []
        kinds += ["with no suffix"] if "" in suffixes else []
        suffix_note = f", only files {' or '.join(kinds)}" if kinds else ""
        format_note = "" if options.file.format == "auto" else f" of the format {name!r}"
        raise InputError(f"Found no corpus{format_note} at {location}{suffix_note}. {remedy}.")
    return name, files, layout
