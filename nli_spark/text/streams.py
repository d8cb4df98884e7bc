"""Streams: the ways to turn a document into the sequence of tokens that n-grams are taken from.

`word`, `pos` and `ocpos` are the three degrees of abstraction in Bykh & Meurers 2012, section 4. The
last two read the annotation of the original text, and drop punctuation afterwards. `token` and `char` keep
case and punctuation.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache, partial

import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.errors import InputError
from nli_spark.text.conllu import NONE, sentences
from nli_spark.text.words import words
from nli_spark.text.written import characters_in, tokens_in

TOKENS = pa.list_(pa.string())

# Nouns, verbs, adjectives and cardinal numbers. Adverbs and modals stay words.
_OPEN_PENN = {"NN", "NNS", "NNP", "NNPS", "VB", "VBD", "VBG", "VBN", "VBP", "VBZ", "JJ", "JJR", "JJS", "CD"}
_CLOSED_PENN = {
    "ADD", "AFX", "CC", "DT", "EX", "FW", "GW", "IN", "LS", "MD", "PDT", "POS", "PRP", "PRP$", "RB", "RBR", "RBS",
    "RP", "SYM", "TO", "UH", "WDT", "WP", "WP$", "WRB", "XX",
}  # fmt: skip
_OPEN_COARSE = {"NOUN", "PROPN", "VERB", "ADJ", "NUM"}
_BRACKETS = {"-LRB-", "-RRB-", "-LSB-", "-RSB-", "-LCB-", "-RCB-"}


@dataclass(frozen=True)
class Stream:
    tokens: Callable[[pa.RecordBatch], pa.ListArray]
    layers: frozenset[str] = frozenset()  # of annotation, which is then in the batch's column `conllu`


def _word_stream(documents: pa.RecordBatch) -> pa.ListArray:
    return pa.array([words(text) for text in documents["text"].to_pylist()], TOKENS)


def _token_stream(documents: pa.RecordBatch) -> pa.ListArray:
    texts = documents["text"].to_pylist()
    return pa.array([[token for chunk in text.split() for token in tokens_in(chunk)] for text in texts], TOKENS)


def _character_stream(documents: pa.RecordBatch) -> pa.ListArray:
    spaced = [" ".join("".join(map(characters_in, text.split()))) for text in documents["text"].to_pylist()]
    lists = pc.split_pattern(pa.array(spaced, pa.string()), " ")
    return lists if all(spaced) else pc.if_else(list(map(bool, spaced)), lists, pa.scalar([], TOKENS))


def _tag_stream(documents: pa.RecordBatch, *, every_class: bool) -> pa.ListArray:
    streams = []
    for name, conllu in zip(documents["id"].to_pylist(), documents["conllu"].to_pylist(), strict=True):
        tokens = [token for sentence in sentences(conllu or "") for token in sentence]
        if tokens and all(token.fine == token.coarse == NONE for token in tokens):
            raise InputError(f"The CoNLL-U of {name or 'a document'!r} lacks the layer 'tags'. Fill in UPOS or XPOS.")
        items = (tag_item(token.form, token.coarse, token.fine, every_class) for token in tokens)
        streams.append([item for item in items if item])
    return pa.array(streams, TOKENS)


@lru_cache(maxsize=200_000)
def tag_item(form: str, coarse: str, fine: str, every_class: bool) -> str | None:
    parts = words(form)
    if not parts or form in _BRACKETS:
        return None
    is_open = fine in _OPEN_PENN or (fine not in _CLOSED_PENN and coarse in _OPEN_COARSE)
    if not (every_class or is_open):
        return ("'" if form[0] in "'’" else "") + "-".join(parts)
    if coarse == "PUNCT":
        return None
    tag = "_".join((coarse if fine == NONE else fine).split())
    # Words are in lower case and have no brackets, so neither form of tag can be taken for one.
    return tag if tag != tag.lower() else f"<{tag}>"


STREAMS = {
    "word": Stream(_word_stream),
    "pos": Stream(partial(_tag_stream, every_class=True), frozenset({"tags"})),
    "ocpos": Stream(partial(_tag_stream, every_class=False), frozenset({"tags"})),
    "token": Stream(_token_stream),
    "char": Stream(_character_stream),
}
PAPER_STREAMS = ["word", "pos", "ocpos"]


def layers_of(streams: Iterable[str]) -> frozenset[str]:
    return frozenset(layer for name in streams for layer in STREAMS[name].layers)
