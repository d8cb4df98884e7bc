"""Finds n-grams in a text as it was written, to the nearest chunk: a stretch between white spaces."""

import re
from collections.abc import Callable, Iterable
from itertools import accumulate

import numpy as np

from nli_spark.text.conllu import sentences
from nli_spark.text.streams import tag_item
from nli_spark.text.words import words
from nli_spark.text.written import characters_in, tokens_in

_IN_A_CHUNK: dict[str, Callable[[str], Iterable[str]]] = {"word": words, "token": tokens_in, "char": characters_in}


def chunks(text: str) -> list[str]:
    """Each with the white space that follows it."""
    return re.findall(r"\S+\s*", text)


def located(stream: str, text: str, conllu: str | None) -> tuple[list[str], np.ndarray]:
    """A stream's tokens, and the number of the chunk that each is in."""
    if stream in _IN_A_CHUNK:
        pairs = [(token, number) for number, chunk in enumerate(text.split()) for token in _IN_A_CHUNK[stream](chunk)]
        return [token for token, _ in pairs], np.array([number for _, number in pairs], int)
    items, starts, start, end, text = [], [], 0, 0, text.lstrip()
    for token in (token for sentence in sentences(conllu or "") for token in sentence):
        # A word such as the "de" of "del" may not be in the text. It goes with the word before it.
        if (found := text.find(token.form, end, end + len(token.form) + 20)) >= 0:
            start, end = found, found + len(token.form)
        if item := tag_item(token.form, token.coarse, token.fine, stream == "pos"):
            items.append(item)
            starts.append(start)
    return items, np.searchsorted(list(accumulate(map(len, chunks(text)))), starts, side="right")
