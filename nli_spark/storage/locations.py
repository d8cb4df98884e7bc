"""Files and folders. A plain path or a ``file:`` URI is handled here, and any other URI by the Spark runner."""

from __future__ import annotations

import os
import posixpath
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO
from urllib.parse import unquote, urlsplit

from nli_spark.settings.paths import is_remote

# Contents that are too large to hold in memory are given as a function that writes them.
Contents = bytes | Callable[[IO[bytes]], None]


def write_contents(file: IO[bytes], data: Contents) -> None:
    """Write the contents, which are bytes or a writer function, to an open file."""
    if callable(data):
        data(file)
    else:
        file.write(data)


def locate(path: str | os.PathLike[str], remote: Callable[[str], Location]) -> Location:
    """Return the location of a path or URI. `remote` is called only for a URI that needs Hadoop."""
    text = os.fspath(path)
    return remote(text) if is_remote(text) else local_location(text)


def local_location(path: str) -> LocalLocation:
    """Return the local location of a plain path or a ``file:`` URI."""
    if path.startswith("file:/"):
        literal = path.removeprefix("file:").removeprefix(f"//{urlsplit(path).netloc}")
        return LocalLocation(Path(unquote(literal)))
    return LocalLocation(Path(path).expanduser())


def escape_glob(uri: str) -> str:
    """Escape the glob characters in a URI, because Spark's readers treat every path as a glob pattern."""
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", uri)


class Location(ABC):
    """A file or folder, which need not exist."""

    is_local: bool

    @property
    def is_created_atomically(self) -> bool:
        """Return whether at most one of several concurrent `move_if_absent` calls to this location can succeed."""
        return True

    @property
    @abstractmethod
    def uri(self) -> str:
        """Return the absolute URI, in the form that Spark's writers take."""

    @property
    def glob_pattern(self) -> str:
        return escape_glob(self.uri)

    @property
    def name(self) -> str:
        return posixpath.basename(self.uri)

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.name)[1].lower()

    @property
    @abstractmethod
    def parent(self) -> Location: ...

    def resolved(self) -> Location:
        return self

    def self_and_parents(self) -> Iterator[Location]:
        """Yield this location and then each of its ancestors."""
        yield self
        if self.parent.uri != self.uri:
            yield from self.parent.self_and_parents()

    def contains(self, other: Location) -> bool:
        """Return whether `other` is this location or is inside it."""
        return f"{other.uri}/".startswith(f"{self.uri.rstrip('/')}/")

    @abstractmethod
    def __truediv__(self, name: str) -> Location: ...

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def is_dir(self) -> bool: ...

    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def file_sizes(self) -> dict[str, int]:
        """Return the size of every file below this folder, keyed by relative path, in sorted order."""

    @abstractmethod
    def listdir(self) -> list[str]:
        """Return the sorted names of the files and folders directly in this folder."""

    @abstractmethod
    def read_bytes(self) -> bytes: ...

    @abstractmethod
    def open(self) -> IO[bytes]:
        """Open the file as a seekable binary stream, so that a part of it can be read."""

    @abstractmethod
    def write_bytes(self, data: Contents) -> None:
        """Write the file, creating any missing parent folders."""

    @abstractmethod
    def make_folder(self) -> None: ...

    @abstractmethod
    def make_private_folder(self) -> None:
        """Create a folder that only its owner can open. If it exists and we own it, restrict its permissions."""

    @abstractmethod
    def move_to(self, target: Location) -> None:
        """Rename within one file system, replacing a file that is at the target."""

    @abstractmethod
    def move_if_absent(self, target: Location) -> bool:
        """Rename a file unless the target exists, and return whether it was moved.

        On a store that supports it, at most one of several concurrent calls can succeed.
        """

    @abstractmethod
    def remove(self) -> None:
        """Remove the file, or the folder and its contents, if it exists."""

    @abstractmethod
    def remove_if_empty(self) -> None: ...


class LocalLocation(Location):
    """A file or folder on this machine's file system."""

    is_local = True

    def __init__(self, path: Path) -> None:
        self.path = path

    def __str__(self) -> str:
        return str(self.path)

    def __truediv__(self, name: str) -> LocalLocation:
        return LocalLocation(self.path / name)

    @property
    def uri(self) -> str:
        return f"file:{self.path.resolve()}"

    @property
    def name(self) -> str:
        return self.path.name if self.path.name not in ("", "..") else super().name

    @property
    def parent(self) -> LocalLocation:
        return LocalLocation(self.path.parent)

    def contains(self, other: Location) -> bool:
        return isinstance(other, LocalLocation) and other.path.resolve().is_relative_to(self.path.resolve())

    def resolved(self) -> LocalLocation:
        return LocalLocation(self.path.resolve())

    def exists(self) -> bool:
        return self.path.exists()

    def is_dir(self) -> bool:
        return self.path.is_dir()

    def size(self) -> int:
        return self.path.stat().st_size

    def file_sizes(self) -> dict[str, int]:
        return dict(sorted(_walk_file_sizes(self.path, "", {self.path.resolve()}))) if self.is_dir() else {}

    def listdir(self) -> list[str]:
        return sorted(entry.name for entry in self.path.iterdir()) if self.is_dir() else []

    def open(self) -> IO[bytes]:
        return self.path.open("rb")

    def read_bytes(self) -> bytes:
        return self.path.read_bytes()

    def write_bytes(self, data: Contents) -> None:
        self.parent.make_folder()
        with self.path.open("wb") as file:
            write_contents(file, data)
            file.flush()
            # Otherwise a power cut could keep a marker and lose the files that it lists.
            os.fsync(file.fileno())

    def make_folder(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)

    def make_private_folder(self) -> None:
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        with suppress(OSError):  # it may be another user's, or on a file system without permissions
            self.path.chmod(0o700)

    def move_to(self, target: Location) -> None:
        target.parent.make_folder()
        self.path.replace(str(target))

    def move_if_absent(self, target: Location) -> bool:
        target.parent.make_folder()
        try:
            os.link(self.path, str(target))
        except OSError as error:
            # On NFS, a link can be made and still be reported as failed: see link(2).
            if not (target.exists() and self.path.samefile(str(target))):
                # Without hard links, as on exFAT and many network mounts, the name is claimed first.
                return not isinstance(error, FileExistsError) and self._claim(target)
        self.path.unlink()
        return True

    def _claim(self, target: Location) -> bool:
        """Claim the target's name by creating an empty file, then move this file over it. Return False if it is taken.

        The target is empty for a moment, which the registry's readers allow for.
        """
        try:
            Path(str(target)).touch(exist_ok=False)
        except FileExistsError:
            return False
        self.move_to(target)
        return True

    def remove(self) -> None:
        if self.path.is_dir() and not self.path.is_symlink():
            shutil.rmtree(self.path, ignore_errors=True)
        else:
            self.path.unlink(missing_ok=True)

    def remove_if_empty(self) -> None:
        with suppress(OSError):
            self.path.rmdir()


def _walk_file_sizes(folder: Path, prefix: str, ancestors: set[Path]) -> Iterator[tuple[str, int]]:
    for entry in list(os.scandir(folder)):
        with suppress(FileNotFoundError):  # another run may be deleting files from a shared cache
            if entry.is_file():
                yield prefix + entry.name, entry.stat().st_size
            elif entry.is_dir():
                real = Path(entry).resolve()
                if real not in ancestors:  # a symbolic link may form a cycle
                    yield from _walk_file_sizes(real, f"{prefix}{entry.name}/", ancestors | {real})
