"""The interface of feature blocks. Each block type is a subclass that holds its own settings and behaviour.

    texts ─ extract ─► a column ─ values ─► values ─ fit_encoder ─► an encoder ─ encode ─► columns of a matrix

Training and prediction take the same steps, but only training calls `build_vocabularies` and `fit_encoder`.
"""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from hashlib import sha256
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from nli_spark.annotation.annotating import AnnotationService
from nli_spark.corpus.loading import Corpus
from nli_spark.features.encoding import COUNT_WEIGHTINGS, Encoder
from nli_spark.features.mining import RecurringVocabulary
from nli_spark.features.texts import Texts
from nli_spark.features.values import Values
from nli_spark.feedback.journal import Journal
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.runners.cache import Cache
from nli_spark.runners.interface import Rows, ShipFiles
from nli_spark.settings.study import Limits, Section, StreamName, Weighting, field_omitted_if_empty
from nli_spark.text.essay import ESSAY_COLUMNS


class Attribution(NamedTuple):
    """A block's contribution to one text's linear scores. The last axis of each array runs over the classes."""

    by_chunk: np.ndarray | float = 0.0  # one row per whitespace-delimited chunk of the text
    without_position: np.ndarray | float = 0.0  # the contribution that has no position in the text
    by_ngram: Mapping[str, np.ndarray] = {}  # the same contributions as `by_chunk`, keyed by readable n-gram


class Block(Section):
    """One feature family with one encoding. A stored recipe has these keys for every block type, even if unused."""

    family: str = "ngrams"  #: The feature family. By default it is the one with the block's name
    stream: StreamName = "word"  #: The kind of token that the n-grams are made of
    n_min: PositiveInt = 1  #: The minimum n-gram length, in tokens
    n_max: PositiveInt = 2  #: The maximum n-gram length, in tokens
    min_df: PositiveInt = 2  #: The minimum number of training texts that a feature must occur in
    weighting: Weighting = "binary"  #: How counts or measures are turned into feature values
    bins: int = Field(default=5, ge=2)  #: The number of bins for each measure, if the weighting is `binary`

    families: ClassVar[Collection[str]]  # the values of `family` that select this block type
    column_type: ClassVar[pa.DataType]  # the Arrow type that `extract` returns
    encoders: ClassVar[Mapping[str, type]] = {}  # the dataclasses that `fit_encoder` returns, by their stored name
    is_cached: ClassVar[bool] = False  # whether a job takes its column from `extract_with_cache`
    texts_per_call: ClassVar[int] = 50  # batch size for `extract`; a batch's parse trees are all in memory at once
    bytes_per_text: ClassVar[int] = 0  # size of its values, excluding the entries that `build_vocabularies` counts

    @classmethod
    def accepts_keys(cls, keys: Mapping[str, Any]) -> bool:
        """Return whether a block with these keys is of this type."""
        return keys["family"] in cls.families

    @property
    def used_keys(self) -> set[str]:
        """Return the keys that this block uses. A user who sets any other key is told that it has no effect."""
        return {"family", *self._added_keys}

    @property
    def _added_keys(self) -> list[str]:
        return [key for key in type(self).model_fields if key not in Block.model_fields]

    @property
    def source(self) -> str:
        """Return the name of the column that `extract` produces. Blocks with the same source share the extraction."""
        settings = tuple(getattr(self, key) for key in self._added_keys)
        return source_name(self.family, settings) if settings else self.family

    @property
    def needed_layers(self) -> frozenset[str]:
        return frozenset()

    @property
    def needed_fields(self) -> Sequence[str]:
        """Return the document metadata fields that the block needs."""
        return ()

    @property
    def needed_columns(self) -> Sequence[str]:
        """Return the columns of the user's table that the block needs, beyond the standard fields."""
        return ()

    @property
    def input_columns(self) -> Sequence[str]:
        """Return the document columns that `extract` reads."""
        return ESSAY_COLUMNS

    @property
    def squared_norm(self) -> float:
        return 1.0

    @property
    def candidate_weight_factors(self) -> Sequence[float]:
        """Return the candidate multipliers of the block's weight that a classifier may choose from, if any."""
        return ()

    def estimate_entries(self, lengths: np.ndarray) -> float:
        """Estimate the number of matrix entries for texts of these lengths in characters, to predict memory use."""
        return 0.1 * lengths.sum()

    def estimate_features(self, n_characters: float) -> float:
        """Estimate the number of matrix columns. A vocabulary grows more slowly than its corpus (Heaps' law)."""
        return n_characters**0.65

    def resolve_for_corpus(self, corpus: Corpus, annotation: AnnotationService, journal: Journal) -> Self:
        """Reject an unsuitable corpus and fill in the settings that depend on it, before any work starts."""
        return self

    @abstractmethod
    def extract(self, texts: Texts) -> pa.Array:
        """Return one cell per text."""

    def extract_with_cache(self, texts: Rows, cache: Cache) -> Rows:
        """Map (hash, text) rows to (hash, value) rows using the cache. A value is what `extract` would return."""
        raise NotImplementedError

    @classmethod
    def build_vocabularies(
        cls, blocks: Sequence[Self], corpus: Corpus, extracted: Rows, limits: Limits
    ) -> dict[str, RecurringVocabulary]:
        """Build a vocabulary per source from the extracted columns of all of a recipe's blocks of this type."""
        return {}

    @abstractmethod
    def values(self, column: pa.Array, vocabulary: Vocabulary | None) -> Values: ...

    @abstractmethod
    def fit_encoder(self, stats: Any, n_rows: int, vocabulary_sizes: list[int]) -> Encoder:
        """Fit an encoder from the sufficient statistics of `n_rows` training rows.

        `vocabulary_sizes` gives the size of the vocabulary for each n-gram length, if the block has a vocabulary.
        """

    def widths_by_length(self, encoder: Any, vocabulary_sizes: list[int]) -> list[int]:
        """Return the encoder's number of features for each length. Only n-gram blocks have more than one length."""
        return [encoder.width]

    def attribute(
        self, text: Texts, values: Any, encoder: Any, weights: np.ndarray, vocabulary: Vocabulary | None
    ) -> Attribution:
        """Return the block's contribution to one text's scores. `weights` has a row per column of the encoder."""
        return Attribution(without_position=encoder.encode(values).times(weights.astype(float))[0])

    def format_feature(self, feature: str) -> str:
        """Format one of the block's n-grams or items for display."""
        return feature

    def describe(self, name: str) -> str:
        """Describe the block for a methods section."""
        return f"the family {self.family}"

    def record(self, name: str) -> dict[str, dict[str, Any]]:
        """Return what the run record must store about the block besides its settings, keyed by record key."""
        return {}

    @property
    def checksum(self) -> str | None:
        """Return a checksum of any files that determine the block's values, so that `retrain` can detect changes."""
        return None

    def restore_from_record(self, record: Mapping[str, Any]) -> Self:
        """Return the block with its state restored from a stored model's record. This is the inverse of `record`."""
        return self

    def with_shipped_files(self, share: ShipFiles) -> Self:
        """Return the block with any files that `extract` needs distributed to the workers."""
        return self


class WeightedBlock(Block):
    """A block whose weight (its squared L2 norm) a recipe can set."""

    #: The weight of the block, as its squared L2 norm. The default is 1
    weight: PositiveFloat | None = field_omitted_if_empty(None)
    #: Exact `ridge` multiplies `weight` by whichever of these does best on held-out authors
    weight_factors: tuple[NonNegativeFloat, ...] = field_omitted_if_empty(())

    @property
    def squared_norm(self) -> float:
        return self.weight or 1.0

    @property
    def candidate_weight_factors(self) -> Sequence[float]:
        return self.weight_factors


def source_name(family: str, settings: tuple[Any, ...]) -> str:
    """Return a source name made of the family and a hash of the settings.

    Stored models depend on this name. It is also a Spark column name, which limits the characters it may contain.
    """
    return f"{family}-{sha256(repr(settings).encode()).hexdigest()[:8]}"


def blocks_by_source(blocks: Iterable[Block]) -> dict[str, Block]:
    """Return one representative block per source, preferring one that needs counts rather than just presence."""
    by_need_for_counts = sorted(blocks, key=lambda block: block.weighting in COUNT_WEIGHTINGS)
    return {block.source: block for block in by_need_for_counts}


def required_layers(blocks: Iterable[Block]) -> frozenset[str]:
    return frozenset(layer for block in blocks for layer in block.needed_layers)


def required_columns(blocks: Iterable[Block]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for block in blocks for name in block.needed_columns))
