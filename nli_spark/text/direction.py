"""Displays right-to-left text within left-to-right output."""

import unicodedata

from nli_spark.errors import escape_controls

_RTL_BIDI_CLASSES = ("R", "AL")
_ISOLATE, _END_OF_ISOLATE = "\u2067", "\u2069"


def is_right_to_left(text: str) -> bool:
    """Return whether most of the text's letters are written from right to left."""
    if text.isascii():
        return False
    directions = list(map(unicodedata.bidirectional, text))
    return sum(map(directions.count, _RTL_BIDI_CLASSES)) > directions.count("L")


def isolate_rtl(cell: str) -> str:
    """Make a table cell printable, and isolate right-to-left text so a terminal cannot swap it with its neighbours."""
    return f"{_ISOLATE}{escape_controls(cell)}{_END_OF_ISOLATE}" if is_right_to_left(cell) else escape_controls(cell)
