"""The feature table of a corpus, from which each fit takes its own rows and learns its own encoding."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from nli_spark.corpus.catalog import numbered
from nli_spark.features.blocks.block import Block
from nli_spark.features.encoding import Encoder
from nli_spark.models.fits import Classifier, Fit, FitResult
from nli_spark.models.learners.solution import Solution
from nli_spark.runners.interface import Result, Runner

# A function of some column indices and of those columns' counts, summed by group.
OfColumns = Callable[[np.ndarray, sparse.csr_array], Result]
# The approximate number of nonzero entries in a column set, and its maximum number of columns.
ENTRIES_AT_ONCE, _MAX_COLUMNS_PER_SET = 4_000_000, 50_000


def column_sets(columns: range, n_entries: int) -> list[range]:
    """Split the columns into interleaved sets, so that frequent and rare columns are spread evenly."""
    n_sets = 1 + max(n_entries // ENTRIES_AT_ONCE, len(columns) // _MAX_COLUMNS_PER_SET)
    return [columns[first::n_sets] for first in range(n_sets)]


@dataclass(frozen=True)
class FeatureTable(ABC):
    """The extracted, unencoded features of a corpus, held either in memory or in shards."""

    targets: np.ndarray  # each row's L1, as a number
    sizes: dict[str, list[int]]  # of each source's vocabulary, by length
    entries: int  # the number of stored feature values

    is_sharded: ClassVar[bool]

    @abstractmethod
    def fit(self, fits: Sequence[Fit], runner: Runner, seed: int) -> list[FitResult]: ...

    @abstractmethod
    def counts(self, source: str, rows: np.ndarray, columns: np.ndarray) -> sparse.csr_array:
        """Collect into this process the counts of a few columns, from a source that has a vocabulary."""

    @abstractmethod
    def over_columns(
        self, source: str, rows: np.ndarray, groups: np.ndarray, columns: range, function: OfColumns[Result]
    ) -> list[Result]:
        """Apply `function` to each of `column_sets`, where the counts are stored.

        The counts are first summed by group. `groups` gives the group of each of `rows`, numbered from 0.
        """

    @abstractmethod
    def tallies(self, sources: set[str], rows: np.ndarray) -> Mapping[str, Any]: ...

    @abstractmethod
    def scores(self, classifier: Classifier, rows: np.ndarray) -> np.ndarray: ...

    def learn(self, blocks: Sequence[Block], rows: np.ndarray) -> list[Encoder]:
        """Fit each block's encoder on these rows only, keeping the columns that extracting from them would find."""
        return self.encoders_from(blocks, self.tallies({block.source for block in blocks}, rows), len(rows))

    def encoders_from(self, blocks: Sequence[Block], tallies: Mapping[str, Any], n_rows: int) -> list[Encoder]:
        return [block.learn(tallies[block.source], n_rows, self.sizes.get(block.source, [])) for block in blocks]

    def widths(self, block: Block, encoder: Encoder) -> list[int]:
        return block.widths(encoder, self.sizes.get(block.source, []))

    def targets_of(self, fit: Fit) -> np.ndarray:
        """Return the classes of the fit's training rows, renumbered from 0."""
        return numbered(self.targets[fit.train])

    def result(self, fit: Fit, encoders: list[Encoder], solution: Solution) -> FitResult:
        classifier = Classifier(encoders, solution.scorer)
        return FitResult(
            classes=np.unique(self.targets[fit.train]),
            scores={name: self.scores(classifier, rows) for name, rows in fit.tests.items()},
            widths=list(map(self.widths, fit.blocks, encoders)),
            classifier=None if fit.tests else classifier,
            learner=solution.learner,
            converged=solution.converged,
            held_out=solution.held_out,
            held_rows=solution.held_rows,
            chosen=solution.chosen,
            note=solution.note,
        )
