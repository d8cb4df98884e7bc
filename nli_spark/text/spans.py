"""Locates n-grams in the original text, to the nearest chunk: a word with its attached punctuation."""

import re
from collections.abc import Callable, Sequence
from itertools import accumulate, chain

import numpy as np
import regex

from nli_spark.text.conllu import Token, parse_conllu
from nli_spark.text.streams import CHARACTER_STREAMS, STREAMS
from nli_spark.text.surface_tokens import caseless_chunk_characters, chunk_characters, chunk_tokens
from nli_spark.text.words import CJK_CHARACTER, LETTER, chunk_words

_CHUNK_TOKENISERS: dict[str, Callable[[str], Sequence[str]]] = {
    "word": chunk_words,
    "token": chunk_tokens,
    "char": chunk_characters,
    "char-lower": caseless_chunk_characters,
}
_CJK_PATTERN = regex.compile(CJK_CHARACTER, regex.V1)
# Matches the start of a word if it or the previous word is an `CJK_CHARACTER` character. Punctuation stays on the left.
_CJK_WORD_BOUNDARY = regex.compile(
    rf"(?={CJK_CHARACTER})(?<=[\p{{L}}\p{{N}}][^\p{{L}}\p{{N}}]*)|(?={LETTER})(?<={CJK_CHARACTER}[^\p{{L}}\p{{N}}]*)",
    regex.V1,
)
PARAGRAPH_BREAK = re.compile(r"\n\s*\n|\u2029")
_SEARCH_WINDOW = re.compile(r"\s*.{0,20}", re.DOTALL)  # how far ahead to search for a token


def chunks(text: str) -> list[str]:
    """Split a text into chunks, each with its trailing white space.

    A Chinese or Japanese character ends its chunk even if no white space follows.
    """
    space_separated = re.findall(r"\S+\s*", text)
    if text.isascii() or not _CJK_PATTERN.search(text):
        return space_separated
    return [chunk for piece in space_separated for chunk in _CJK_WORD_BOUNDARY.split(piece)]


def paragraph_numbers(pieces: Sequence[str]) -> np.ndarray:
    """Return the number of each chunk's paragraph. A paragraph ends at an empty line."""
    return np.cumsum([False, *(bool(PARAGRAPH_BREAK.search(piece)) for piece in pieces)])


def locate_tokens(stream: str, text: str, conllu: str | None) -> tuple[list[str], np.ndarray]:
    """Return a stream's tokens, and the index of the chunk that contains each."""
    if not (to_item := STREAMS[stream].to_item):
        by_chunk = [_tokenise_chunk(stream, chunk) for chunk in chunks(f"{text} ")]
        return list(chain.from_iterable(by_chunk)), np.repeat(np.arange(len(by_chunk)), list(map(len, by_chunk)))
    tokens, chunk_indices = annotated_tokens(text, conllu)
    items = list(map(to_item, tokens))
    return list(filter(None, items)), chunk_indices[list(map(bool, items))]


def annotated_tokens(text: str, conllu: str | None) -> tuple[list[Token], np.ndarray]:
    """Return the annotation's tokens, and the index of the chunk that contains each."""
    tokens = [token for sentence in parse_conllu(conllu or "") for token in sentence]
    text = _lower_case(text.lstrip())
    starts = []
    start = end = 0
    for form in (_lower_case(token.form) for token in tokens):
        # A word such as the "de" of "del" may not be in the text. It takes the previous word's position.
        offset = text.find(form, end, _SEARCH_WINDOW.match(text, end).end() + len(form))  # type: ignore[union-attr]
        if offset >= 0:
            start, end = offset, offset + len(form)
        starts.append(start)
    return tokens, np.searchsorted(list(accumulate(map(len, chunks(text)))), starts, side="right")


def _tokenise_chunk(stream: str, chunk: str) -> Sequence[str]:
    tokens = _CHUNK_TOKENISERS[stream](chunk.rstrip())
    has_no_space = stream in CHARACTER_STREAMS and not chunk[-1].isspace()
    return tokens[:-1] if has_no_space else tokens


def _lower_case(text: str) -> str:
    """Lower-case a text, since the annotator may have seen it with different capitalisation."""
    return text.replace("İ", "i").lower()
