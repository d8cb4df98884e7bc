"""What a reader is given and what it gives back."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from nli_spark.storage import Location

# A row's number in its file, and its cells by column name.
Record = tuple[int, dict[str, Any]]


@dataclass(frozen=True)
class ReadOptions:
    where: Mapping[str, list[str]] = field(default_factory=dict)


# A parser's InputError need not name the file: its caller does.
Parser = Callable[[bytes, ReadOptions], Iterable[Record]]


@dataclass(frozen=True)
class Part:
    """One file of a corpus, by its path below the layout's root."""

    name: str
    size: int
    parse: Parser


@dataclass(frozen=True)
class Layout:
    format: str
    root: Location
    parts: list[Part]
