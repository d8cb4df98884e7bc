"""One document as input to the feature families. Its words, tokens and trees are each computed on first use."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property

import pyarrow as pa

from nli_spark.errors import InputError
from nli_spark.text.conllu import NONE, Token, parse_conllu
from nli_spark.text.schemes import Scheme, detect_scheme
from nli_spark.text.trees import Node, NotATreeError, build_tree, filter_tree, promote_content_heads
from nli_spark.text.words import words


def is_word(token: Token) -> bool:
    return token.coarse != "PUNCT" and bool(words(token.form))


@dataclass(frozen=True)
class Essay:
    """One document's text, annotation and metadata, as feature families and users' functions see it."""

    id: str | None = None
    text: str | None = None
    conllu: str | None = None
    level: str | None = None
    prompt: str | None = None
    extras: str | None = None  # other columns of the input, as a JSON object

    @staticmethod
    def from_batch(documents: pa.RecordBatch) -> Iterator[Essay]:
        return (Essay(**row) for row in documents.select(ESSAY_COLUMNS).to_pylist())

    @cached_property
    def words(self) -> list[str]:
        return words(self.text or "")

    @cached_property
    def sentences(self) -> list[list[Token]]:
        if self.conllu is None and self.text:
            raise InputError(
                "One of your feature functions reads the annotation, but its block asks for none. List the layers "
                'that it needs in the block, as in "layers": ["tags"].'
            )
        return parse_conllu(self.conllu or "")

    @cached_property
    def tagged_tokens(self) -> list[Token]:
        tokens = [token for sentence in self.sentences for token in sentence]
        if tokens and all(token.coarse == NONE for token in tokens):
            raise self._conllu_error("lacks the layer 'tags'. Fill in UPOS")
        return tokens

    @cached_property
    def trees(self) -> list[list[Node]]:
        """Return the dependency trees as parsed, including punctuation."""
        return self._build_trees()

    @cached_property
    def scheme(self) -> Scheme:
        return detect_scheme([token.relation for token in self.tagged_tokens], self.id or "a document")

    @cached_property
    def content_trees(self) -> list[list[Node]]:
        """Return the trees without punctuation or relation subtypes, and with Universal Dependencies' heads."""
        trees = (filter_tree(promote_content_heads(tree, self.scheme), is_word) for tree in self._build_trees())
        return [tree for tree in trees if tree]

    def _build_trees(self) -> list[list[Node]]:
        for layer, column in (("heads", "head"), ("relations", "relation")):
            if any(getattr(token, column) == NONE for token in self.tagged_tokens):
                raise self._conllu_error(f"lacks the layer {layer!r}. Fill in HEAD and DEPREL")
        try:
            return [build_tree(sentence) for sentence in self.sentences]
        except NotATreeError as error:
            raise self._conllu_error(
                f"has heads that run in a circle at the word {error.args[0]!r}. Correct them"
            ) from None

    def _conllu_error(self, problem: str) -> InputError:
        return InputError(f"The CoNLL-U of {self.id or 'a document'!r} {problem}.")


ESSAY_COLUMNS = [field.name for field in fields(Essay)]
