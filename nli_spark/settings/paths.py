"""Helpers for classifying paths in settings, and the path interface that is needed to read a settings file."""

import re
from typing import Protocol

_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")


def is_uri(path: str) -> bool:
    return bool(_URI.match(path))


def is_remote(path: str) -> bool:
    return is_uri(path) and not path.startswith("file:/")


def is_relative(path: str) -> bool:
    return not (is_uri(path) or path.startswith(("/", "~")))


class ReadablePath(Protocol):
    """The part of `storage.locations.Location` that is needed to read a settings file."""

    @property
    def parent(self) -> "ReadablePath": ...

    def __truediv__(self, name: str) -> "ReadablePath": ...

    def exists(self) -> bool: ...

    def is_dir(self) -> bool: ...

    def read_bytes(self) -> bytes: ...
