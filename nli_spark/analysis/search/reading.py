"""Tokenizes documents for the search index."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress

import pyarrow as pa

from nli_spark.analysis.search.index import Index, Token, Tokens
from nli_spark.features.blocks.per_essay import VocabularyBlock
from nli_spark.features.texts import Texts
from nli_spark.text import conllu
from nli_spark.text.folding import fold_spelling, is_turkish, with_dotless_i
from nli_spark.text.preparation import NO_PREPARATION, Preparation
from nli_spark.text.spans import annotated_tokens, chunks, locate_tokens, paragraph_numbers
from nli_spark.text.streams import stream_layers, tag_item
from nli_spark.text.words import words


@dataclass(frozen=True)
class SearchTarget:
    """What a search runs over: a block's tokens or items, or else normalized words and optionally their tags."""

    block: VocabularyBlock | None = None
    has_tags: bool = False
    preparation: Preparation = NO_PREPARATION
    ignores_case: bool = False  # whether the block's tokens are normalized as words are

    @property
    def layers(self) -> frozenset[str]:
        return self.block.needed_layers if self.block else stream_layers(["pos" if self.has_tags else "word"])

    def build_index(self, documents: pa.RecordBatch) -> Index:
        return Index(list(self._tokenize(documents.slice(row, 1))) for row in range(len(documents)))

    def pieces(self, document: pa.RecordBatch) -> list[str]:
        """Return the pieces of the document that a match's chunk indices refer to."""
        if self.block and not self.block.is_running_text:
            return self.block.locate_tokens(Texts(document, self.preparation)).pieces
        return chunks(document["text"][0].as_py())

    def _tokenize(self, document: pa.RecordBatch) -> Iterator[Tokens]:
        if self.block:
            pieces, tokens, piece_of = self.block.locate_tokens(Texts(document, self.preparation))
            yield Tokens(tokens, piece_of, self._item_token, paragraph_numbers(pieces))
            return
        text = document["text"][0].as_py()
        turkish = is_turkish(text)
        tokens, chunk_of = locate_tokens("word", with_dotless_i(text) if turkish else text, None)
        yield Tokens(tokens, chunk_of, _turkish_word_token if turkish else _word_token, paragraph_numbers(chunks(text)))
        if self.has_tags:
            tagged, chunk_of = annotated_tokens(text, document["conllu"][0].as_py())
            is_word = [bool(tag_item(token.form, token.coarse, token.fine, True)) for token in tagged]
            word_tokens = [
                conllu.Token(token.form, coarse=token.coarse, fine=token.fine) for token in compress(tagged, is_word)
            ]
            yield Tokens(word_tokens, chunk_of[is_word], _turkish_tagged_token if turkish else _tagged_token)

    def _item_token(self, item: str) -> Token:
        assert self.block
        if self.ignores_case:
            return _word_token(item.lower())
        return Token(tuple(self.block.query_aliases(item)))


def _word_token(word: str) -> Token:
    return Token((fold_spelling(word, keeps_dotless=False),))


def _turkish_word_token(word: str) -> Token:
    return Token((fold_spelling(word, keeps_dotless=True),), is_turkish=True)


def _tagged_token(token: conllu.Token) -> Token:
    return _word_token("'".join(words(token.form)))._replace(tags=(token.fine, token.coarse))


def _turkish_tagged_token(token: conllu.Token) -> Token:
    return _turkish_word_token("'".join(words(with_dotless_i(token.form))))._replace(tags=(token.fine, token.coarse))
