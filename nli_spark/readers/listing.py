"""Lists and opens the files under a path, including compressed files and the members of archives."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import IO

from nli_spark.errors import InputError, quote_list
from nli_spark.readers.containers import (
    ARCHIVE_SUFFIX,
    COMPRESSION_SUFFIX,
    archive_members,
    open_decompressed,
    read_chunks,
    translate_unpack_errors,
)
from nli_spark.readers.files import translate_read_errors
from nli_spark.settings.study import Limits
from nli_spark.storage.locations import Location

# Files that operating systems, archivers, Spark and Excel leave behind, and a corpus's README and licence.
_NOT_DATA = re.compile(
    r"(?:^|/)(?:\.|~\$|__MACOSX/|_temporary/|_[a-z_]*(?:SUCCESS|metadata|committed|started)[^/.]*$"
    r"|(?:thumbs\.db|desktop\.ini|dataset_(?:infos?|dict)\.json|[^/]+\.run\.json)$"
    r"|(?:[^/]*readme|licen[cs]e|changelog|copying|(?-i:[^/]*LICEN[CS]E))(?:\.[a-z]+)?$)",
    re.IGNORECASE,
)
# Table formats that keep outdated files beside the current ones. Each is recognised by its transaction log.
_VERSIONED_TABLES = {
    "Delta": re.compile(r"(?:^|/)_delta_log/"),
    "Iceberg": re.compile(r"(?:^|/)metadata/[^/]*\.metadata\.json$"),
    "Hudi": re.compile(r"(?:^|/)\.hoodie/"),
}
_TYPICAL_COMPRESSION_RATIO = 4


@dataclass(frozen=True)
class Listing:
    """The data files under a root location, with their uncompressed names and sizes."""

    root: Location
    sizes: dict[str, int]  # by each file's name once unpacked
    limits: Limits
    # Maps a packed file to its container and its path inside it. The path is None for a single compressed file.
    packed: dict[str, tuple[str, str | None]] = field(default_factory=dict)

    def with_suffix(self, *suffixes: str) -> list[str]:
        return [name for name in self.sizes if name.lower().endswith(suffixes)]

    @contextmanager
    def open(self, name: str, encoding: str = "utf-8") -> Iterator[IO[bytes]]:
        """Open a file, unpacking it if necessary. Read errors raised inside the block are prefixed with its path."""
        container, member = self.packed.get(name, (name, None))
        with (
            translate_read_errors(str(self.root / name), encoding),
            translate_unpack_errors(),
            (self.root / container).open() as file,
        ):
            if member:
                yield next(
                    opener() for path, _, opener in archive_members(container, file, self.limits) if path == member
                )
            else:
                yield open_decompressed(container, file) if name in self.packed else file

    def sample_heads_by_suffix(self, *suffixes: str) -> Iterator[bytes]:
        """Yield the first bytes of a few files with these suffixes, sampled evenly across the listing."""
        return self.sample_heads(self.with_suffix(*suffixes))

    def sample_heads(self, names: list[str]) -> Iterator[bytes]:
        """Yield the first 64 KiB of up to three of these files, sampled evenly."""
        for name in names[:: len(names) // 3 + 1]:
            with self.open(name) as file:
                head = file.read(2**16)
            yield head

    def with_archives_opened(self) -> "Listing":
        """Return a listing in which each archive is replaced by its members.

        The members appear in a folder named after the archive, unless the archive is the only file.
        """
        sizes = dict(self.sizes)
        packed = dict(self.packed)
        for name in filter(ARCHIVE_SUFFIX.search, self.sizes):
            del sizes[name]
            folder = "" if len(self.sizes) == 1 else ARCHIVE_SUFFIX.sub("/", name)
            with self.open(name) as file:
                member_sizes = {path: size for path, size, _ in archive_members(name, file, self.limits)}
            for path in _data_files(member_sizes, self.root / name):
                sizes[folder + path] = member_sizes[path]
                packed[folder + path] = (name, path)
        return replace(self, sizes=dict(sorted(sizes.items())), packed=packed)


def list_files(location: Location, limits: Limits) -> Listing:
    with translate_read_errors(str(location)):
        exists = location.exists()
    if not exists:
        raise InputError(f"There is nothing at {location}. Check the path.")
    with translate_read_errors(str(location)):
        is_folder = location.is_dir()
        stored_sizes = location.file_sizes() if is_folder else {location.name: location.size()}
    files = Listing(location if is_folder else location.parent, {}, limits)
    for name in _data_files(stored_sizes, location) if is_folder else stored_sizes:
        unpacked_name = name if ARCHIVE_SUFFIX.search(name) else COMPRESSION_SUFFIX.sub("", name)
        # It is not compressed, or a decompressed copy exists too.
        if unpacked_name in stored_sizes or unpacked_name in files.sizes:
            files.sizes[name] = stored_sizes[name]
            continue
        files.packed[unpacked_name] = (name, None)
        files.sizes[unpacked_name] = stored_sizes[name] * _TYPICAL_COMPRESSION_RATIO
        if files.root.is_local:
            with files.open(unpacked_name) as stream:
                files.sizes[unpacked_name] = sum(map(len, read_chunks(stream, limits)))
    return files


def _data_files(sizes: dict[str, int], location: Location) -> list[str]:
    """Return the names of the data files, rejecting non-UTF-8 names and Delta, Iceberg or Hudi tables."""
    if garbled := [name for name in sizes if re.search("[\udc80-\udcff]", name)]:
        raise InputError(f"The name of {quote_list(garbled)} in {location} is not UTF-8. Rename it.")
    for table_format, log_pattern in _VERSIONED_TABLES.items():
        if any(map(log_pattern.search, sizes)):
            raise InputError(
                f"{location} holds a {table_format} table, whose files include rows that were replaced. Write its "
                "current rows to plain Parquet, or pass its DataFrame to the Python API."
            )
    return [name for name in sizes if not _NOT_DATA.search(name)]
