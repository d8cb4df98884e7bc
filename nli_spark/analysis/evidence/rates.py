"""Rate ratios and tests of how often one L1's authors use each item. docs/evidence.md gives the method."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri, stdtrit

from nli_spark.analysis.controls import Strata
from nli_spark.corpus.catalog import firsts
from nli_spark.inference.means import group_sum_matrix
from nli_spark.inference.saddlepoint import two_sided_p
from nli_spark.inference.shares import TAIL, clopper_pearson

PER = 1000
FEWEST_AUTHORS = 30
_FREQUENT_SHARE, _FREQUENT_USERS = 0.05, (20, 60)
# Among thousands of authors, a rarer item is seldom used twice, so its rate adds nothing to its number of users.
_MIN_SHARE = 0.02
# The assumed squared coefficient of variation of authors' rates. It sets only weights and caps, and so power.
_DISPERSION = 0.3
_MAX_DEVIATIONS = 3
_TINY = 1e-12


def is_frequent(users: np.ndarray, authors: int) -> np.ndarray:
    """Return a mask of the items that have enough users to be tested by rate."""
    fewest = max(np.clip(_FREQUENT_SHARE * authors, *_FREQUENT_USERS), _MIN_SHARE * authors)
    return (users >= fewest) & (authors >= FEWEST_AUTHORS)


class Ratios(NamedTuple):
    """Rates and rate ratios, with one entry per item. The field names are columns of evidence.csv."""

    per_1000_words: np.ndarray
    per_1000_words_in_rest: np.ndarray
    rate_ratio: np.ndarray
    rate_ratio_low: np.ndarray
    rate_ratio_high: np.ndarray


@dataclass(frozen=True)
class Rates:
    """Item counts and word totals, with one row per cell (one author's texts in one stratum)."""

    counts: np.ndarray  # cells × items
    words: np.ndarray
    author: np.ndarray
    stratum: np.ndarray
    text: np.ndarray  # the index of one text in the cell

    @staticmethod
    def of(counts: sparse.sparray, lengths: np.ndarray, strata: Strata) -> "Rates":
        """Sum a texts × items matrix of counts by cell."""
        text = firsts(strata.cell)
        by_cell = (group_sum_matrix(strata.cell) @ counts).toarray().astype(float)
        return Rates(by_cell, np.bincount(strata.cell, lengths), strata.author[text], strata.stratum[text], text)

    def p(self, is_own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each item's two-sided p-value, and whether the L1 uses it more. `is_own` masks the L1's texts.

        Authors are compared only within strata, so a stratum in which an item never occurs adds nothing to its test.
        """
        is_own = is_own[self.text]
        size = np.bincount(self.stratum)[self.stratum]
        l1_share = np.bincount(self.stratum, is_own)[self.stratum] / size
        sd = np.sqrt(l1_share * (1 - l1_share))
        # Bessel's correction: a residual understates the deviation, since the count is part of its stratum's mean.
        bessel = size / np.maximum(size - 1, 1)
        # The variance is the sum of the cells' variances and the covariances between cells of the same author.
        terms = group_sum_matrix(self.author, sd * bessel) @ self._residuals
        cell_variance = (sd**2 * bessel) @ self._residuals**2
        covariance = (terms**2).sum(axis=0) - (sd * bessel) ** 2 @ self._residuals**2
        z = (is_own - l1_share) @ self._residuals / np.sqrt(np.maximum(cell_variance + covariance.clip(min=0), _TINY))
        author_l1_share = np.bincount(self.author, l1_share) / np.bincount(self.author)
        terms /= np.maximum(np.sqrt(author_l1_share * (1 - author_l1_share)), _TINY)[:, None]
        return two_sided_p(z, terms, author_l1_share), z > 0

    @cached_property
    def _residuals(self) -> np.ndarray:
        """Return each count minus its expected value in its stratum.

        Residuals are weighted to give all authors the same variance. Counts are capped, so that one author's habit
        cannot dominate.
        """
        totals = np.bincount(self.author, self.words)
        totals = totals.clip(min=np.median(totals) / 4)  # or a very short text could dominate
        usual = np.outer(totals, self.counts.sum(axis=0) / self.words.sum() + _TINY)
        weights = 1 / np.sqrt(usual + _DISPERSION * usual**2)[self.author]
        expected = self._expected(self.counts, weights)
        capped = np.minimum(self.counts, 1 + expected + _MAX_DEVIATIONS * np.sqrt(expected + _DISPERSION * expected**2))
        return weights * (capped - self._expected(capped, weights))

    def _expected(self, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
        in_strata = group_sum_matrix(self.stratum)
        rates = in_strata @ (weights * counts) / (in_strata @ (weights * self.words[:, None]))
        return rates[self.stratum] * self.words[:, None]

    def ratios(self, is_own: np.ndarray) -> Ratios:
        """Return the Mantel–Haenszel rate ratios, with exact intervals at the effective number of uses."""
        is_own = is_own[self.text]
        in_strata = group_sum_matrix(self.stratum)
        share = np.bincount(self.stratum, self.words * is_own) / np.bincount(self.stratum, self.words)  # of the words
        weight = np.where(is_own, 1 - share[self.stratum], share[self.stratum])
        above, below = (weight * is_own) @ self.counts, (weight * ~is_own) @ self.counts
        uses = in_strata @ self.counts
        is_compared = (share > 0) & (share < 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            usual = (share * is_compared) @ uses / (is_compared @ uses)
            own, rest = above * usual, below * (1 - usual)
            informative = share * (1 - share) @ uses
            n_eff = (own + rest) ** 2 / (usual * (1 - usual) * informative)
            n_eff *= self._t_correction(is_own, weight) / self._dispersion(is_own, weight, above, below, informative)
            ends = clopper_pearson(n_eff * own / (own + rest), n_eff * rest / (own + rest))
            low, high = (end / (1 - end) * (1 - usual) / usual for end in ends)
            rate, rate_in_rest = (PER * (side @ self.counts) / (side @ self.words) for side in (is_own, ~is_own))
            return Ratios(rate, rate_in_rest, above / below, low, high)

    def _dispersion(
        self, is_own: np.ndarray, pull: np.ndarray, above: np.ndarray, below: np.ndarray, informative: np.ndarray
    ) -> np.ndarray:
        """Return the overdispersion factor: the larger of a clustered and a pooled estimate, and at least 1."""
        in_strata = group_sum_matrix(self.stratum)
        exposure = self.words[:, None] * np.where(is_own[:, None], above, below)
        part = exposure / np.maximum(in_strata @ exposure, _TINY)[self.stratum]
        expected = part * (in_strata @ self.counts)[self.stratum]
        residuals = (self.counts - expected) / np.sqrt(np.maximum(1 - part, _TINY))
        by_author = group_sum_matrix(self.author, pull)
        sums, sizes = by_author @ residuals, group_sum_matrix(self.author, pull**2) @ expected
        is_own = is_own[firsts(self.author)]
        clustered = (sums[is_own] ** 2).sum(axis=0) / above**2 + (sums[~is_own] ** 2).sum(axis=0) / below**2
        pooled = (sums**2 / np.maximum(sizes, _TINY)).sum(axis=0) / np.maximum((sizes > _TINY).sum(axis=0) - 1, 1)
        return np.fmax(np.fmax(clustered * above * below / informative, pooled), 1)

    def _t_correction(self, is_own: np.ndarray, pull: np.ndarray) -> float:
        """Return the factor (z / t)², which shrinks the effective sample size if either group has few authors."""
        sides = (np.bincount(self.author, pull * self.words * side) for side in (is_own, ~is_own))
        authors = min(weight.sum() ** 2 / max(weight @ weight, _TINY) for weight in sides)
        return float(ndtri(TAIL) / stdtrit(max(authors - 1, 1), TAIL)) ** 2
