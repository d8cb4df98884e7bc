"""Blocks of the n-grams that recur in a stream of tokens."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import model_validator

from nli_spark.corpus.loading import Corpus
from nli_spark.features.blocks.block import Attribution, WeightedBlock
from nli_spark.features.blocks.per_essay import TokenPositions, VocabularyBlock
from nli_spark.features.encoding import CountEncoder
from nli_spark.features.mining import RecurringVocabulary, recurring_ngrams
from nli_spark.features.texts import Texts
from nli_spark.features.values import Occurrences
from nli_spark.ngrams.recurrence import Recurrence
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.runners.interface import DOCUMENTS_PER_CALL, Rows
from nli_spark.settings.study import Limits
from nli_spark.text.spans import PARAGRAPH_BREAK, chunks, paragraph_numbers
from nli_spark.text.streams import CHARACTER_STREAMS, STREAMS, TOKEN_LIST_TYPE

_WEIGHTING_DESCRIPTIONS = {
    "binary": "binary",
    "frequency": "counts at unit length",
    "tfidf": "tf-idf at unit length",
    "binary-idf": "idf-weighted presence at unit length",
    "log-frequency": "1 + log counts at unit length",
    "log-tfidf": "tf-idf of 1 + log counts at unit length",
}


_WITHIN_PARAGRAPHS = "-within-paragraphs"
# Both are white space, which no stream has as a token.
_BREAK_TOKEN, _UNKNOWN_TOKEN = "\u2029", "\u2028"


class MinedBlock(VocabularyBlock):
    """A block of n-grams mined from whatever tokens `extract` returns."""

    families = ("ngrams",)
    separator = " "

    @model_validator(mode="after")
    def _check_ngram_range(self) -> Self:
        if self.n_min > self.n_max:
            raise ValueError(f"n_min ({self.n_min}) is above n_max ({self.n_max})")
        return self

    @property
    def used_keys(self) -> set[str]:
        return super().used_keys | {"stream", "n_min", "n_max"}

    @property
    def _effective_max_n(self) -> int:
        """Return `n_max`, capped because few n-grams of more than 4 words, 10 tags or 20 characters recur."""
        max_n_by_stream = {"word": 4, "token": 4} | dict.fromkeys(CHARACTER_STREAMS, 20)
        return min(self.n_max, max_n_by_stream.get(self.stream, 10))

    def estimate_entries(self, lengths: np.ndarray) -> float:
        """Estimate the number of matrix entries.

        Growth is sublinear because a longer text repeats more of its own n-grams. A word is about five characters.
        """
        if self.stream in CHARACTER_STREAMS:
            return self._effective_max_n * float(lengths @ (1 + lengths / 150) ** -0.26)
        return 0.15 * self._effective_max_n * float(lengths @ (1 + lengths / 5000) ** -0.2)

    def estimate_features(self, n_characters: float) -> float:
        return 2.2 * self._effective_max_n * super().estimate_features(n_characters)

    @classmethod
    def build_vocabularies(
        cls, blocks: Sequence[Self], corpus: Corpus, extracted: Rows, limits: Limits
    ) -> dict[str, RecurringVocabulary]:
        vocabularies = {}
        for source in dict.fromkeys(block.source for block in blocks):
            min_df = min(block.min_df for block in blocks if block.source == source)
            max_n = max(block.n_max for block in blocks if block.source == source)
            vocabularies[source] = recurring_ngrams(
                corpus,
                extracted.select("doc", tokens=source),
                source.removesuffix(_WITHIN_PARAGRAPHS),
                Recurrence(min_df, max_n, limits.copied_ngrams),
            )
        return vocabularies

    def vocabulary_range(self, vocabulary_sizes: list[int]) -> tuple[int, int]:
        return sum(vocabulary_sizes[: self.n_min - 1]), sum(vocabulary_sizes[: self.n_max])

    def widths_by_length(self, encoder: CountEncoder, vocabulary_sizes: list[int]) -> list[int]:
        return np.diff(encoder.columns.searchsorted(np.cumsum([0, *vocabulary_sizes]))).tolist()


class NgramBlock(MinedBlock, WeightedBlock):
    """A block of n-grams from a built-in token stream."""

    texts_per_call = DOCUMENTS_PER_CALL
    is_running_text = True

    @property
    def source(self) -> str:
        return self.stream

    @property
    def needed_layers(self) -> frozenset[str]:
        return STREAMS[self.stream].layers

    @property
    def input_columns(self) -> Sequence[str]:
        return ["id", "text", "conllu"] if self.needed_layers else ["text"]

    def extract(self, texts: Texts) -> pa.Array:
        return texts.joined_words if self.stream == "word" else STREAMS[self.stream].joined_tokens(texts.prepared)

    def locate_tokens(self, text: Texts) -> TokenPositions:
        (document,) = text.documents.select(["text", "conllu"]).to_pylist()
        tokens, chunk_indices = text.preparation.locate_tokens(self.stream, document["text"], document["conllu"])
        return TokenPositions(chunks(document["text"]), tokens, chunk_indices)

    @property
    def token_description(self) -> str:
        return STREAMS[self.stream].description

    def attribute(
        self,
        text: Texts,
        values: Occurrences,
        encoder: CountEncoder,
        weights: np.ndarray,
        vocabulary: Vocabulary | None,
    ) -> Attribution:
        """Divide each n-gram's contribution evenly among its occurrences, and then among their tokens."""
        assert vocabulary is not None
        contributions = self.contributions_by_feature(values, encoder, weights)
        pieces, tokens, chunk_indices = self.locate_tokens(text)
        by_chunk = np.zeros((len(pieces), weights.shape[1]))
        zeros = np.zeros(weights.shape[1])
        for n, (starts, ngram_ids) in enumerate(vocabulary.occurrences(pa.array([tokens], TOKEN_LIST_TYPE)), start=1):
            distinct, inverse, counts = np.unique(ngram_ids, return_inverse=True, return_counts=True)
            per_ngram = np.reshape([contributions.get(ngram, zeros) for ngram in distinct.tolist()], (-1, len(zeros)))
            for offset in range(n):
                np.add.at(by_chunk, chunk_indices[starts + offset], (per_ngram / counts[:, None] / n)[inverse])
        if self.stream in CHARACTER_STREAMS:
            return Attribution(by_chunk)
        return Attribution(
            by_chunk, by_ngram={vocabulary.spell(ngram): contribution for ngram, contribution in contributions.items()}
        )

    def format_feature(self, feature: str) -> str:
        return feature.replace(" ", "") if self.stream in CHARACTER_STREAMS else feature

    def item_tokens(self, item: str) -> list[str]:
        return list(item.replace(" ", "")) if self.stream in CHARACTER_STREAMS else item.split(" ")

    def within_paragraphs(self) -> "ParagraphNgramBlock":
        return ParagraphNgramBlock(**self.model_dump())

    def describe(self, name: str) -> str:
        n_range = f"{self.n_min}" if self.n_min == self.n_max else f"{self.n_min}- to {self.n_max}"
        return (
            f"{n_range}-grams of {STREAMS[self.stream].description} that occur in at least {self.min_df} training "
            f"texts ({_WEIGHTING_DESCRIPTIONS[self.weighting]})"
        )


class ParagraphNgramBlock(NgramBlock):
    """The n-grams that do not cross a paragraph break. The evidence counts these, and no model uses them."""

    @property
    def source(self) -> str:
        return self.stream + _WITHIN_PARAGRAPHS

    @property
    def input_columns(self) -> Sequence[str]:
        return ["id", "text", "conllu"]

    def extract(self, texts: Texts) -> pa.Array:
        joined = super().extract(texts).to_pylist()
        for row, text in enumerate(texts.documents["text"].to_pylist()):
            if PARAGRAPH_BREAK.search(text):
                joined[row] = " ".join(
                    self.locate_tokens(replace(texts, documents=texts.documents[row : row + 1])).tokens
                )
        return pa.array(joined, pa.string())

    def locate_tokens(self, text: Texts) -> TokenPositions:
        pieces, tokens, chunk_indices = super().locate_tokens(text)
        starts = 1 + np.flatnonzero(np.diff(paragraph_numbers(pieces)[chunk_indices]))
        with_breaks = np.insert(np.array(tokens, object), starts, _BREAK_TOKEN).tolist()
        return TokenPositions(pieces, with_breaks, np.insert(chunk_indices, starts, chunk_indices[starts]))

    def values(self, column: pa.Array, vocabulary: Vocabulary | None) -> Occurrences:
        # The vocabulary has n-grams with the break token. Under another spelling, it completes none of them.
        return super().values(pc.replace_substring(column, _BREAK_TOKEN, _UNKNOWN_TOKEN), vocabulary)
