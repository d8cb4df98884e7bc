"""TOEFL11: the LDC release (LDC2014T06), and the layouts of the 2013 and 2017 shared tasks."""

import posixpath
import re
from collections.abc import Iterator

from nli_spark.errors import InputError
from nli_spark.readers.columns import normalise_column_name
from nli_spark.readers.files import CorpusFile, Layout, ReadOptions, stem
from nli_spark.readers.formats import delimited, plain_text
from nli_spark.readers.formats.grid import non_blank_rows
from nli_spark.readers.listing import Listing

L1_CODES = {
    "ARA": "Arabic", "DEU": "German", "FRA": "French", "HIN": "Hindi", "ITA": "Italian", "JPN": "Japanese",
    "KOR": "Korean", "SPA": "Spanish", "TEL": "Telugu", "TUR": "Turkish", "ZHO": "Chinese",
    "CHI": "Chinese", "FRE": "French", "GER": "German",
}  # fmt: skip

_INDEX_FILE = re.compile(r"(?:^|/)(?:index|(?:index-|labels\.)(train|dev|test)(?:ing)?)\.csv$", re.IGNORECASE)
# The 2017 task has transcripts of speech under the essays' own file names.
_TEXT_FILE = re.compile(r"^(?!.*speech)(?:.*/)?(original|tokenized)/[^/]+\.txt$", re.IGNORECASE)
_PROMPT_OR_CODE = re.compile(rf"\b(?:P[1-8]|{'|'.join(L1_CODES)})\b".encode())
_EMPTY_METADATA = {"l1": None, "prompt": None, "level": None, "split": None}


def recognises(listing: Listing) -> bool:
    metadata_files = filter(_INDEX_FILE.search, listing.sizes) if any(map(_TEXT_FILE.search, listing.sizes)) else []
    return any(
        _PROMPT_OR_CODE.search(head) for index_file in metadata_files for head in listing.sample_heads([index_file])
    )


def layout(listing: Listing, options: ReadOptions) -> Layout:
    metadata: dict[str, dict[str, str]] = {}
    # index.csv comes last, so that its labels win: the test split's own file may have none.
    metadata_files = sorted(filter(_INDEX_FILE.search, listing.sizes), key=lambda name: stem(name).lower() == "index")
    for index_file in metadata_files:
        split = (_INDEX_FILE.findall(index_file)[0] or "").lower()
        with listing.open(index_file, options.file.encoding) as file:
            for name, cells in _index_rows(options.decode(file.read()), options):
                metadata.setdefault(name, {}).update(cells | ({"split": split} if split else {}))

    versions: dict[str, dict[str, str]] = {"original": {}, "tokenized": {}}
    for name in listing.sizes:
        if match := _TEXT_FILE.search(name):
            versions[match[1].lower()][posixpath.basename(name)[:-4]] = name
    version_name = options.file.toefl11_texts or ("original" if versions["original"] else "tokenized")
    texts = versions[version_name]
    if not texts:
        raise InputError(
            f"{listing.root} has no texts in a folder {version_name!r}. Check the path and read.toefl11_texts."
        )
    files = [
        CorpusFile(
            name, plain_text.parse, {"id": essay_id, "author": essay_id} | _EMPTY_METADATA | metadata.get(essay_id, {})
        )
        for essay_id, name in texts.items()
    ]
    metadata_files += [name for version in versions.values() if version is not texts for name in version.values()]
    return Layout(
        files,
        L1_CODES,
        metadata_files,
        sorted(metadata.keys() - texts.keys()),
        [f"Read TOEFL11's {version_name} texts."],
    )


def _index_rows(text: str, options: ReadOptions) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each essay's name and metadata from an index file.

    The header and any cell may be missing, so each cell's field is inferred from its value.
    """
    separator = max(delimited.SEPARATORS, key=text.count)
    for _, (name, *cells) in non_blank_rows(delimited.parse_rows(text, separator, options)):
        if normalise_column_name(name) in ("filename", "testtakerid"):
            continue
        # The 2017 files give the speech prompt and then the essay's, which replaces it here.
        yield name.strip().removesuffix(".txt"), {_infer_field(cell): cell for cell in map(str.strip, cells) if cell}


def _infer_field(cell: str) -> str:
    if re.search(r"\d", cell):
        return "prompt"
    return "level" if cell.lower() in ("low", "medium", "high") else "l1"
