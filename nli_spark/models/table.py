"""The feature table of a corpus, from which each fit takes its own rows and learns its own encoding."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse

from nli_spark.corpus.catalog import factorize
from nli_spark.features.blocks.block import Block
from nli_spark.features.encoding import CountEncoder, Encoder
from nli_spark.models.fits import Classifier, FitRequest, FitResult
from nli_spark.models.learners.solution import Solution
from nli_spark.runners.interface import Rows, Runner

# A function of some column indices and of those columns' counts, summed by group.
ColumnSetFunction = Callable[[np.ndarray, sparse.csr_array], Any]
# The approximate number of nonzero entries in a column set, and its maximum number of columns.
MAX_ENTRIES_PER_SET, _MAX_COLUMNS_PER_SET = 4_000_000, 50_000


def column_sets(columns: range, n_entries: int) -> list[range]:
    """Split the columns into interleaved sets, so that frequent and rare columns are spread evenly."""
    n_sets = 1 + max(n_entries // MAX_ENTRIES_PER_SET, len(columns) // _MAX_COLUMNS_PER_SET)
    return [columns[first::n_sets] for first in range(n_sets)]


class Encoding(NamedTuple):
    """The encoders of one fit's blocks, with any note for the user."""

    encoders: list[Encoder]
    note: str = ""

    @property
    def width(self) -> int:
        return sum(encoder.width for encoder in self.encoders)


@dataclass(frozen=True)
class FeatureTable(ABC):
    """The extracted, unencoded features of a corpus, held either in memory or in shards."""

    targets: np.ndarray  # each row's L1, as a number
    vocabulary_sizes: dict[str, list[int]]  # of each source's vocabulary, by length
    n_entries: int  # the number of stored feature values
    # Sufficient statistics and a number of rows, from which every fit learns its encoding instead of from its own rows.
    fixed_stats: tuple[Mapping[str, Any], int] | None = field(default=None, kw_only=True)

    is_sharded: ClassVar[bool]

    @abstractmethod
    def fit(self, fits: Sequence[FitRequest], runner: Runner, seed: int) -> list[FitResult]: ...

    @abstractmethod
    def counts(self, source: str, rows: np.ndarray, columns: np.ndarray) -> sparse.csr_array:
        """Collect into this process the counts of a few columns, from a source that has a vocabulary."""

    @abstractmethod
    def map_column_batches(
        self, source: str, rows: np.ndarray, groups: np.ndarray, columns: range, function: ColumnSetFunction
    ) -> Rows:
        """Apply `function` to each of `column_sets`, where the counts are stored, and serialize its results.

        The counts are first summed by group. `groups` gives the group of each of `rows`, numbered from 0.
        """

    @abstractmethod
    def sufficient_stats(self, sources: set[str], rows: np.ndarray) -> Mapping[str, Any]: ...

    @abstractmethod
    def scores(self, classifier: Classifier, rows: np.ndarray) -> np.ndarray: ...

    def test_scores(self, classifier: Classifier, tests: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
        return {name: self.scores(classifier, rows) for name, rows in tests.items()}

    def fit_encoders(self, blocks: Sequence[Block], rows: np.ndarray) -> list[Encoder]:
        """Fit each block's encoder on these rows only, keeping the columns that extracting from them would find."""
        return self.encoders_from_stats(
            blocks, self.sufficient_stats({block.source for block in blocks}, rows), len(rows)
        )

    def encoders_from_stats(
        self, blocks: Sequence[Block], sufficient_stats: Mapping[str, Any], n_rows: int
    ) -> list[Encoder]:
        return [
            block.fit_encoder(sufficient_stats[block.source], n_rows, self.vocabulary_sizes.get(block.source, []))
            for block in blocks
        ]

    def fit_encoding(self, fit: FitRequest, sufficient_stats: Mapping[str, Any]) -> Encoding:
        """Fit the request's encoders, raising `min_df` as far as it takes to stay within its limit on weights."""
        sufficient_stats, n_rows = self.fixed_stats or (sufficient_stats, len(fit.train))
        encoders = self.encoders_from_stats(fit.blocks, sufficient_stats, n_rows)
        max_features = fit.max_weights / len(np.unique(self.targets[fit.train]))
        counted = [encoder for encoder in encoders if isinstance(encoder, CountEncoder)]
        if sum(encoder.width for encoder in counted) <= max_features:
            return Encoding(encoders)
        frequencies = np.concatenate([sufficient_stats[encoder.source][encoder.columns] for encoder in counted])
        min_df = 1 + int(np.sort(frequencies)[-1 - int(max_features)])
        blocks = [block.model_copy(update={"min_df": max(block.min_df, min_df)}) for block in fit.blocks]
        note = (
            f"To limit the model's size, only the n-grams that occur in at least {min_df:,} training texts were used. "
            f"The number of features times the number of L1s may not exceed {fit.max_weights:,}; to raise that limit, "
            "pass --set limits.weights=N."
        )
        return Encoding(self.encoders_from_stats(blocks, sufficient_stats, n_rows), note)

    def with_shared_features(self, sources: set[str], first: np.ndarray, second: np.ndarray) -> Self:
        """Return a table whose fits learn their encoding from both sets of rows, and keep only items that both have."""
        first_stats, second_stats = self.sufficient_stats(sources, first), self.sufficient_stats(sources, second)
        stats = {source: first_stats[source] + second_stats[source] for source in sources}
        for source in sources & self.vocabulary_sizes.keys():
            stats[source] *= (first_stats[source] > 0) & (second_stats[source] > 0)
        return replace(self, fixed_stats=(stats, len(first) + len(second)))

    def widths(self, block: Block, encoder: Encoder) -> list[int]:
        return block.widths_by_length(encoder, self.vocabulary_sizes.get(block.source, []))

    def training_targets(self, fit: FitRequest) -> np.ndarray:
        """Return the classes of the fit's training rows, renumbered from 0."""
        return factorize(self.targets[fit.train])

    def build_result(self, fit: FitRequest, encoding: Encoding, solution: Solution) -> FitResult:
        classifier = Classifier(encoding.encoders, solution.scorer)
        return FitResult(
            classes=np.unique(self.targets[fit.train]),
            scores=self.test_scores(classifier, fit.tests),
            widths=list(map(self.widths, fit.blocks, encoding.encoders)),
            classifier=None if fit.tests else classifier,
            learner=solution.learner,
            converged=solution.converged,
            held_out_scores=solution.held_out_scores,
            held_out_rows=solution.held_out_rows,
            best_params=solution.best_params,
            notes=list(filter(None, [encoding.note, solution.note])),
        )
