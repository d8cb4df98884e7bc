"""The one module that tells a local path from a Hadoop URI.

A plain path or a ``file:`` URI is handled by Python and needs no JVM. Any other URI goes through
the Hadoop file system of the Spark session, with that session's credentials.
"""

from __future__ import annotations

import os
import posixpath
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from nli_spark.errors import InputError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")


def is_uri(path: str) -> bool:
    return bool(_URI.match(path))


def is_remote(path: str) -> bool:
    return is_uri(path) and not path.startswith("file:/")


def is_relative(path: str) -> bool:
    return not (is_uri(path) or path.startswith(("/", "~")))


def locate(path: str | os.PathLike[str], connect: Callable[[], SparkSession]) -> Location:
    """`connect` is called only for a path that needs Hadoop."""
    text = os.fspath(path)
    if text.startswith("file:/"):
        literal = text.removeprefix("file:").removeprefix(f"//{urlsplit(text).netloc}")
        return LocalLocation(Path(unquote(literal)))
    return HadoopLocation(text, connect()) if is_remote(text) else LocalLocation(Path(text).expanduser())


class Location(ABC):
    """A file or folder, which need not exist."""

    is_local: bool

    @property
    @abstractmethod
    def uri(self) -> str:
        """The absolute name under which Spark writes here."""

    @property
    def pattern(self) -> str:
        """The name under which Spark reads from here: its readers take every path for a glob."""
        return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", self.uri)

    @property
    def name(self) -> str:
        return posixpath.basename(self.uri)

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.name)[1].lower()

    @property
    @abstractmethod
    def parent(self) -> Location: ...

    @abstractmethod
    def __truediv__(self, name: str) -> Location: ...

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def is_dir(self) -> bool: ...

    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def files(self) -> dict[str, int]:
        """The size of every file below this folder, by its relative path, in sorted order."""

    @abstractmethod
    def names(self) -> list[str]:
        """The files and folders directly in this folder, in sorted order."""

    @abstractmethod
    def read_bytes(self) -> bytes: ...

    @abstractmethod
    def head(self, size: int) -> bytes:
        """The first bytes of a file."""

    @abstractmethod
    def write_bytes(self, data: bytes) -> None:
        """Write a file, and any folders that lead to it."""

    @abstractmethod
    def make_folder(self) -> None: ...

    @abstractmethod
    def move_to(self, target: Location) -> None:
        """Rename within one file system, replacing a file that is at the target."""

    @abstractmethod
    def move_if_absent(self, target: Location) -> bool:
        """Rename a file unless the target exists. On POSIX and HDFS, only one of two rivals can succeed."""

    @abstractmethod
    def remove(self) -> None:
        """Remove a file, or a folder with all that it holds, if it is there."""

    @abstractmethod
    def remove_if_empty(self) -> None: ...


class LocalLocation(Location):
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

    def exists(self) -> bool:
        return self.path.exists()

    def is_dir(self) -> bool:
        return self.path.is_dir()

    def size(self) -> int:
        return self.path.stat().st_size

    def files(self) -> dict[str, int]:
        return dict(sorted(_sizes_below(self.path, "", {self.path.resolve()}))) if self.is_dir() else {}

    def names(self) -> list[str]:
        return sorted(entry.name for entry in self.path.iterdir()) if self.is_dir() else []

    def head(self, size: int) -> bytes:
        with self.path.open("rb") as file:
            return file.read(size)

    def read_bytes(self) -> bytes:
        return self.path.read_bytes()

    def write_bytes(self, data: bytes) -> None:
        self.parent.make_folder()
        with self.path.open("wb") as file:
            file.write(data)
            file.flush()
            # Otherwise a power cut could keep a marker and lose the data that it vouches for.
            os.fsync(file.fileno())

    def make_folder(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)

    def move_to(self, target: Location) -> None:
        target.parent.make_folder()
        self.path.replace(str(target))

    def move_if_absent(self, target: Location) -> bool:
        target.parent.make_folder()
        try:
            os.link(self.path, str(target))
        except FileExistsError:
            return False
        self.path.unlink()
        return True

    def remove(self) -> None:
        if self.path.is_dir() and not self.path.is_symlink():
            shutil.rmtree(self.path, ignore_errors=True)
        else:
            self.path.unlink(missing_ok=True)

    def remove_if_empty(self) -> None:
        with suppress(OSError):
            self.path.rmdir()


def _sizes_below(folder: Path, prefix: str, ancestors: set[Path]) -> Iterator[tuple[str, int]]:
    for entry in list(os.scandir(folder)):
        with suppress(FileNotFoundError):  # another run may be tidying up in a shared cache
            if entry.is_file():
                yield prefix + entry.name, entry.stat().st_size
            elif entry.is_dir() and (real := Path(entry).resolve()) not in ancestors:  # a link may lead back up
                yield from _sizes_below(real, f"{prefix}{entry.name}/", ancestors | {real})


class HadoopLocation(Location):
    is_local = False

    def __init__(self, uri: str, spark: SparkSession, file_system: Any = None) -> None:
        from py4j.protocol import Py4JError
        from pyspark.errors import PySparkException

        self._uri, self._spark = uri.rstrip("/") if urlsplit(uri).path.strip("/") else uri, spark
        try:
            self._fs = file_system or self._path.getFileSystem(spark._jsc.hadoopConfiguration())
        except (Py4JError, PySparkException) as error:
            cause = str(getattr(error, "java_exception", error)).splitlines()[0]
            raise InputError(
                f"Spark cannot open {uri} ({cause}). Check the URI, and that Spark has its connector."
            ) from None

    def __str__(self) -> str:
        return self._uri

    def __truediv__(self, name: str) -> HadoopLocation:
        return HadoopLocation(posixpath.join(self._uri, name), self._spark, self._fs)

    def _hadoop_path(self, uri: str) -> Any:
        jvm: Any = self._spark._jvm
        return getattr(jvm, "org.apache.hadoop.fs.Path")(uri)

    @property
    def _path(self) -> Any:
        return self._hadoop_path(self._uri)

    @property
    def uri(self) -> str:
        return self._uri

    @property
    def parent(self) -> HadoopLocation:
        return HadoopLocation((self._path.getParent() or self._path).toString(), self._spark, self._fs)

    def exists(self) -> bool:
        return self._fs.exists(self._path)

    def is_dir(self) -> bool:
        return self._fs.isDirectory(self._path)

    def size(self) -> int:
        return self._fs.getFileStatus(self._path).getLen()

    def files(self) -> dict[str, int]:
        if not self.is_dir():
            return {}
        root = self._fs.makeQualified(self._path).toUri().getPath()
        sizes = {}
        found = self._fs.listFiles(self._path, True)
        while found.hasNext():
            status = found.next()
            sizes[posixpath.relpath(status.getPath().toUri().getPath(), root)] = status.getLen()
        return dict(sorted(sizes.items()))

    def names(self) -> list[str]:
        return sorted(one.getPath().getName() for one in self._fs.listStatus(self._path)) if self.is_dir() else []

    def head(self, size: int) -> bytes:
        stream = self._fs.open(self._path)
        try:
            return bytes(stream.readNBytes(size))
        finally:
            stream.close()

    # Bytes pass through a local file, since Py4J would send them as Base64 text.
    def read_bytes(self) -> bytes:
        with TemporaryDirectory() as folder:
            self._fs.copyToLocalFile(False, self._path, self._hadoop_path(f"file:{folder}/copy"), True)
            return Path(folder, "copy").read_bytes()

    def write_bytes(self, data: bytes) -> None:
        with TemporaryDirectory() as folder:
            Path(folder, "copy").write_bytes(data)
            self._fs.copyFromLocalFile(False, True, self._hadoop_path(f"file:{folder}/copy"), self._path)

    def make_folder(self) -> None:
        if not self.is_dir():
            self._fs.mkdirs(self._path)

    def move_to(self, target: Location) -> None:
        target.parent.make_folder()
        destination = self._hadoop_path(target.uri)
        if target.exists():
            self._fs.delete(destination, False)
        if not self._fs.rename(self._path, destination):
            raise OSError(f"could not rename {self} to {target}")

    def move_if_absent(self, target: Location) -> bool:
        target.parent.make_folder()
        moved = not target.exists() and self._fs.rename(self._path, self._hadoop_path(target.uri))
        if not moved and not target.exists():
            raise OSError(f"could not rename {self} to {target}")
        return moved

    def remove(self) -> None:
        self._fs.delete(self._path, True)

    def remove_if_empty(self) -> None:
        if self.is_dir() and not len(self._fs.listStatus(self._path)):
            self._fs.delete(self._path, False)
