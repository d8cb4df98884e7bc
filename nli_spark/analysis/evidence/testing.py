"""Tests every item for every L1.

A cell is all that one author wrote in one stratum. The tests need only counts by cell, so they run where the counts are
stored, on one batch of items at a time.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nli_spark.analysis.controls import Strata, stratify
from nli_spark.analysis.evidence.odds import Odds, Usage
from nli_spark.analysis.evidence.rates import Rates, Ratios, is_frequent
from nli_spark.corpus.catalog import Catalog, first_indices
from nli_spark.inference.means import group_sum_matrix
from nli_spark.runners.interface import fixed_size_slices

# The listed items are those that the user named beforehand, with --item.
TEST_FAMILIES = np.array(["frequent", "listed", "rare"])
# Rates are computed on dense arrays, so items are batched to limit the number of entries.
_MAX_BATCH_ENTRIES = 500_000


class RawTestResults(NamedTuple):
    """Unadjusted test results. The last axis of each array is the items, and any other axis is the L1s."""

    ngram_indices: np.ndarray  # the items' indices in the vocabulary
    users: np.ndarray  # the number of authors who use the item, in all L1s together
    authors: np.ndarray  # the number of authors who use it in each L1
    log_odds_ratio: np.ndarray
    p: np.ndarray
    is_overused: np.ndarray
    uncontrolled_p: np.ndarray  # has no rows if there are no controls
    uncontrolled_is_overused: np.ndarray
    share_p: np.ndarray  # for the item's share of the errors; has no rows if the items are not errors
    share_is_overused: np.ndarray

    @staticmethod
    def concatenate(parts: list[RawTestResults]) -> RawTestResults:
        """Concatenate the parts in vocabulary order. This empties `parts`, to avoid holding the data twice."""
        order = np.argsort(np.concatenate([part.ngram_indices for part in parts]))
        by_field = [list(arrays) for arrays in zip(*parts, strict=True)]
        parts.clear()
        return RawTestResults(*(np.hstack(by_field.pop(0)).take(order, axis=-1) for _ in RawTestResults._fields))

    def take(self, items: np.ndarray) -> RawTestResults:
        return RawTestResults(*(values[..., items] for values in self))

    def of_l1s(self, l1s: slice) -> RawTestResults:
        return RawTestResults(*(values[l1s] if values.ndim > 1 else values for values in self))


@dataclass(frozen=True)
class Tester:
    """A callable that tests a batch of items for every L1. Each array has one entry per cell."""

    label: np.ndarray
    word_counts: np.ndarray
    strata: Strata
    rate_strata: Strata
    uncontrolled_strata: Strata
    min_users: int
    share_tester: Tester | None = None  # the same tests, with each cell's errors in place of its words

    @staticmethod
    def from_catalog(catalog: Catalog, strata: Strata, min_users: int) -> Tester:
        first_texts = first_indices(strata.cell)
        rate_strata = stratify(catalog, set(strata.controls) - {"length"})  # a rate already adjusts for length
        label, words = catalog.codes("l1")[first_texts], np.bincount(strata.cell, catalog["length"])
        uncontrolled_strata = (stratify(catalog, []) if strata.controls else strata).take(first_texts)
        return Tester(
            label, words, strata.take(first_texts), rate_strata.take(first_texts), uncontrolled_strata, min_users
        )

    def __call__(self, grams: np.ndarray, counts: sparse.csr_array) -> RawTestResults:
        """Test the n-grams that have enough users. `counts` is a cells × `grams` matrix."""
        users = np.bincount((group_sum_matrix(self.strata.author) @ counts).indices, minlength=len(grams))
        kept = np.flatnonzero(users >= self.min_users)
        counts = counts[:, kept]
        odds = self.odds(counts)
        is_overused = np.array(
            [l1_odds.authors * l1_odds.rest_authors > l1_odds.authors_in_rest * l1_odds.l1_authors for l1_odds in odds]
        )
        frequent = np.flatnonzero(is_frequent(users[kept], self.n_authors))
        by_item = counts.tocsc()

        def with_rate_tests(p: np.ndarray, strata: Strata) -> tuple[np.ndarray, np.ndarray]:
            uses_more = is_overused.copy()
            for batch in self._batches(frequent):
                rates = Rates.from_counts(by_item[:, batch], self.word_counts, strata)
                for label_index in range(len(odds)):
                    p[label_index, batch], uses_more[label_index, batch] = rates.test(self.label == label_index)
            return p, uses_more

        controlled = with_rate_tests(np.array([l1_odds.p for l1_odds in odds]), self.rate_strata)
        uncontrolled = controlled[0][:0], controlled[1][:0]
        if self.strata.controls:
            uncontrolled = with_rate_tests(
                np.array([l1_odds.uncontrolled_p for l1_odds in odds]), self.uncontrolled_strata
            )
        authors = np.array([l1_odds.authors for l1_odds in odds], np.int32)
        ratios = np.array([l1_odds.log_odds_ratio for l1_odds in odds])
        as_share = controlled[0][:0], controlled[1][:0]
        if self.share_tester:
            shares = self.share_tester(grams[kept], counts)
            as_share = shares.p, shares.is_overused
        return RawTestResults(grams[kept], users[kept], authors, ratios, *controlled, *uncontrolled, *as_share)

    def odds(self, counts: sparse.csr_array) -> list[Odds]:
        """Return the odds ratios and tests of each L1."""
        usage = Usage(counts.sign().astype(np.float32), self.strata)
        return [usage.odds(self.label == label_index) for label_index in range(self.label.max() + 1)]

    @property
    def n_authors(self) -> int:
        return int(self.strata.author.max()) + 1

    def ratios(self, label_index: int, counts: sparse.csc_array) -> Ratios:
        parts = [
            Rates.from_counts(counts[:, batch], self.word_counts, self.rate_strata).ratios(self.label == label_index)
            for batch in self._batches(np.arange(counts.shape[1]))
        ]
        return Ratios(*np.hstack(parts))

    def _batches(self, items: np.ndarray) -> list[np.ndarray]:
        return [items[batch] for batch in fixed_size_slices(len(items), _MAX_BATCH_ENTRIES // len(self.label))]


@dataclass(frozen=True)
class Significance:
    """The p-value, q-value and direction of each test. Each array is L1s × items."""

    p: np.ndarray
    q: np.ndarray
    is_overused: np.ndarray

    def take(self, items: np.ndarray) -> Significance:
        return Significance(self.p[:, items], self.q[:, items], self.is_overused[:, items])


@dataclass(frozen=True)
class AdjustedTestResults:
    """The adjusted test results of a set of items, with and without the controls."""

    ngram_indices: np.ndarray
    is_tested_by_rate: np.ndarray  # whether the item is tested by its rate, rather than by its number of users
    family: np.ndarray  # an index into TEST_FAMILIES
    controlled: Significance
    uncontrolled: Significance
    as_share: Significance | None  # of the errors

    @property
    def is_listed(self) -> np.ndarray:
        return self.family == TEST_FAMILIES.searchsorted("listed")

    def take(self, items: np.ndarray) -> AdjustedTestResults:
        verdicts = (
            self.controlled.take(items),
            self.uncontrolled.take(items),
            self.as_share and self.as_share.take(items),
        )
        return AdjustedTestResults(
            self.ngram_indices[items], self.is_tested_by_rate[items], self.family[items], *verdicts
        )


class Shortlist:
    """The items that may be reported, with the data needed to describe them."""

    def __init__(
        self, tests: AdjustedTestResults, counts: sparse.csr_array, catalog: Catalog, strata: Strata, tester: Tester
    ) -> None:
        """Compute the items' odds ratios from `counts`, a texts × items matrix."""
        self.tests, self.catalog, self.strata, self._tester = tests, catalog, strata, tester
        self.labels, self.label = catalog["l1"].unique_inverse()
        by_cell = group_sum_matrix(strata.cell) @ counts
        self.odds = tester.odds(by_cell)
        self.counts, self._by_cell = counts.tocsc(), by_cell.tocsc()

    def ratios(self, label_index: int, items: np.ndarray) -> Ratios:
        """Return the rate ratios of these items for the L1 with this index."""
        return self._tester.ratios(label_index, self._by_cell[:, items])

    def share_ratios(self, label_index: int, items: np.ndarray) -> Ratios | None:
        """Return the same per 1,000 errors, if the items are errors."""
        tester = self._tester.share_tester
        return tester.ratios(label_index, self._by_cell[:, items]) if tester else None

    def occurrences(self, item: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the texts that contain the item, and its count in each."""
        entries = slice(self.counts.indptr[item], self.counts.indptr[item + 1])
        return self.counts.indices[entries], self.counts.data[entries]
