"""The word tokeniser: lower-cased words, with no punctuation or symbols (Bykh & Meurers, section 3).

Stored models depend on its output. A change to it needs a new stream name or model format version.
"""

import unicodedata
from functools import lru_cache
from itertools import chain

import regex

APOSTROPHES = regex.compile("[’‘‛ʼ′＇´`]")
# Soft hyphens, joiners and direction marks are invisible parts of a word. A zero-width space ends one.
INVISIBLE_CHARACTERS = regex.compile(r"[\p{Default_Ignorable_Code_Point}--\u200b]", regex.V1)
# Compatibility normalisation would turn symbols such as ™ and № into letters.
_SYMBOLS = regex.compile(r"\p{So}")

# Chinese and Japanese put no spaces between words, so each such character stands alone, as in UAX #29.
CJK_CHARACTER = r"[[\p{Han}\p{Hiragana}]&&[\p{L}\p{N}]]"
LETTER = rf"[\p{{L}}\p{{N}}--{CJK_CHARACTER}]"
_LETTER_RUN = rf"{LETTER}[{LETTER}\p{{M}}]*"
WORD = regex.compile(rf"{_LETTER_RUN}(?:'{_LETTER_RUN})*|{CJK_CHARACTER}\p{{M}}*", regex.V1)


def words(text: str) -> list[str]:
    return list(chain.from_iterable(map(chunk_words, text.split())))


# Most space-separated chunks have been seen before, so the cache avoids nearly all regex matching.
@lru_cache(maxsize=200_000)
def chunk_words(chunk: str) -> list[str]:
    """Return the normalised, lower-cased words in a chunk of text that has no white space."""
    chunk = APOSTROPHES.sub("'", chunk)
    if not chunk.isascii():
        chunk = unicodedata.normalize("NFKC", _SYMBOLS.sub(" ", INVISIBLE_CHARACTERS.sub("", chunk)))
        # Lower-casing İ would leave a combining dot that no typed word has.
        chunk = unicodedata.normalize("NFC", chunk.replace("İ", "i").lower())
    return WORD.findall(chunk.lower())
