"""Recognises unsupported file formats, so that an error can name the format and say how to convert it."""

import posixpath
from collections.abc import Iterable
from typing import NamedTuple

from nli_spark.errors import InputError

_AS_DOCUMENT = "Save such documents as .docx or .txt"
_AS_TABLE = "Export it as CSV, with one row for each essay and with labels in place of codes"
_UNPACK = "Unpack it, and give the folder"
AS_CONLLU = "Convert it to CoNLL-U, which keeps the tags, or to a table with the words of one essay in each row"
_AS_CHAT = "Convert it to CHAT, or save the learner's words as plain text"
_RENAME = "Give it the suffix {}"


class Format(NamedTuple):
    name: str
    suffixes: str
    start: tuple[bytes, ...]
    remedy: str


_FORMATS = [
    Format("RTF", ".rtf", (b"{\\rtf",), _AS_DOCUMENT),
    Format("PDF", ".pdf", (b"%PDF-",), _AS_DOCUMENT),
    Format("a word processor's own format", ".doc .odt .pages .wpd .docm .dotx", (), _AS_DOCUMENT),
    Format("a spreadsheet's own format", ".xls .ods .numbers .xlsb .xlsm", (), "Save such tables as .xlsx or .csv"),
    Format("an old format of Word or Excel", "", (b"\xd0\xcf\x11\xe0",), "Save it as .docx or .xlsx"),
    Format("Stata's format", ".dta", (b"<stata_dta>",), _AS_TABLE),
    Format("SPSS's format", ".sav .zsav .por", (b"$FL2@", b"$FL3@"), _AS_TABLE),
    Format("SAS's format", ".sas7bdat .xpt", (), _AS_TABLE),
    Format("R's format", ".rds .rda .rdata", (), _AS_TABLE),
    Format("an SQLite database", ".sqlite .sqlite3 .db", (b"SQLite format 3\0",), _AS_TABLE),
    Format("a program's own store", ".pkl .pickle .h5 .hdf5 .npy .mdb .accdb .duckdb .avro .orc .sql", (), _AS_TABLE),
    Format("a vertical file, with a token on each line", ".vrt .vert .tt .conll .conllx .iob .bio", (), AS_CONLLU),
    Format("a transcript in tiers or subtitles", ".eaf .exb .textgrid .trs .srt .vtt", (), _AS_CHAT),
    Format("sound or pictures", ".wav .mp3 .mp4 .m4a .jpg .jpeg .png .tif .tiff", (), "Give transcripts as text"),
    Format("an archive", ".7z .rar .zip .tar .tgz .gz .bz2 .xz .zst", (b"7z\xbc\xaf", b"Rar!\x1a"), _UNPACK),
    Format("a zip archive or an Office file", "", (b"PK\x03\x04",), _RENAME.format(".zip, .docx or .xlsx")),
    Format("compressed with gzip", "", (b"\x1f\x8b",), _RENAME.format(".gz, after its own")),
    Format("Parquet or gzip by another suffix", ".pq .parq .gzip", (), _RENAME.format(".parquet, or .gz")),
    Format("Parquet", "", (b"PAR1\x15",), _RENAME.format(".parquet")),
]
_BINARY = (".docx", ".xlsx", ".parquet", ".arrow", ".feather")
_UNKNOWN = (
    "No format has such a suffix. If each is one plain text, pass --format texts, and if they are delimited tables, "
    "--format table. Otherwise export the essays as CSV"
)


def remedy_for(suffixes: Iterable[str]) -> str:
    """Return advice on how to make files with these suffixes readable."""
    known = (kind for suffix in suffixes for kind in _FORMATS if suffix in kind.suffixes.split())
    return next((f"That is {kind.name}, which is not read. {kind.remedy}" for kind in known), _UNKNOWN)


def is_unsupported_format(name: str) -> bool:
    """Tell whether a file has the suffix of a known but unsupported format."""
    suffix = posixpath.splitext(name)[1].lower()
    return any(suffix in kind.suffixes.split() for kind in _FORMATS)


def require_text(name: str, data: bytes) -> None:
    """Raise an error if a file's first bytes show that it is not plain text.

    The file may have been renamed, and its format's codes would otherwise be counted as words.
    """
    start = data[:100].removeprefix(b"\xef\xbb\xbf").lstrip()
    kind = next((kind for kind in _FORMATS if start.startswith(kind.start)), None)
    if kind and not name.lower().endswith(_BINARY):
        raise InputError(f"this is {kind.name}, and not plain text. {kind.remedy}.")
