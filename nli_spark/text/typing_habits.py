"""Normalises how a text was typed: its capitals, quotes, dashes, spacing and line breaks. Its words are unchanged.

Stored models depend on these rules. A change to them needs a new setting or model format version.
"""

import unicodedata
from functools import lru_cache

import regex

from nli_spark.text.spans import chunks
from nli_spark.text.surface_tokens import chunk_tokens
from nli_spark.text.words import APOSTROPHES, WORD, words

_FIVE_CAPITALISED_WORDS = regex.compile(r"(?:\b\p{Lu}\w*\W+){4}\p{Lu}")
_PASSAGE_IN_CAPITALS = regex.compile(r"\b(?:\p{Lu}[\p{Lu}\p{M}]*\b[\W\d]*){5,}")
_INITIAL_LETTER = regex.compile(r"(?<![\p{L}\p{M}'’])[\p{Lu}\p{Ll}]")
# German, with a capital on every noun, stays far below this share of its words.
_MAX_CAPITALISED_SHARE = 0.7
_SENTENCE_START = regex.compile(r"(?:\A|[.!?…])\W*+\K\p{Ll}")
_ENGLISH_STOP_WORDS = {"the", "and", "my", "you", "that", "with", "have", "is", "to", "of"}
_MIN_ENGLISH_WORDS = 4
_LONE_I = regex.compile(r"\bi\b")

_QUOTES = regex.compile(r",,|<<|>>|[\p{Quotation_Mark}″]+")
_DASHES = regex.compile(r"[\p{Pd}−]+")
_NOT_SYMBOLS = regex.compile(r"\P{So}+")
_TO_ASCII_MARKS = str.maketrans("。、\u200b", "., ")
_SPACED_PUNCTUATION = regex.compile(r"\w\s[.,]")
_ATTACHED_PUNCTUATION = regex.compile(r"\w[.,]\s")


def is_caseless(text: str) -> bool:
    """Return whether capitalisation is uninformative: the text is all in one case, or most words are capitalised."""
    if text.islower() or text.isupper():
        return True
    if not _FIVE_CAPITALISED_WORDS.search(text):
        return False
    initials = _INITIAL_LETTER.findall(text)
    return sum(map(str.isupper, initials)) > _MAX_CAPITALISED_SHARE * len(initials)


def is_oddly_typed(text: str) -> bool:
    """Return whether a text's capitalisation or spacing would mislead a model that does not normalise typing."""
    return is_caseless(text) or len(_SPACED_PUNCTUATION.findall(text)) > 1 + len(_ATTACHED_PUNCTUATION.findall(text))


def normalise_case(text: str) -> str:
    """Convert a caseless text, or any passage in capitals, to sentence case."""
    if is_caseless(text):
        return _sentence_case(text, text)
    return _PASSAGE_IN_CAPITALS.sub(lambda passage: _sentence_case(passage[0], text), text)


def normalise_chunks(text: str) -> list[str]:
    """Return the normalised form of each chunk, with a space before each word and nowhere else."""
    return [_normalise_chunk(chunk.rstrip()) for chunk in chunks(normalise_case(text))]


def normalise_typing(text: str) -> str:
    """Return the text with its typing normalised."""
    return "".join(map(_normalise_chunk, normalise_case(text).split())).lstrip()


def _sentence_case(passage: str, text: str) -> str:
    passage = _SENTENCE_START.sub(lambda letter: _capitalise(letter[0]), passage.replace("İ", "i").lower())
    return _LONE_I.sub("I", passage) if _is_english(text) else passage


def _capitalise(letter: str) -> str:
    return letter.upper() if letter.upper().lower() == letter else letter  # ß and ı do not survive the round trip


@lru_cache(maxsize=1)
def _is_english(text: str) -> bool:
    return len(_ENGLISH_STOP_WORDS.intersection(words(text))) >= _MIN_ENGLISH_WORDS


@lru_cache(maxsize=200_000)
def _normalise_chunk(chunk: str) -> str:
    chunk = APOSTROPHES.sub("'", chunk)
    if not chunk.isascii():
        # Compatibility normalisation would turn symbols such as ™ into letters.
        chunk = _NOT_SYMBOLS.sub(lambda run: unicodedata.normalize("NFKC", run[0]), chunk).translate(_TO_ASCII_MARKS)
    punctuation = ""
    pieces = []
    for token in (token for part in chunk.split() for token in chunk_tokens(part)):
        if WORD.fullmatch(token):
            pieces += [_normalise_punctuation(punctuation), " ", token]
            punctuation = ""
        else:
            punctuation += token
    return "".join([*pieces, _normalise_punctuation(punctuation)])


def _normalise_punctuation(punctuation: str) -> str:
    return punctuation and _DASHES.sub("-", _QUOTES.sub('"', punctuation))
