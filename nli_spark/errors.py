"""The exception that is shown to users, and helpers for wording its messages."""

import re
from collections.abc import Iterable, Sequence, Sized
from difflib import get_close_matches
from itertools import islice

DAMAGED_PARQUET_MESSAGE = "this is not a whole Parquet file. Export or copy it again."
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class InputError(ValueError):
    """Bad input or usage. The message is one line that gives the cause and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(escape_controls(" ".join(message.splitlines())))


class NotTextsError(InputError, TypeError):
    """An input is not a collection of texts. It is also a TypeError, which programs catch for a bare string."""


def escape_controls(text: str) -> str:
    """Escape the characters that could control a terminal or reorder the rest of a line.

    Zero-width joiners are left alone, because they are part of spelling.
    """
    return _CONTROL_CHARACTERS.sub(lambda control: repr(control[0])[1:-1], text)


def quoted(text: str) -> str:
    quote = '"' if "'" in text and '"' not in text else "'"
    return quote + escape_controls(text) + quote


def quote_list(items: Iterable[object], max_items: int = 5) -> str:
    """Quote the first few items, and count the rest."""
    items = items if isinstance(items, Sized) else list(items)
    names = map(str, islice(items, max_items))
    shown = ", ".join(quoted(name if len(name) <= 60 else name[:57] + "...") for name in names)
    return shown + (f" and {len(items) - max_items:,} more" if len(items) > max_items else "")


def join_with_and(items: Sequence[str], separator: str = ", ") -> str:
    """Join the items as an English list, such as "a, b and c"."""
    return f"{separator.join(items[:-1])}{separator.rstrip(', ')} and {items[-1]}" if items[1:] else "".join(items)


def closest_spelling(word: str, choices: Iterable[str]) -> str:
    """Return the choice whose spelling is most similar to the word."""
    return get_close_matches(word, list(choices), n=1, cutoff=0)[0]


def plural(count: int, noun: str) -> str:
    """Format a count with its noun, such as "1 text" or "2,000 texts"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def percentage(share: float, qualifier: str = "") -> str:
    """Format a share as a whole percentage after a qualifier such as "about", without rounding it to 0% or 100%."""
    rounded = f"{share:.0%}"
    if 0 < share < 1 and rounded in ("0%", "100%"):
        return "less than 1%" if rounded == "0%" else "more than 99%"
    return f"{qualifier} {rounded}".lstrip()
