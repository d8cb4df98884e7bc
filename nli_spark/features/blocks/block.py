"""What every kind of block can do. A kind is a subclass, which holds its settings and says all that is its own.

    texts ─ extract ─► a column ─ values ─► values ─ learn ─► an encoder ─ encode ─► columns of a matrix

Training and prediction take the same steps, but only training looks for `vocabularies` and calls `learn`.
"""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from hashlib import sha256
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from nli_spark.annotation.annotating import Annotation
from nli_spark.corpus.loading import Corpus
from nli_spark.features.encoding import NEEDS_COUNTS, Encoder
from nli_spark.features.mining import Recurs
from nli_spark.features.texts import Texts
from nli_spark.features.values import Values
from nli_spark.feedback.journal import Journal
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.runners.cache import Cache
from nli_spark.runners.interface import Rows, Share
from nli_spark.settings.study import Limits, Section, StreamName, Weighting, unless_empty
from nli_spark.text.essay import ESSAY_COLUMNS


class Attribution(NamedTuple):
    """What a block adds to one text's linear scores. The last axis of each array runs over the classes."""

    by_chunk: np.ndarray | float = 0.0  # for each stretch between white spaces
    unplaced: np.ndarray | float = 0.0  # what belongs to no place in the text
    by_ngram: Mapping[str, np.ndarray] = {}  # the same as `by_chunk`, by n-grams that a person can read


class Block(Section):
    """One family of features in one encoding. A stored recipe has these keys for every kind, read or not."""

    family: str = "ngrams"  #: By default, the family that the block is named after
    stream: StreamName = "word"  #: The tokens of its n-grams
    n_min: PositiveInt = 1  #: The shortest n-gram
    n_max: PositiveInt = 2  #: The longest n-gram
    min_df: PositiveInt = 2  #: The fewest training texts that an item must be in
    weighting: Weighting = "binary"  #: Its encoding
    bins: int = Field(default=5, ge=2)  #: For measures with the weighting `binary`

    families: ClassVar[Collection[str]]  # the values of `family` that stand for this kind
    column_type: ClassVar[pa.DataType]  # of what `extract` gives
    encoders: ClassVar[Mapping[str, type]] = {}  # the dataclasses that `learn` gives, by their name in a stored model
    is_cached: ClassVar[bool] = False  # whether a job takes its column from `through_cache`
    texts_per_call: ClassVar[int] = 50  # to `extract`. Their trees are held together
    bytes_per_text: ClassVar[int] = 0  # of its values, beside what `vocabularies` counts

    @classmethod
    def takes(cls, keys: Mapping[str, Any]) -> bool:
        """Whether a block with these keys is of this kind."""
        return keys["family"] in cls.families

    @property
    def keys_read(self) -> set[str]:
        """A user who sets any other is told that it has no effect."""
        return {"family", *self._added_keys}

    @property
    def _added_keys(self) -> list[str]:
        return [key for key in type(self).model_fields if key not in Block.model_fields]

    @property
    def source(self) -> str:
        """Names the column that `extract` gives. Blocks with one source share that work."""
        settings = tuple(getattr(self, key) for key in self._added_keys)
        return source_name(self.family, settings) if settings else self.family

    @property
    def needed_layers(self) -> frozenset[str]:
        return frozenset()

    @property
    def needed_fields(self) -> Sequence[str]:
        """Of a document's metadata."""
        return ()

    @property
    def needed_columns(self) -> Sequence[str]:
        """Of the user's table, beside the fields."""
        return ()

    @property
    def inputs(self) -> Sequence[str]:
        """The columns of the documents that `extract` reads."""
        return ESSAY_COLUMNS

    @property
    def squared_length(self) -> float:
        return 1.0

    @property
    def factors(self) -> Sequence[float]:
        """What a learner may multiply its weight by, if there is a choice."""
        return ()

    def entries_in(self, lengths: np.ndarray) -> float:
        """About how many entries of the matrix texts of so many characters give, for the estimate of memory."""
        return 0.1 * lengths.sum()

    def features_in(self, characters: float) -> float:
        """The same for its columns. A vocabulary grows more slowly than its corpus (Heaps' law)."""
        return characters**0.65

    def resolve_for_corpus(self, corpus: Corpus, annotation: Annotation, journal: Journal) -> Self:
        """Before any work: refuses a corpus that will not do, and fills in what depends on the corpus."""
        return self

    @abstractmethod
    def extract(self, texts: Texts) -> pa.Array:
        """A cell for each text."""

    def through_cache(self, texts: Rows, cache: Cache) -> Rows:
        """From (hash, text) to (hash, value), where a value is what `extract` would give."""
        raise NotImplementedError

    @classmethod
    def vocabularies(cls, blocks: Sequence[Self], corpus: Corpus, extracted: Rows, limits: Limits) -> dict[str, Recurs]:
        """By source, what recurs in the extracted columns of all of a recipe's blocks of this kind."""
        return {}

    @abstractmethod
    def values(self, column: pa.Array, vocabulary: Vocabulary | None) -> Values: ...

    @abstractmethod
    def learn(self, tally: Any, rows: int, sizes: list[int]) -> Encoder:
        """From the tally of so many training rows. `sizes` are those of its vocabulary, if it has one."""

    def widths(self, encoder: Any, sizes: list[int]) -> list[int]:
        """How many features of each length the encoder gives. Only n-grams have more than one length."""
        return [encoder.width]

    def attribute(
        self, text: Texts, values: Any, encoder: Any, weights: np.ndarray, vocabulary: Vocabulary | None
    ) -> Attribution:
        """For one text. `weights` are those of the encoder's columns."""
        return Attribution(unplaced=encoder.encode(values).times(weights.astype(float))[0])

    def readable(self, feature: str) -> str:
        """One of its n-grams or items, for a person."""
        return feature

    def in_words(self, name: str) -> str:
        """For a methods section."""
        return f"the family {self.family}"

    def record(self, name: str) -> dict[str, dict[str, Any]]:
        """What a run must note of it beside its settings, by key of the record."""
        return {}

    @property
    def checksum(self) -> str | None:
        """Of any files that decide its values, for `retrain` to tell whether they have changed."""
        return None

    def restored(self, record: Mapping[str, Any]) -> Self:
        """The inverse of `record`, for a stored model."""
        return self

    def shared(self, share: Share) -> Self:
        """With any files that `extract` needs sent to the workers."""
        return self


class WeightedBlock(Block):
    """Of a length that a recipe can set."""

    weight: PositiveFloat | None = unless_empty(None)  #: The squared length of the block; by default 1
    #: Exact `ridge` multiplies `weight` by whichever of these does best on held-out authors
    weight_factors: tuple[NonNegativeFloat, ...] = unless_empty(())

    @property
    def squared_length(self) -> float:
        return self.weight or 1.0

    @property
    def factors(self) -> Sequence[float]:
        return self.weight_factors


def source_name(family: str, settings: tuple[Any, ...]) -> str:
    """Stored models depend on it. As a column's name in Spark, it may hold few kinds of character."""
    return f"{family}-{sha256(repr(settings).encode()).hexdigest()[:8]}"


def by_source(blocks: Iterable[Block]) -> dict[str, Block]:
    """One block to stand for each source. Where any needs counts and not mere presence, it is such a one."""
    counting_last = sorted(blocks, key=lambda block: block.weighting in NEEDS_COUNTS)
    return {block.source: block for block in counting_last}


def layers_for(blocks: Iterable[Block]) -> frozenset[str]:
    return frozenset(layer for block in blocks for layer in block.needed_layers)


def columns_for(blocks: Iterable[Block]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for block in blocks for name in block.needed_columns))
