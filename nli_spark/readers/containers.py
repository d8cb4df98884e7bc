"""Unpacks compressed files and archives in memory, up to a size limit. Nothing is written to disk."""

import bz2
import gzip
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

import pyarrow as pa

from nli_spark.errors import InputError, quote_list
from nli_spark.settings.study import Limits

_CODECS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda file: pa.input_stream(file, compression="zstd"),
}
ARCHIVE_SUFFIX = re.compile(r"\.(?:zip|tar|tgz|tbz2?|txz|tzst|tar\.(?:gz|bz2|xz|zst))$", re.IGNORECASE)
COMPRESSION_SUFFIX = re.compile(rf"(?:{'|'.join(map(re.escape, _CODECS))})$", re.IGNORECASE)
_CHUNK_BYTES = 2**20
_TAR_HEADER_BYTES = 512
# A member's name, its unpacked size, and a function that opens it while its archive is open.
Member = tuple[str, int, Callable[[], Any]]


def open_decompressed(name: str, file: IO[bytes]) -> IO[bytes]:
    return _CODECS[name[name.rindex(".") :].lower()](file)


def read_chunks(stream: IO[bytes], limits: Limits) -> Iterator[bytes]:
    """Yield a stream's chunks and enforce the size limit, since a compressed file's true size is not known upfront."""
    size = 0
    while chunk := stream.read(_CHUNK_BYTES):
        size += len(chunk)
        _check_size(size, limits)
        yield chunk


def archive_members(name: str, file: IO[bytes], limits: Limits) -> Iterator[Member]:
    """Yield the regular files of a zip or tar archive, rejecting links, unsafe paths and duplicates.

    The size limit is checked against the headers, because neither zipfile nor tarfile unpacks more of a member than its
    header declares.
    """
    total_bytes = 0
    seen = set()
    for path, size, is_regular, opener in (
        _zip_entries(file) if name.lower().endswith(".zip") else _tar_entries(name, file)
    ):
        parts = [part for part in re.split(r"[/\\]", path) if part not in ("", ".")]
        if ".." in parts or re.match(r"[/\\]|[A-Za-z]:", path) or is_regular is False:
            raise InputError(f"the entry {quote_list([path])} is a link, or points outside the archive. Pack it again.")
        total_bytes += size + _TAR_HEADER_BYTES
        _check_size(total_bytes, limits)
        if is_regular:
            member_path = "/".join(parts)
            if member_path in seen:
                raise InputError(f"the archive holds {quote_list([member_path])} twice. Pack it again.")
            seen.add(member_path)
            yield member_path, size, opener


@contextmanager
def translate_unpack_errors() -> Iterator[None]:
    """Convert archive and decompression errors into an InputError."""
    try:
        yield
    except (zipfile.BadZipFile, tarfile.TarError, lzma.LZMAError, zlib.error, EOFError, NotImplementedError) as error:
        raise InputError(f"this cannot be unpacked ({str(error).splitlines()[0]}). Fetch or pack it again.") from None


def _zip_entries(file: IO[bytes]) -> Iterator[tuple[str, int, bool | None, Callable[[], Any]]]:
    """Yield (path, size, is_regular, opener) for each entry. `is_regular` is None for a folder and False for a link."""
    try:
        archive = zipfile.ZipFile(file, metadata_encoding="utf-8")  # macOS does not set the UTF-8 flag
    except UnicodeDecodeError:
        archive = zipfile.ZipFile(file)
    for entry in archive.infolist():
        if entry.flag_bits & 1:
            raise InputError("the archive has a password. Unpack it, and give the folder.")
        is_regular = None if entry.filename.endswith(("/", "\\")) else entry.external_attr >> 28 != 0o12
        yield entry.filename, entry.file_size, is_regular, partial(archive.open, entry)


def _tar_entries(name: str, file: IO[bytes]) -> Iterator[tuple[str, int, bool | None, Callable[[], Any]]]:
    is_zstd = name.lower().endswith("zst")  # tarfile supports zstd only from Python 3.14
    stream = _CODECS[".zst"](file) if is_zstd else file
    archive = tarfile.open(fileobj=stream, mode="r|" if is_zstd else "r")  # noqa: SIM115  # the caller closes the file
    for entry in archive:
        is_regular = None if entry.isdir() else entry.isfile()
        yield entry.name, entry.size, is_regular, partial(archive.extractfile, entry)
    # tarfile treats a missing or damaged header as the end of the archive. A real end is two blocks of zeros,
    # of which tarfile has read only the first.
    trailer = archive.fileobj.read(_CHUNK_BYTES) if archive.fileobj else b""
    if not trailer or any(trailer):
        raise tarfile.ReadError("it is cut short, damaged, or several archives joined")


def _check_size(size: int, limits: Limits) -> None:
    if size > limits.unpacked_mb * 2**20:
        raise InputError(
            f"it unpacks to more than the limit of {limits.unpacked_mb:,g} MB. Unpack it yourself, or raise "
            "limits.unpacked_mb with --set."
        )
