"""Locations at Hadoop URIs. They are accessed through the session's file system, and so with its credentials."""

from __future__ import annotations

import errno
import io
import posixpath
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, TypeVar, cast
from urllib.parse import urlsplit

from py4j.protocol import Py4JError, Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from nli_spark.errors import InputError
from nli_spark.runners.spark.failures import extract_cause
from nli_spark.storage.locations import Contents, Location, write_contents

# A write that fails if the object exists. The s3a connector has it from Hadoop 3.4.2 on.
_CONDITIONAL_WRITE = "fs.option.create.conditional.overwrite"
Method = TypeVar("Method", bound=Callable[..., Any])


def _as_os_error(method: Method) -> Method:
    """Make a method raise OSError, as a local disk would, instead of an exception with a JVM stack trace."""

    @wraps(method)
    def call(location: HadoopLocation, *arguments: Any) -> Any:
        try:
            return method(location, *arguments)
        except (Py4JJavaError, PySparkException) as error:
            raise OSError(errno.EIO, extract_cause(str(error)), str(location)) from None

    return cast(Method, call)


class HadoopLocation(Location):
    """A file or folder at a Hadoop URI, such as `hdfs://` or `s3a://`."""

    is_local = False

    def __init__(self, uri: str, spark: SparkSession, file_system: Any = None) -> None:
        self._uri = uri.rstrip("/") if urlsplit(uri).path.strip("/") else uri
        self._spark = spark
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
        return getattr(self._spark._jvm, "org.apache.hadoop.fs.Path")(uri)

    @property
    def _path(self) -> Any:
        return self._hadoop_path(self._uri)

    @property
    def uri(self) -> str:
        return self._uri

    @property
    def parent(self) -> HadoopLocation:
        return HadoopLocation((self._path.getParent() or self._path).toString(), self._spark, self._fs)

    @_as_os_error
    def exists(self) -> bool:
        return self._fs.exists(self._path)

    @_as_os_error
    def is_dir(self) -> bool:
        return self._fs.isDirectory(self._path)

    @_as_os_error
    def size(self) -> int:
        return self._fs.getFileStatus(self._path).getLen()

    @_as_os_error
    def file_sizes(self) -> dict[str, int]:
        if not self.is_dir():
            return {}
        root = self._fs.makeQualified(self._path).toUri().getPath()
        sizes = {}
        statuses = self._fs.listFiles(self._path, True)
        while statuses.hasNext():
            status = statuses.next()
            sizes[posixpath.relpath(status.getPath().toUri().getPath(), root)] = status.getLen()
        return dict(sorted(sizes.items()))

    @_as_os_error
    def listdir(self) -> list[str]:
        return sorted(entry.getPath().getName() for entry in self._fs.listStatus(self._path)) if self.is_dir() else []

    @_as_os_error
    def open(self) -> IO[bytes]:
        return io.BufferedReader(_HadoopInputStream(self._fs.open(self._path), self.size(), self._spark._jvm), 2**16)

    # Bytes pass through a local file, since Py4J would send them as Base64 text.
    @_as_os_error
    def read_bytes(self) -> bytes:
        with TemporaryDirectory() as folder:
            self._fs.copyToLocalFile(False, self._path, self._hadoop_path(f"file:{folder}/copy"), True)
            return Path(folder, "copy").read_bytes()

    @_as_os_error
    def write_bytes(self, data: Contents) -> None:
        with TemporaryDirectory() as folder:
            with Path(folder, "copy").open("wb") as file:
                write_contents(file, data)
            self._fs.copyFromLocalFile(False, True, self._hadoop_path(f"file:{folder}/copy"), self._path)

    @_as_os_error
    def make_folder(self) -> None:
        if not self.is_dir():
            self._fs.mkdirs(self._path)

    @_as_os_error
    def make_private_folder(self) -> None:
        self.parent.make_folder()
        permission = getattr(self._spark._jvm, "org.apache.hadoop.fs.permission.FsPermission")("700")
        self._fs.mkdirs(self._path, permission)  # an object store ignores it
        with suppress(Py4JJavaError, PySparkException):  # it may be another user's
            self._fs.setPermission(self._path, permission)

    @_as_os_error
    def move_to(self, target: Location) -> None:
        target.parent.make_folder()
        destination = self._hadoop_path(target.uri)
        if target.exists():
            self._fs.delete(destination, False)
        if not self._fs.rename(self._path, destination):
            raise OSError(f"could not rename {self} to {target}")

    @property
    def is_created_atomically(self) -> bool:
        return self.uri.startswith("hdfs:") or self._fs.hasPathCapability(self._path, _CONDITIONAL_WRITE)

    @_as_os_error
    def move_if_absent(self, target: Location) -> bool:
        target.parent.make_folder()
        if self._fs.hasPathCapability(self._path, _CONDITIONAL_WRITE):
            return self._put_if_absent(target)
        moved = not target.exists() and self._fs.rename(self._path, self._hadoop_path(target.uri))
        if not moved and not target.exists():
            raise OSError(f"could not rename {self} to {target}")
        return moved

    def _put_if_absent(self, target: Location) -> bool:
        data = self.read_bytes()
        try:
            stream = self._fs.createFile(self._hadoop_path(target.uri)).must(_CONDITIONAL_WRITE, True).build()
            stream.write(data)
            stream.close()
        except (Py4JJavaError, PySparkException):
            if not target.exists():
                raise
            # If a reply was lost and the request was retried, the file that exists may be our own write.
            return target.read_bytes() == data
        self.remove()
        return True

    @_as_os_error
    def remove(self) -> None:
        self._fs.delete(self._path, True)

    @_as_os_error
    def remove_if_empty(self) -> None:
        if self.is_dir() and not len(self._fs.listStatus(self._path)):
            self._fs.delete(self._path, False)


class _HadoopInputStream(io.RawIOBase):
    """A seekable Python stream that reads from a Hadoop input stream in the JVM."""

    def __init__(self, stream: Any, size: int, jvm: Any) -> None:
        self._stream = stream
        self._size = size
        self._io_utils = getattr(jvm, "org.apache.commons.io.IOUtils")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._io_utils.toByteArray(self._stream, min(len(buffer), self._size - self._stream.getPos()))
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._stream.getPos(), io.SEEK_END: self._size}[whence]
        position = min(max(0, origin + offset), self._size)
        self._stream.seek(position)
        return position

    def close(self) -> None:
        if not self.closed:
            self._stream.close()
        super().close()
