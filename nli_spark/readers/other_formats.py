"""Recognises unsupported file formats, so that an error can name the format and say how to convert it."""

import posixpath
from collections.abc import Iterable
from typing import NamedTuple

from nli_spark.errors import InputError

_DOCUMENT_REMEDY = "Save such documents as .docx or .txt"
_TABLE_REMEDY = "Export it as CSV, with one row for each essay and with labels in place of codes"
_ARCHIVE_REMEDY = "Unpack it, and give the folder"
CONLLU_REMEDY = "Convert it to CoNLL-U, which keeps the tags, or to a table with the words of one essay in each row"
_TRANSCRIPT_REMEDY = "Convert it to CHAT, or save the learner's words as plain text"
_SUFFIX_REMEDY = "Give it the suffix {}"


class Format(NamedTuple):
    """A file format that cannot be read, with how to recognise it and advice for the user."""

    name: str
    suffixes: str  # separated by spaces
    magic_bytes: tuple[bytes, ...]
    remedy: str


_FORMATS = [
    Format("RTF", ".rtf", (b"{\\rtf",), _DOCUMENT_REMEDY),
    Format("PDF", ".pdf", (b"%PDF-",), _DOCUMENT_REMEDY),
    Format("a word processor's own format", ".doc .odt .pages .wpd .docm .dotx", (), _DOCUMENT_REMEDY),
    Format("a spreadsheet's own format", ".xls .ods .numbers .xlsb .xlsm", (), "Save such tables as .xlsx or .csv"),
    Format("an old format of Word or Excel", "", (b"\xd0\xcf\x11\xe0",), "Save it as .docx or .xlsx"),
    Format("Stata's format", ".dta", (b"<stata_dta>",), _TABLE_REMEDY),
    Format("SPSS's format", ".sav .zsav .por", (b"$FL2@", b"$FL3@"), _TABLE_REMEDY),
    Format("SAS's format", ".sas7bdat .xpt", (), _TABLE_REMEDY),
    Format("R's format", ".rds .rda .rdata", (), _TABLE_REMEDY),
    Format("an SQLite database", ".sqlite .sqlite3 .db", (b"SQLite format 3\0",), _TABLE_REMEDY),
    Format(
        "a program's own data format",
        ".pkl .pickle .h5 .hdf5 .npy .mdb .accdb .duckdb .avro .orc .sql",
        (),
        _TABLE_REMEDY,
    ),
    Format("a vertical file, with a token on each line", ".vrt .vert .tt .conll .conllx .iob .bio", (), CONLLU_REMEDY),
    Format("a transcript in tiers or subtitles", ".eaf .exb .textgrid .trs .srt .vtt", (), _TRANSCRIPT_REMEDY),
    Format("sound or pictures", ".wav .mp3 .mp4 .m4a .jpg .jpeg .png .tif .tiff", (), "Give transcripts as text"),
    Format("an archive", ".7z .rar .zip .tar .tgz .gz .bz2 .xz .zst", (b"7z\xbc\xaf", b"Rar!\x1a"), _ARCHIVE_REMEDY),
    Format("a zip archive or an Office file", "", (b"PK\x03\x04",), _SUFFIX_REMEDY.format(".zip, .docx or .xlsx")),
    Format(
        "compressed with gzip",
        "",
        (b"\x1f\x8b",),
        _SUFFIX_REMEDY.format(".gz after its present one, as in essays.csv.gz"),
    ),
    Format("Parquet or gzip with an unusual suffix", ".pq .parq .gzip", (), _SUFFIX_REMEDY.format(".parquet, or .gz")),
    Format("Parquet", "", (b"PAR1\x15",), _SUFFIX_REMEDY.format(".parquet")),
]
_BINARY_SUFFIXES = (".docx", ".xlsx", ".parquet", ".arrow", ".feather")
_UNKNOWN_SUFFIX_REMEDY = (
    "The format cannot be told from the suffix. If each file is one plain text, pass --format texts, and if they are "
    "tables with commas or tabs between the cells, pass --format table. Otherwise export the essays as CSV"
)


def remedy_for(suffixes: Iterable[str]) -> str:
    """Return advice on how to make files with these suffixes readable."""
    matches = (kind for suffix in suffixes for kind in _FORMATS if suffix in kind.suffixes.split())
    return next(
        (f"That is {kind.name}, which nli-spark cannot read. {kind.remedy}" for kind in matches), _UNKNOWN_SUFFIX_REMEDY
    )


def is_unsupported_format(name: str) -> bool:
    """Tell whether a file has the suffix of a known but unsupported format."""
    suffix = posixpath.splitext(name)[1].lower()
    return any(suffix in kind.suffixes.split() for kind in _FORMATS)


def require_text(name: str, data: bytes) -> None:
    """Raise an error if a file's first bytes show that it is not plain text.

    The file may have been renamed, and its format's codes would otherwise be counted as words.
    """
    head = data[:100].removeprefix(b"\xef\xbb\xbf").lstrip()
    kind = next((kind for kind in _FORMATS if head.startswith(kind.magic_bytes)), None)
    if kind and not name.lower().endswith(_BINARY_SUFFIXES):
        raise InputError(f"this is {kind.name}, and not plain text. {kind.remedy}.")
