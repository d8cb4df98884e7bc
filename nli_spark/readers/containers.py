"""Compressed files and archives. They are unpacked in memory, within a limit, and never on to a disk."""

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

from nli_spark.errors import InputError, listing
from nli_spark.settings.study import Limits

_CODECS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda file: pa.input_stream(file, compression="zstd"),
}
ARCHIVE = re.compile(r"\.(?:zip|tar|tgz|tbz2?|txz|tzst|tar\.(?:gz|bz2|xz|zst))$", re.IGNORECASE)
COMPRESSED = re.compile(rf"(?:{'|'.join(map(re.escape, _CODECS))})$", re.IGNORECASE)
_CHUNK = 2**20
_TAR_HEADER = 512
# A member's name, its unpacked size, and a way to open it while its archive is open.
Member = tuple[str, int, Callable[[], Any]]


def decompressed(name: str, file: IO[bytes]) -> IO[bytes]:
    return _CODECS[name[name.rindex(".") :].lower()](file)


def chunks(stream: IO[bytes], limits: Limits) -> Iterator[bytes]:
    """A compressed file does not say its true size, so it is counted as it comes."""
    size = 0
    while chunk := stream.read(_CHUNK):
        size += len(chunk)
        _check(size, limits)
        yield chunk


def members(name: str, file: IO[bytes], limits: Limits) -> Iterator[Member]:
    """Neither library unpacks more of a member than its header declares."""
    size = 0
    seen = set()
    for path, length, is_plain, opener in _in_zip(file) if name.lower().endswith(".zip") else _in_tar(name, file):
        parts = [part for part in re.split(r"[/\\]", path) if part not in ("", ".")]
        if ".." in parts or re.match(r"[/\\]|[A-Za-z]:", path) or is_plain is False:
            raise InputError(f"the entry {listing([path])} is a link, or points outside the archive. Pack it again.")
        size += length + _TAR_HEADER
        _check(size, limits)
        if is_plain:
            inside = "/".join(parts)
            if inside in seen:
                raise InputError(f"the archive holds {listing([inside])} twice. Pack it again.")
            seen.add(inside)
            yield inside, length, opener


@contextmanager
def unpacking() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, tarfile.TarError, lzma.LZMAError, zlib.error, EOFError, NotImplementedError) as error:
        raise InputError(f"this cannot be unpacked ({str(error).splitlines()[0]}). Fetch or pack it again.") from None


def _in_zip(file: IO[bytes]) -> Iterator[tuple[str, int, bool | None, Callable[[], Any]]]:
    """The third value is None for a folder, and False for a link."""
    try:
        archive = zipfile.ZipFile(file, metadata_encoding="utf-8")  # a Mac does not set the flag that says so
    except UnicodeDecodeError:
        archive = zipfile.ZipFile(file)
    for entry in archive.infolist():
        if entry.flag_bits & 1:
            raise InputError("the archive has a password. Unpack it, and give the folder.")
        is_plain = None if entry.filename.endswith(("/", "\\")) else entry.external_attr >> 28 != 0o12
        yield entry.filename, entry.file_size, is_plain, partial(archive.open, entry)


def _in_tar(name: str, file: IO[bytes]) -> Iterator[tuple[str, int, bool | None, Callable[[], Any]]]:
    is_zstd = name.lower().endswith("zst")  # which tarfile knows only from Python 3.14
    stream = _CODECS[".zst"](file) if is_zstd else file
    archive = tarfile.open(fileobj=stream, mode="r|" if is_zstd else "r")  # noqa: SIM115  # the caller closes the file
    for entry in archive:
        is_plain = None if entry.isdir() else entry.isfile()
        yield entry.name, entry.size, is_plain, partial(archive.extractfile, entry)
    # tarfile takes a missing or damaged header for the end, which is two blocks of zeros. It has read the first.
    rest = archive.fileobj.read(_CHUNK) if archive.fileobj else b""
    if not rest or any(rest):
        raise tarfile.ReadError("it is cut short, damaged, or several archives joined")


def _check(size: int, limits: Limits) -> None:
    if size > limits.unpacked_mb * 2**20:
        raise InputError(
            f"it unpacks to more than the limit of {limits.unpacked_mb:,g} MB. Unpack it yourself, or raise "
            "limits.unpacked_mb with --set."
        )
