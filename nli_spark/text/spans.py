"""Finds n-grams in a text as it was written, to the nearest chunk: a stretch between white spaces."""

import re
from collections.abc import Callable, Iterable
from itertools import accumulate

import numpy as np

from nli_spark.text.conllu import Token, sentences
from nli_spark.text.streams import STREAMS
from nli_spark.text.words import words
from nli_spark.text.written import caseless_characters_in, characters_in, tokens_in

_IN_A_CHUNK: dict[str, Callable[[str], Iterable[str]]] = {
    "word": words,
    "token": tokens_in,
    "char": characters_in,
    "char-lower": caseless_characters_in,
}
_WITHIN = re.compile(r"\s*.{0,20}", re.DOTALL)  # how far on a token is looked for


def chunks(text: str) -> list[str]:
    """Each with the white space that follows it."""
    return re.findall(r"\S+\s*", text)


def located(stream: str, text: str, conllu: str | None) -> tuple[list[str], np.ndarray]:
    """A stream's tokens, and the number of the chunk that each is in."""
    if not (item := STREAMS[stream].item):
        pairs = [(token, number) for number, chunk in enumerate(text.split()) for token in _IN_A_CHUNK[stream](chunk)]
        return [token for token, _ in pairs], np.array([number for _, number in pairs], int)
    tokens, chunk_of = annotated_tokens(text, conllu)
    items = list(map(item, tokens))
    return list(filter(None, items)), chunk_of[list(map(bool, items))]


def annotated_tokens(text: str, conllu: str | None) -> tuple[list[Token], np.ndarray]:
    """The annotation's tokens, and the number of the chunk that each is in."""
    tokens = [token for sentence in sentences(conllu or "") for token in sentence]
    text = _folded(text.lstrip())
    starts = []
    start = end = 0
    for form in (_folded(token.form) for token in tokens):
        # A word such as the "de" of "del" may not be in the text. It goes with the word before it.
        found = text.find(form, end, _WITHIN.match(text, end).end() + len(form))  # type: ignore[union-attr]
        if found >= 0:
            start, end = found, found + len(form)
        starts.append(start)
    return tokens, np.searchsorted(list(accumulate(map(len, chunks(text)))), starts, side="right")


def _folded(text: str) -> str:
    """The annotator may have seen the text in another case."""
    return text.replace("İ", "i").lower()
