"""TOEFL11: the LDC release (LDC2014T06), and the layouts of the 2013 and 2017 shared tasks."""

import posixpath
import re
from collections.abc import Iterator

from nli_spark.errors import InputError
from nli_spark.readers.columns import normalise_column_name
from nli_spark.readers.files import CorpusFile, Layout, ReadOptions, stem
from nli_spark.readers.formats import delimited, plain_text
from nli_spark.readers.formats.grid import filled
from nli_spark.readers.listing import Listing

CODES = {
    "ARA": "Arabic", "DEU": "German", "FRA": "French", "HIN": "Hindi", "ITA": "Italian", "JPN": "Japanese",
    "KOR": "Korean", "SPA": "Spanish", "TEL": "Telugu", "TUR": "Turkish", "ZHO": "Chinese",
    "CHI": "Chinese", "FRE": "French", "GER": "German",
}  # fmt: skip

_INDEX = re.compile(r"(?:^|/)(?:index|(?:index-|labels\.)(train|dev|test)(?:ing)?)\.csv$", re.IGNORECASE)
# The 2017 task has transcripts of speech under the essays' own file names.
_TEXT = re.compile(r"^(?!.*speech)(?:.*/)?(original|tokenized)/[^/]+\.txt$", re.IGNORECASE)
_PROMPT_OR_CODE = re.compile(rf"\b(?:P[1-8]|{'|'.join(CODES)})\b".encode())
_NOT_KNOWN = {"l1": None, "prompt": None, "level": None, "split": None}


def recognises(listing: Listing) -> bool:
    indexes = filter(_INDEX.search, listing.sizes) if any(map(_TEXT.search, listing.sizes)) else []
    return any(_PROMPT_OR_CODE.search(start) for index in indexes for start in listing.beginnings_of([index]))


def layout(listing: Listing, options: ReadOptions) -> Layout:
    known: dict[str, dict[str, str]] = {}
    # index.csv comes last, so that its labels win: the test split's own file may have none.
    indexes = sorted(filter(_INDEX.search, listing.sizes), key=lambda name: stem(name).lower() == "index")
    for index in indexes:
        split = (_INDEX.findall(index)[0] or "").lower()
        with listing.open(index, options.file.encoding) as file:
            for name, cells in _index_rows(options.decode(file.read()), options):
                known.setdefault(name, {}).update(cells | ({"split": split} if split else {}))

    versions: dict[str, dict[str, str]] = {"original": {}, "tokenized": {}}
    for name in listing.sizes:
        if match := _TEXT.search(name):
            versions[match[1].lower()][posixpath.basename(name)[:-4]] = name
    chosen = options.file.toefl11_texts or ("original" if versions["original"] else "tokenized")
    texts = versions[chosen]
    if not texts:
        raise InputError(f"{listing.root} has no texts in a folder {chosen!r}. Check the path and read.toefl11_texts.")
    parts = [
        CorpusFile(name, plain_text.parse, {"id": key, "author": key} | _NOT_KNOWN | known.get(key, {}))
        for key, name in texts.items()
    ]
    indexes += [name for version in versions.values() if version is not texts for name in version.values()]
    return Layout(parts, CODES, indexes, sorted(known.keys() - texts.keys()), [f"Read TOEFL11's {chosen} texts."])


def _index_rows(text: str, options: ReadOptions) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each essay's name and metadata from an index file.

    The header and any cell may be missing, so each cell's field is inferred from its value.
    """
    separator = max(delimited.SEPARATORS, key=text.count)
    for _, (name, *cells) in filled(delimited.rows(text, separator, options)):
        if normalise_column_name(name) in ("filename", "testtakerid"):
            continue
        # The 2017 files give the speech prompt and then the essay's, which replaces it here.
        yield name.strip().removesuffix(".txt"), {_field_of(cell): cell for cell in map(str.strip, cells) if cell}


def _field_of(cell: str) -> str:
    if re.search(r"\d", cell):
        return "prompt"
    return "level" if cell.lower() in ("low", "medium", "high") else "l1"
