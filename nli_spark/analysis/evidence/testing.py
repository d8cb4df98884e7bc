"""Tests every item for every L1, and adjusts each family of tests for multiple testing separately.

The tests need only counts by cell, so they run where the counts are stored, on one batch of items at a time.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nli_spark.analysis.controls import Strata, q_values, stratify
from nli_spark.analysis.evidence.odds import Odds, Usage
from nli_spark.analysis.evidence.rates import Rates, Ratios, is_frequent
from nli_spark.corpus.catalog import Catalog, firsts
from nli_spark.inference.means import group_sum_matrix
from nli_spark.runners.interface import slices_of

FAMILIES = np.array(["frequent", "listed", "rare"])
# Rates are computed on dense arrays, so items are batched to limit the number of entries.
_CELLS_AT_ONCE = 500_000


class Outcomes(NamedTuple):
    """Unadjusted test results. The last axis of each array is the items, and any other axis is the L1s."""

    grams: np.ndarray  # the items' indices in the vocabulary
    users: np.ndarray
    authors: np.ndarray
    log_odds_ratio: np.ndarray
    p: np.ndarray
    is_over: np.ndarray
    uncontrolled_p: np.ndarray  # has no rows if there are no controls
    uncontrolled_is_over: np.ndarray

    @staticmethod
    def in_order(parts: list[Outcomes]) -> Outcomes:
        """Concatenate the parts in vocabulary order. This empties `parts`, to avoid holding the data twice."""
        order = np.argsort(np.concatenate([part.grams for part in parts]))
        by_field = [list(arrays) for arrays in zip(*parts, strict=True)]
        parts.clear()
        return Outcomes(*(np.hstack(by_field.pop(0)).take(order, axis=-1) for _ in Outcomes._fields))


@dataclass(frozen=True)
class Tester:
    """A callable that tests a batch of items for every L1. Each array has one entry per cell."""

    label: np.ndarray
    words: np.ndarray
    strata: Strata
    strata_of_rates: Strata
    no_strata: Strata
    fewest_users: int

    @staticmethod
    def of(catalog: Catalog, strata: Strata, fewest_users: int) -> Tester:
        texts = firsts(strata.cell)
        of_rates = stratify(catalog, set(strata.controls) - {"length"})  # a rate already adjusts for length
        label, words = catalog.numbers("l1")[texts], np.bincount(strata.cell, catalog["length"])
        no_strata = (stratify(catalog, []) if strata.controls else strata).take(texts)
        return Tester(label, words, strata.take(texts), of_rates.take(texts), no_strata, fewest_users)

    def __call__(self, grams: np.ndarray, counts: sparse.csr_array) -> Outcomes:
        """Test the n-grams that have enough users. `counts` is a cells × `grams` matrix."""
        users = np.bincount((group_sum_matrix(self.strata.author) @ counts).indices, minlength=len(grams))
        kept = np.flatnonzero(users >= self.fewest_users)
        counts = counts[:, kept]
        odds = self.odds(counts)
        is_over = np.array([each.authors * each.rest_authors > each.authors_in_rest * each.l1_authors for each in odds])
        frequent = np.flatnonzero(self.by_rate(users[kept]))
        by_item = counts.tocsc()

        def verdicts(p: np.ndarray, within: Strata) -> tuple[np.ndarray, np.ndarray]:
            uses_more = is_over.copy()
            for some in self._batches(frequent):
                rates = Rates.of(by_item[:, some], self.words, within)
                for number in range(len(odds)):
                    p[number, some], uses_more[number, some] = rates.p(self.label == number)
            return p, uses_more

        controlled = verdicts(np.array([each.p for each in odds]), self.strata_of_rates)
        uncontrolled = controlled[0][:0], controlled[1][:0]
        if self.strata.controls:
            uncontrolled = verdicts(np.array([each.uncontrolled_p for each in odds]), self.no_strata)
        authors = np.array([each.authors for each in odds], np.int32)
        ratios = np.array([each.log_odds_ratio for each in odds])
        return Outcomes(grams[kept], users[kept], authors, ratios, *controlled, *uncontrolled)

    def odds(self, counts: sparse.csr_array) -> list[Odds]:
        """Return the odds ratios and tests of each L1."""
        usage = Usage(counts.sign().astype(np.float32), self.strata)
        return [usage.odds(self.label == number) for number in range(self.label.max() + 1)]

    def by_rate(self, users: np.ndarray) -> np.ndarray:
        """Return a mask of the items that are tested by their rate, rather than by their number of users."""
        return is_frequent(users, self.strata.author.max() + 1)

    def ratios(self, number: int, counts: sparse.csc_array) -> Ratios:
        parts = [
            Rates.of(counts[:, some], self.words, self.strata_of_rates).ratios(self.label == number)
            for some in self._batches(np.arange(counts.shape[1]))
        ]
        return Ratios(*np.hstack(parts))

    def _batches(self, items: np.ndarray) -> list[np.ndarray]:
        return [items[some] for some in slices_of(len(items), _CELLS_AT_ONCE // len(self.label))]


@dataclass(frozen=True)
class Verdicts:
    """The p-value, q-value and direction of each test. Each array is L1s × items."""

    p: np.ndarray
    q: np.ndarray
    is_over: np.ndarray

    @staticmethod
    def of(p: np.ndarray, is_over: np.ndarray, family: np.ndarray) -> Verdicts:
        q = np.ones_like(p)
        for number in np.unique(family):
            q[:, family == number] = q_values(p.compress(family == number, axis=1))
        return Verdicts(p, q, is_over)

    def take(self, items: np.ndarray) -> Verdicts:
        return Verdicts(self.p[:, items], self.q[:, items], self.is_over[:, items])


@dataclass(frozen=True)
class Tests:
    """The adjusted test results of a set of items, with and without the controls."""

    grams: np.ndarray
    by_rate: np.ndarray
    family: np.ndarray  # an index into FAMILIES
    controlled: Verdicts
    uncontrolled: Verdicts

    @staticmethod
    def of(found: Outcomes, by_rate: np.ndarray, is_listed: np.ndarray) -> Tests:
        family = FAMILIES.searchsorted(np.where(is_listed, "listed", np.where(by_rate, "frequent", "rare")))
        controlled = uncontrolled = Verdicts.of(found.p, found.is_over, family)
        if len(found.uncontrolled_p):
            uncontrolled = Verdicts.of(found.uncontrolled_p, found.uncontrolled_is_over, family)
        return Tests(found.grams, by_rate, family, controlled, uncontrolled)

    @property
    def is_listed(self) -> np.ndarray:
        return self.family == FAMILIES.searchsorted("listed")

    def take(self, items: np.ndarray) -> Tests:
        verdicts = self.controlled.take(items), self.uncontrolled.take(items)
        return Tests(self.grams[items], self.by_rate[items], self.family[items], *verdicts)


class Shortlist:
    """The items that may be reported, with the data needed to describe them."""

    def __init__(
        self, tests: Tests, counts: sparse.csr_array, catalog: Catalog, strata: Strata, tester: Tester
    ) -> None:
        """Compute the items' odds ratios from `counts`, a texts × items matrix."""
        self.tests, self.catalog, self.strata, self._tester = tests, catalog, strata, tester
        self.labels, self.label = catalog["l1"].ranked()
        by_cell = group_sum_matrix(strata.cell) @ counts
        self.odds = tester.odds(by_cell)
        self.counts, self._by_cell = counts.tocsc(), by_cell.tocsc()

    def ratios(self, number: int, items: np.ndarray) -> Ratios:
        """Return the rate ratios of these items for the L1 with this index."""
        return self._tester.ratios(number, self._by_cell[:, items])

    def uses(self, item: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the texts that contain the item, and its count in each."""
        cells = slice(self.counts.indptr[item], self.counts.indptr[item + 1])
        return self.counts.indices[cells], self.counts.data[cells]
