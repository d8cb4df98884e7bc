"""Streams: the ways to turn a document into the sequence of tokens that n-grams are taken from.

`word`, `pos` and `ocpos` are the three degrees of abstraction in Bykh & Meurers 2012, section 4. The
last two read the annotation of the original text, and drop punctuation afterwards. `token` and `char` keep
case and punctuation. `lemma` and `function-words` read the annotation too.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.errors import InputError
from nli_spark.text.conllu import NONE, Token, parse_conllu
from nli_spark.text.surface_tokens import caseless_chunk_characters, chunk_characters, chunk_tokens
from nli_spark.text.words import chunk_words, words

TOKEN_LIST_TYPE = pa.list_(pa.string())

# Nouns, verbs, adjectives and cardinal numbers. Adverbs and modals stay words.
_OPEN_PENN_TAGS = {"NN", "NNS", "NNP", "NNPS", "VB", "VBD", "VBG", "VBN", "VBP", "VBZ", "JJ", "JJR", "JJS", "CD"}
_CLOSED_PENN_TAGS = {
    "ADD", "AFX", "CC", "DT", "EX", "FW", "GW", "IN", "LS", "MD", "PDT", "POS", "PRP", "PRP$", "RB", "RBR", "RBS",
    "RP", "SYM", "TO", "UH", "WDT", "WP", "WP$", "WRB", "XX",
}  # fmt: skip
_OPEN_UPOS_TAGS = {"NOUN", "PROPN", "VERB", "ADJ", "NUM"}
_CLOSED_UPOS_TAGS = {"ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "PART", "PRON", "SCONJ"}
UNIVERSAL_TAGS = frozenset(_OPEN_UPOS_TAGS | _CLOSED_UPOS_TAGS)
TAGS = UNIVERSAL_TAGS | _OPEN_PENN_TAGS | _CLOSED_PENN_TAGS
_FUNCTION_UPOS_TAGS = _CLOSED_UPOS_TAGS - {"ADV", "INTJ"}
_FUNCTION_PENN_TAGS = {"CC", "DT", "EX", "IN", "MD", "PDT", "POS", "PRP", "PRP$", "RP", "TO", "WDT", "WP", "WP$"}
CONTENT_WORD_MASK = "WORD"
_BRACKETS = {"-LRB-", "-RRB-", "-LSB-", "-RSB-", "-LCB-", "-RCB-"}


@dataclass(frozen=True)
class Stream:
    """One way to turn documents into sequences of tokens."""

    description: str  # a description for the methods section
    joined_tokens: Callable[[pa.RecordBatch], pa.StringArray]  # each document's tokens, with a space between
    layers: frozenset[str] = frozenset()  # the annotation layers that it reads from the column `conllu`
    to_item: Callable[[Token], str | None] | None = None  # maps an annotated token to a stream token

    def tokens(self, documents: pa.RecordBatch) -> pa.ListArray:
        return split_tokens(self.joined_tokens(documents))


def split_tokens(joined: pa.Array, separator: str = " ") -> pa.ListArray:
    """Split joined tokens into lists. They are kept joined because the JVM moves a string far faster than a list."""
    lists = pc.split_pattern(joined, separator)
    is_empty = pc.equal(joined, "")
    return pc.if_else(is_empty, pa.scalar([], lists.type), lists) if is_empty.true_count else lists


def _tokenise_by_chunk(tokenise: Callable[[str], Iterable[str]], documents: pa.RecordBatch) -> pa.StringArray:
    """Tokenise each document. Most space-separated chunks recur, so Python tokenises only the distinct ones."""
    chunks = pc.utf8_split_whitespace(documents["text"])
    encoded = chunks.flatten().dictionary_encode()
    tokenised = pa.array([chunk and " ".join(tokenise(chunk)) for chunk in encoded.dictionary.to_pylist()], pa.string())
    chunk = encoded.indices.to_numpy()
    has_tokens = (pc.binary_length(tokenised).to_numpy() > 0)[chunk]
    offsets = np.append(0, np.cumsum(has_tokens))[chunks.offsets.to_numpy()].astype(np.int32)
    return pc.binary_join(pa.ListArray.from_arrays(offsets, tokenised.take(chunk[has_tokens])), " ")


def _annotation_stream(description: str, to_item: Callable[[Token], str | None], layer: str) -> Stream:
    return Stream(description, partial(_join_annotated_tokens, to_item, layer == "lemmas"), frozenset([layer]), to_item)


def _join_annotated_tokens(
    to_item: Callable[[Token], str | None], needs_lemmas: bool, documents: pa.RecordBatch
) -> pa.StringArray:
    streams = []
    for doc_id, conllu in zip(documents["id"].to_pylist(), documents["conllu"].to_pylist(), strict=True):
        tokens = [token for sentence in parse_conllu(conllu or "") for token in sentence]
        if needs_lemmas and tokens and all(token.lemma == NONE for token in tokens):
            raise InputError(f"The CoNLL-U of {doc_id or 'a document'!r} lacks the layer 'lemmas'. Fill in LEMMA.")
        if not needs_lemmas and tokens and all(token.fine == token.coarse == NONE for token in tokens):
            raise InputError(f"The CoNLL-U of {doc_id or 'a document'!r} lacks the layer 'tags'. Fill in UPOS or XPOS.")
        streams.append(" ".join(filter(None, map(to_item, tokens))))
    return pa.array(streams, pa.string())


def _tag(tag_all: bool, token: Token) -> str | None:
    return tag_item(token.form, token.coarse, token.fine, tag_all)


def _lemma(token: Token) -> str | None:
    return None if token.form in _BRACKETS else "-".join(words(token.form if token.lemma == NONE else token.lemma))


def _function_word(token: Token) -> str | None:
    is_function_word = (
        token.fine in _FUNCTION_PENN_TAGS if token.coarse == NONE else token.coarse in _FUNCTION_UPOS_TAGS
    )
    word = tag_item(token.form, NONE, NONE, False)
    return word if is_function_word or not word else CONTENT_WORD_MASK


@lru_cache(maxsize=200_000)
def tag_item(form: str, coarse: str, fine: str, tag_all: bool) -> str | None:
    """Return a token's tag, or its word if it is closed-class and `tag_all` is false, or None for punctuation."""
    parts = words(form)
    if not parts or form in _BRACKETS:
        return None
    is_open = fine in _OPEN_PENN_TAGS or (fine not in _CLOSED_PENN_TAGS and coarse in _OPEN_UPOS_TAGS)
    if not (tag_all or is_open):
        return ("'" if form[0] in "'’" else "") + "-".join(parts)
    if coarse == "PUNCT":
        return None
    tag = "_".join((coarse if fine == NONE else fine).split())
    # Words are in lower case and have no brackets, so neither form of tag can be taken for one.
    return tag if tag != tag.lower() else f"<{tag}>"


STREAMS = {
    "word": Stream("lower-cased words", partial(_tokenise_by_chunk, chunk_words)),
    "pos": _annotation_stream("part-of-speech tags", partial(_tag, True), "tags"),
    "ocpos": _annotation_stream("words, with open-class words replaced by their tags", partial(_tag, False), "tags"),
    "lemma": _annotation_stream("lemmas", _lemma, "lemmas"),
    "function-words": _annotation_stream("function words, with all other words masked", _function_word, "tags"),
    "token": Stream("words and punctuation marks (with capitals kept)", partial(_tokenise_by_chunk, chunk_tokens)),
    "char": Stream("characters", partial(_tokenise_by_chunk, chunk_characters)),
    "char-lower": Stream("lower-cased characters", partial(_tokenise_by_chunk, caseless_chunk_characters)),
}
CHARACTER_STREAMS = ("char", "char-lower")
PAPER_STREAMS = ["word", "pos", "ocpos"]


def stream_layers(streams: Iterable[str]) -> frozenset[str]:
    """Return the annotation layers that these streams need."""
    return frozenset(layer for name in streams for layer in STREAMS[name].layers)
