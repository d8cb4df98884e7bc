"""A corpus's raw features, from which each fit takes its own rows and learns its own encoding."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from nli_spark.features.encoding import Counts, Encoder, Raw, learn_counts, learn_measures
from nli_spark.recipe import Block


@dataclass(frozen=True)
class Table(ABC):
    sizes: dict[str, list[int]]  # for a stream, how many of its columns are n-grams of length 1, 2, ...

    @abstractmethod
    def learn_on(self, block: Block, rows: np.ndarray) -> Encoder:
        """Keeps the columns that extracting from these rows alone would find. No other row has a say."""

    def widths(self, encoder: Encoder) -> list[int]:
        """How many features of each length an encoder gives. Only n-grams have more than one length."""
        if not (isinstance(encoder, Counts) and encoder.source in self.sizes):
            return [encoder.width]
        return np.diff(encoder.columns.searchsorted(np.cumsum([0, *self.sizes[encoder.source]]))).tolist()


@dataclass(frozen=True)
class FeatureTable(Table):
    """In memory, to be broadcast."""

    sources: dict[str, Raw]  # by stream or family

    def rows(self, source: str, rows: np.ndarray) -> Raw:
        return self.sources[source][rows]

    def learn_on(self, block: Block, rows: np.ndarray) -> Encoder:
        return self.learn(block, self.rows(block.source, rows))

    def learn(self, block: Block, training_rows: Raw) -> Encoder:
        if isinstance(training_rows, np.ndarray):
            return learn_measures(block, training_rows)
        df = np.bincount(training_rows.indices, minlength=training_rows.shape[1])
        return learn_counts(block, df, training_rows.shape[0], self.sizes.get(block.source))
