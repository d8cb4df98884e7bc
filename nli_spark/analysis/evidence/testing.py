"""Tests every item for every L1, and corrects each family of tests by itself."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nli_spark.analysis.controls import Strata, q_values, stratify
from nli_spark.analysis.evidence.odds import Odds, Usage
from nli_spark.analysis.evidence.rates import Rates, Ratios, is_frequent
from nli_spark.corpus.catalog import Catalog

# Rates are worked out on dense arrays, so for some items at a time.
_CELLS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Verdicts:
    """Each array is L1s × items."""

    p: np.ndarray
    q: np.ndarray
    is_over: np.ndarray


@dataclass(frozen=True)
class Tested:
    catalog: Catalog
    counts: sparse.csc_array  # texts × items
    strata: Strata
    strata_of_rates: Strata
    by_rate: np.ndarray  # which items were tested by their rate, and not by who uses them
    family: np.ndarray  # of each item
    odds: list[Odds]  # for each L1
    controlled: Verdicts
    uncontrolled: Verdicts

    def ratios(self, label: str, items: np.ndarray) -> Ratios:
        is_own = self.catalog["l1"] == label
        parts = [
            _rates(self.catalog, self.counts, some, self.strata_of_rates).ratios(is_own)
            for some in _parts(self.catalog, items)
        ]
        return Ratios(*np.hstack(parts))


def tested_items(catalog: Catalog, counts: sparse.csr_array, strata: Strata, is_listed: np.ndarray) -> Tested:
    sides = [catalog["l1"] == label for label in catalog.counts("l1")]
    usage = Usage(counts.sign().astype(np.float32), strata)
    odds = list(map(usage.odds, sides))
    by_rate = is_frequent(usage.users, strata.author.max() + 1)
    family = np.where(is_listed, "listed", np.where(by_rate, "frequent", "rare"))
    by_item = counts.tocsc()

    def verdicts(p: np.ndarray, within: Strata) -> Verdicts:
        is_over = np.array([each.authors * each.rest_authors > each.authors_in_rest * each.l1_authors for each in odds])
        for some in _parts(catalog, np.flatnonzero(by_rate)):
            rates = _rates(catalog, by_item, some, within)
            for number, is_own in enumerate(sides):
                p[number, some], is_over[number, some] = rates.p(is_own)
        q = np.ones_like(p)
        for name in np.unique(family):
            q[:, family == name] = q_values(p[:, family == name])
        return Verdicts(p, q, is_over)

    of_rates = stratify(catalog, set(strata.controls) - {"length"})  # a rate allows for length already
    controlled = uncontrolled = verdicts(np.array([each.p for each in odds]), of_rates)
    if strata.controls:
        uncontrolled = verdicts(np.array([each.uncontrolled_p for each in odds]), stratify(catalog, []))
    return Tested(catalog, by_item, strata, of_rates, by_rate, family, odds, controlled, uncontrolled)


def _parts(catalog: Catalog, items: np.ndarray) -> list[np.ndarray]:
    at_once = max(1, _CELLS_AT_ONCE // len(catalog))
    return [items[start : start + at_once] for start in range(0, len(items), at_once)]


def _rates(catalog: Catalog, counts: sparse.csc_array, items: np.ndarray, strata: Strata) -> Rates:
    return Rates.of(counts[:, items], catalog["length"], strata)
