"""Rate ratios and tests of how often one L1's authors use each item. docs/evidence.md gives the method."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri, stdtrit

from nli_spark.analysis.controls import Strata
from nli_spark.corpus.catalog import first_indices
from nli_spark.inference.means import group_sum_matrix
from nli_spark.inference.saddlepoint import two_sided_p
from nli_spark.inference.shares import TAIL_PROBABILITY, clopper_pearson

PER_WORDS = 1000
MIN_AUTHORS_FOR_RATES = 30
_FREQUENT_SHARE, _FREQUENT_USERS = 0.05, (20, 60)
# Among thousands of authors, a rarer item is seldom used twice, so its rate adds nothing to its number of users.
_MIN_SHARE = 0.02
# The assumed squared coefficient of variation of authors' rates. It sets only weights and caps, and so power.
_DISPERSION = 0.3
_MAX_DEVIATIONS = 3
_TINY = 1e-12


def is_frequent(users: np.ndarray, n_authors: int) -> np.ndarray:
    """Return a mask of the items that have enough users to be tested by rate."""
    min_users = max(np.clip(_FREQUENT_SHARE * n_authors, *_FREQUENT_USERS), _MIN_SHARE * n_authors)
    return (users >= min_users) & (n_authors >= MIN_AUTHORS_FOR_RATES)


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
    first_text: np.ndarray  # the index of the first text in the cell

    @staticmethod
    def from_counts(counts: sparse.sparray, lengths: np.ndarray, strata: Strata) -> "Rates":
        """Sum a texts × items matrix of counts by cell."""
        text = first_indices(strata.cell)
        by_cell = (group_sum_matrix(strata.cell) @ counts).toarray().astype(float)
        return Rates(by_cell, np.bincount(strata.cell, lengths), strata.author[text], strata.stratum[text], text)

    def test(self, in_l1: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each item's two-sided p-value, and whether the L1 uses it more. `in_l1` masks the L1's texts.

        Authors are compared only within strata, so a stratum in which an item never occurs adds nothing to its test.
        """
        in_l1 = in_l1[self.first_text]
        size = np.bincount(self.stratum)[self.stratum]
        l1_share = np.bincount(self.stratum, in_l1)[self.stratum] / size
        sd = np.sqrt(l1_share * (1 - l1_share))
        # Bessel's correction: a residual understates the deviation, since the count is part of its stratum's mean.
        bessel = size / np.maximum(size - 1, 1)
        # The variance is the sum of the cells' variances and the covariances between cells of the same author.
        terms = group_sum_matrix(self.author, sd * bessel) @ self._residuals
        cell_variance = (sd**2 * bessel) @ self._residuals**2
        covariance = (terms**2).sum(axis=0) - (sd * bessel) ** 2 @ self._residuals**2
        z = (in_l1 - l1_share) @ self._residuals / np.sqrt(np.maximum(cell_variance + covariance.clip(min=0), _TINY))
        author_l1_share = np.bincount(self.author, l1_share) / np.bincount(self.author)
        terms /= np.maximum(np.sqrt(author_l1_share * (1 - author_l1_share)), _TINY)[:, None]
        return two_sided_p(z, terms, author_l1_share), z > 0

    @cached_property
    def _residuals(self) -> np.ndarray:
        """Return each count minus its expected value in its stratum.

        Residuals are weighted to give all authors the same variance. Counts are capped, so that one author's habit
        cannot dominate.
        """
        author_words = np.bincount(self.author, self.words)
        author_words = author_words.clip(min=np.median(author_words) / 4)  # or a very short text could dominate
        corpus_expected = np.outer(author_words, self.counts.sum(axis=0) / self.words.sum() + _TINY)
        weights = 1 / np.sqrt(corpus_expected + _DISPERSION * corpus_expected**2)[self.author]
        expected = self._expected(self.counts, weights)
        capped = np.minimum(self.counts, 1 + expected + _MAX_DEVIATIONS * np.sqrt(expected + _DISPERSION * expected**2))
        return weights * (capped - self._expected(capped, weights))

    def _expected(self, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
        sum_by_stratum = group_sum_matrix(self.stratum)
        rates = sum_by_stratum @ (weights * counts) / (sum_by_stratum @ (weights * self.words[:, None]))
        return rates[self.stratum] * self.words[:, None]

    def ratios(self, in_l1: np.ndarray) -> Ratios:
        """Return the Mantel–Haenszel rate ratios, with exact intervals at the effective number of uses."""
        in_l1 = in_l1[self.first_text]
        sum_by_stratum = group_sum_matrix(self.stratum)
        l1_share = np.bincount(self.stratum, self.words * in_l1) / np.bincount(self.stratum, self.words)  # of the words
        weight = np.where(in_l1, 1 - l1_share[self.stratum], l1_share[self.stratum])
        numerator, denominator = (weight * in_l1) @ self.counts, (weight * ~in_l1) @ self.counts
        uses = sum_by_stratum @ self.counts
        is_compared = (l1_share > 0) & (l1_share < 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            null_share = (l1_share * is_compared) @ uses / (is_compared @ uses)
            l1_uses, rest_uses = numerator * null_share, denominator * (1 - null_share)
            null_variance = l1_share * (1 - l1_share) @ uses
            n_eff = (l1_uses + rest_uses) ** 2 / (null_share * (1 - null_share) * null_variance)
            n_eff *= self._t_correction(in_l1, weight) / self._dispersion(
                in_l1, weight, numerator, denominator, null_variance
            )
            bounds = clopper_pearson(n_eff * l1_uses / (l1_uses + rest_uses), n_eff * rest_uses / (l1_uses + rest_uses))
            low, high = (bound / (1 - bound) * (1 - null_share) / null_share for bound in bounds)
            rate, rate_in_rest = (PER_WORDS * (side @ self.counts) / (side @ self.words) for side in (in_l1, ~in_l1))
            return Ratios(rate, rate_in_rest, numerator / denominator, low, high)

    def _dispersion(
        self,
        in_l1: np.ndarray,
        weight: np.ndarray,
        numerator: np.ndarray,
        denominator: np.ndarray,
        null_variance: np.ndarray,
    ) -> np.ndarray:
        """Return the overdispersion factor: the larger of a clustered and a pooled estimate, and at least 1."""
        sum_by_stratum = group_sum_matrix(self.stratum)
        exposure = self.words[:, None] * np.where(in_l1[:, None], numerator, denominator)
        exposure_share = exposure / np.maximum(sum_by_stratum @ exposure, _TINY)[self.stratum]
        expected = exposure_share * (sum_by_stratum @ self.counts)[self.stratum]
        residuals = (self.counts - expected) / np.sqrt(np.maximum(1 - exposure_share, _TINY))
        by_author = group_sum_matrix(self.author, weight)
        sums, variances = by_author @ residuals, group_sum_matrix(self.author, weight**2) @ expected
        in_l1 = in_l1[first_indices(self.author)]
        clustered = (sums[in_l1] ** 2).sum(axis=0) / numerator**2 + (sums[~in_l1] ** 2).sum(axis=0) / denominator**2
        pooled = (sums**2 / np.maximum(variances, _TINY)).sum(axis=0) / np.maximum(
            (variances > _TINY).sum(axis=0) - 1, 1
        )
        return np.fmax(np.fmax(clustered * numerator * denominator / null_variance, pooled), 1)

    def _t_correction(self, in_l1: np.ndarray, weight: np.ndarray) -> float:
        """Return the factor (z / t)², which shrinks the effective sample size if either group has few authors."""
        totals_by_group = (np.bincount(self.author, weight * self.words * side) for side in (in_l1, ~in_l1))
        effective_authors = min(totals.sum() ** 2 / max(totals @ totals, _TINY) for totals in totals_by_group)
        return float(ndtri(TAIL_PROBABILITY) / stdtrit(max(effective_authors - 1, 1), TAIL_PROBABILITY)) ** 2
