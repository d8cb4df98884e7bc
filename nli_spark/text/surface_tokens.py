"""Tokens and characters as written, with case and punctuation.

Stored models depend on this output. A change to it needs a new stream name or model format version.
"""

import unicodedata
from functools import lru_cache

import regex

from nli_spark.text.words import INVISIBLE_CHARACTERS, WORD

# Replaces any white space, so that no token contains white space and the position of a line break does not matter.
SPACE_SYMBOL = "␣"

_TOKEN = regex.compile(rf"{WORD.pattern}|\X", regex.V1)
_TO_STRAIGHT_QUOTES = str.maketrans("’‘“”", "''\"\"")


@lru_cache(maxsize=200_000)
def chunk_tokens(chunk: str) -> list[str]:
    """Return the words and punctuation marks in a chunk of text that has no white space."""
    return _TOKEN.findall(_normalise(chunk))


def chunk_characters(chunk: str) -> str:
    return _normalise(chunk) + SPACE_SYMBOL


def caseless_chunk_characters(chunk: str) -> str:
    return chunk_characters(chunk.replace("İ", "i").casefold())


def _normalise(chunk: str) -> str:
    return (
        chunk
        if chunk.isascii()
        else unicodedata.normalize("NFC", INVISIBLE_CHARACTERS.sub("", chunk)).translate(_TO_STRAIGHT_QUOTES)
    )
