"""Base classes for blocks that count items in an essay or measure it. Most block types extend one of them."""

import warnings
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa

from nli_spark.corpus.loading import Corpus
from nli_spark.errors import InputError
from nli_spark.features.blocks.block import Block
from nli_spark.features.encoding import (
    COUNT_WEIGHTINGS,
    IDF_WEIGHTINGS,
    BinEncoder,
    CountEncoder,
    Encoder,
    StandardizingEncoder,
)
from nli_spark.features.mining import ITEM_SEPARATOR, RecurringVocabulary, recurring_items
from nli_spark.features.texts import Texts
from nli_spark.features.values import MEASURE_LIST_TYPE, Measures, Occurrences
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.runners.interface import Rows
from nli_spark.settings.study import Limits
from nli_spark.text.streams import split_tokens


class TokenPositions(NamedTuple):
    """One text split into pieces for display, with the piece in which each of a block's tokens or items occurs."""

    pieces: list[str]  # each includes its trailing whitespace
    tokens: list[str]
    piece_indices: np.ndarray


class VocabularyBlock(Block):
    """A block that counts vocabulary matches in each text's tokens or items, which `extract` joins into a string."""

    column_type = pa.string()
    encoders: ClassVar = {"counts": CountEncoder}
    separator: ClassVar[str]
    is_running_text: ClassVar[bool] = False  # whether the tokens are those of the text itself, in order

    @property
    def used_keys(self) -> set[str]:
        return super().used_keys | {"min_df", "weighting"}

    def values(self, column: pa.Array, vocabulary: Vocabulary | None) -> Occurrences:
        assert vocabulary is not None
        counts = vocabulary.count_matrix(split_tokens(column, self.separator))
        if self.weighting not in COUNT_WEIGHTINGS:
            counts.data = np.ones(counts.nnz, np.int8)
        return Occurrences(counts)

    def locate_tokens(self, text: Texts) -> TokenPositions:
        """Return the text's display pieces and token positions. By default the tokens themselves are displayed."""
        (tokens,) = split_tokens(self.extract(text), self.separator).to_pylist()
        return TokenPositions([f"{token} " for token in tokens], tokens, np.arange(len(tokens)))

    @property
    def token_description(self) -> str:
        """Describe the block's tokens or items for a methods section."""
        return f"items of {self.describe(self.family)}"

    def within_paragraphs(self) -> "VocabularyBlock":
        """Return a block with the same items, but without any that would cross a paragraph break."""
        return self

    def item_tokens(self, item: str) -> list[str]:
        """Split an n-gram or item, as `format_feature` spells it, into its tokens."""
        return item.split(self.separator)

    def gloss(self, item: str) -> str:
        """Return the meaning of an item that is a code, or an empty string."""
        return ""

    def query_aliases(self, item: str) -> Sequence[str]:
        """Return the strings by which a query may refer to the item."""
        return [item]

    @staticmethod
    def contributions_by_feature(
        values: Occurrences, encoder: CountEncoder, weights: np.ndarray
    ) -> dict[int, np.ndarray]:
        """Return each n-gram's or item's contribution to one text's scores, keyed by vocabulary index."""
        row = encoder.encode(values).values
        contributions = row.data[:, None].astype(float) * weights[row.indices]
        return dict(zip(encoder.columns[row.indices].tolist(), contributions, strict=True))

    def vocabulary_range(self, vocabulary_sizes: list[int]) -> tuple[int, int]:
        """Return the start and end of this block's features in the vocabulary."""
        return 0, sum(vocabulary_sizes)

    def fit_encoder(self, stats: np.ndarray, n_rows: int, vocabulary_sizes: list[int]) -> CountEncoder:
        """Keep the features that reach `min_df`, with idf = 1 + ln((1 + rows) / (1 + df)) as in scikit-learn."""
        start, end = self.vocabulary_range(vocabulary_sizes)
        columns = (start + np.flatnonzero(stats[start:end] >= self.min_df)).astype(np.int32)
        idf = 1 + np.log((1 + n_rows) / (1 + stats[columns])) if self.weighting in IDF_WEIGHTINGS else np.zeros(0)
        return CountEncoder(self.source, self.weighting, columns, idf.astype(np.float32), self.squared_norm)


class CountedBlock(VocabularyBlock):
    """A block that lists the items of each text and counts them individually, without forming n-grams."""

    separator = ITEM_SEPARATOR

    @abstractmethod
    def items(self, texts: Texts) -> Iterable[Iterable[str]]:
        """Return the items of each text."""

    def extract(self, texts: Texts) -> pa.Array:
        escaped_items = ([item.replace(ITEM_SEPARATOR, "␤") for item in items if item] for items in self.items(texts))
        return pa.array(map(ITEM_SEPARATOR.join, escaped_items), self.column_type)

    @classmethod
    def build_vocabularies(
        cls, blocks: Sequence[Self], corpus: Corpus, extracted: Rows, limits: Limits
    ) -> dict[str, RecurringVocabulary]:
        sources = list(dict.fromkeys(block.source for block in blocks))
        return recurring_items(extracted, sources, min(block.min_df for block in blocks))


class MeasuredBlock(Block):
    """A block of numeric measures, which are binned if the weighting is `binary` and standardized otherwise."""

    column_type = MEASURE_LIST_TYPE
    encoders: ClassVar = {"bins": BinEncoder, "scaled": StandardizingEncoder}

    @property
    def used_keys(self) -> set[str]:
        return super().used_keys | ({"weighting", "bins"} if self.weighting == "binary" else {"weighting"})

    @abstractmethod
    def measures(self, texts: Texts) -> Iterable[Sequence[float]]:
        """Return the same number of measures for every text, or none for a text. An undefined measure is NaN."""

    def extract(self, texts: Texts) -> pa.Array:
        return pa.array([list(map(float, numbers)) for numbers in self.measures(texts)], self.column_type)

    def values(self, column: pa.Array, vocabulary: Vocabulary | None) -> Measures:
        return Measures.from_lists(column)

    def fit_encoder(self, stats: list[Measures], n_rows: int, vocabulary_sizes: list[int]) -> Encoder:
        numbers = Measures.stack(stats).numbers
        if not numbers.shape[1]:
            raise InputError(f"No text has a number for {self.display_name}. Check that feature.")
        with warnings.catch_warnings(action="ignore"):  # a measure may be undefined in every row
            if self.weighting == "binary":
                return BinEncoder(self.source, self.bin_edges(numbers).T)
            return StandardizingEncoder.fit(self.source, numbers)

    @property
    def display_name(self) -> str:
        """Return the block's name for error messages."""
        return repr(self.family)

    def bin_edges(self, numbers: np.ndarray) -> np.ndarray:
        return np.nanquantile(numbers, np.arange(1, self.bins) / self.bins, axis=0)
