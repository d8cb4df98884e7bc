"""Odds ratios and tests of how many authors use each n-gram, for one L1 against the rest.

docs/evidence.md gives the method.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, gammaln, ndtri, xlogy

from nli_spark.analysis.controls import Strata
from nli_spark.corpus.catalog import first_indices
from nli_spark.inference.means import group_sum_matrix
from nli_spark.ngrams.keys import pack, unpack


@dataclass(frozen=True)
class Odds:
    """The odds ratios and tests of one L1 against the rest. Each array has one entry per n-gram."""

    authors: np.ndarray  # the number of the L1's authors who use the n-gram
    authors_in_rest: np.ndarray
    l1_authors: int
    rest_authors: int
    log_odds_ratio: np.ndarray
    standard_error: np.ndarray  # the standard error of the log odds ratio
    p: np.ndarray
    uncontrolled_log_odds_ratio: np.ndarray
    uncontrolled_p: np.ndarray

    def statistics(self, column: int) -> dict[str, float]:
        """Return one n-gram's author counts, log odds ratio with its 95% interval, and G² keyness."""
        users, users_in_rest = self.authors[column], self.authors_in_rest[column]
        log_ratio = float(self.log_odds_ratio[column])
        margin = float(ndtri(0.975) * self.standard_error[column])
        table = np.array([[users, self.l1_authors - users], [users_in_rest, self.rest_authors - users_in_rest]])
        expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
        return {
            "authors": int(users),
            "l1_authors": self.l1_authors,
            "authors_in_rest": int(users_in_rest),
            "rest_authors": self.rest_authors,
            "log_odds_ratio": log_ratio,
            "low": log_ratio - margin,
            "high": log_ratio + margin,
            "uncontrolled_log_odds_ratio": float(self.uncontrolled_log_odds_ratio[column]),
            "g2": float(2 * (xlogy(table, table) - xlogy(table, expected)).sum()),
        }


class Usage:
    """Which authors, and which cells, use each n-gram."""

    def __init__(self, present: sparse.csr_array, strata: Strata) -> None:
        self.strata = strata
        self.by_author = group_sum_matrix(strata.author) @ present > 0
        self._by_cell = group_sum_matrix(strata.cell) @ present > 0
        self.users = np.bincount(self.by_author.indices, minlength=present.shape[1])

    def odds(self, in_l1: np.ndarray) -> Odds:
        """Compare the L1 with the rest. `in_l1` is a mask of the L1's texts."""
        is_l1_author = in_l1[first_indices(self.strata.author)]
        n_l1, n_rest = int(is_l1_author.sum()), int((~is_l1_author).sum())
        l1_users = np.bincount(self.by_author[is_l1_author].indices, minlength=len(self.users))
        rest_users = self.users - l1_users
        table = np.array([l1_users, n_l1 - l1_users, rest_users, n_rest - rest_users], float)
        table += 0.5 * (table == 0).any(axis=0)  # Haldane and Anscombe's correction
        crude_log_ratio, error = _log_odds_ratio(table)
        fisher_p = fisher_exact_p(l1_users, self.users, n_l1, n_l1 + n_rest)
        log_ratio, p = crude_log_ratio, fisher_p
        if self.strata.controls:
            log_ratio, error, p = self._mantel_haenszel(in_l1)
            # The normal approximation is anti-conservative for rare n-grams, so Fisher's test must agree.
            p = np.where(
                np.sign(log_ratio) == np.sign(l1_users * n_rest - rest_users * n_l1), np.maximum(p, fisher_p), 1
            )
        return Odds(l1_users, rest_users, n_l1, n_rest, log_ratio, error, p, crude_log_ratio, fisher_p)

    @cached_property
    def _by_stratum(self) -> tuple[np.ndarray, np.ndarray, sparse.csc_array]:
        """Return the stratum and n-gram of each pair that occurs, and a pairs × cells indicator matrix of use."""
        uses = self._by_cell.tocoo()
        stratum = self.strata.stratum[first_indices(self.strata.cell)]
        pairs, pair = np.unique(pack(stratum[uses.row], uses.col), return_inverse=True)
        row, column = unpack(pairs)
        return row, column, sparse.csc_array((np.ones(len(pair)), (pair, uses.row)), (len(pairs), len(stratum)))

    def _mantel_haenszel(self, in_l1: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the log odds ratio, its Robins–Breslow–Greenland standard error, and Cochran's p-value."""
        first_texts = first_indices(self.strata.cell)
        stratum = self.strata.stratum[first_texts]
        weights = self.strata.cell_weights
        l1_weights, rest_weights = weights * in_l1[first_texts], weights * ~in_l1[first_texts]
        row, column, users = self._by_stratum
        n1, n0 = np.bincount(stratum, l1_weights)[row], np.bincount(stratum, rest_weights)[row]
        kept = (n1 > 0) & (n0 > 0)
        n1, n0 = n1[kept], n0[kept]
        row, column = row[kept], column[kept]
        a, c = (users @ l1_weights)[kept], (users @ rest_weights)[kept]
        b, d = (n1 - a).round(9), (n0 - c).round(9)
        n = n1 + n0
        squared_weights = np.bincount(stratum, weights**2)[row]

        def total(values: np.ndarray) -> np.ndarray:
            return np.bincount(column, values, len(self.users)).astype(float)

        excess = total(a - n1 * (a + c) / n)
        variance = total(n1 * n0 * (a + c) * (b + d) / (n**2 * (n - squared_weights / n)))
        p = chdtrc(1, excess**2 / np.maximum(variance, 1e-9))
        r, s = a * d / n, b * c / n
        diagonal_share = (a + d) / n
        sum_r, sum_s = total(r), total(s)
        with np.errstate(divide="ignore", invalid="ignore"):
            cross_term = total(diagonal_share * s + (1 - diagonal_share) * r) / (sum_r * sum_s)
            error = np.sqrt(
                (total(diagonal_share * r) / sum_r**2 + cross_term + total((1 - diagonal_share) * s) / sum_s**2) / 2
            )
            log_ratio = np.log(sum_r / sum_s)
        # Where the ratio is not finite, pool the informative strata into one table and add 0.5 to each count.
        pooled, pooled_error = _log_odds_ratio(0.5 + np.array([total(count * (r + s > 0)) for count in (a, b, c, d)]))
        pooled = np.sign(sum_r - sum_s) * np.abs(pooled)
        is_finite = np.isfinite(log_ratio)
        return np.where(is_finite, log_ratio, pooled), np.where(is_finite, error, pooled_error), p


def _log_odds_ratio(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the log odds ratio of each 2 × 2 table, and its standard error."""
    a, b, c, d = table
    return np.log(a * d / (b * c)), np.sqrt((1 / table).sum(axis=0))


def fisher_exact_p(l1_users: np.ndarray, users: np.ndarray, n_l1: int, n_total: int) -> np.ndarray:
    """Return two-sided p-values of Fisher's exact test.

    For speed, n-grams with the same number of users share one hypergeometric distribution.
    """

    def log_choose(n: int, k: np.ndarray | int) -> np.ndarray:
        return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)

    p = np.ones(len(l1_users))
    order = np.argsort(users, kind="stable")
    for n_users, start, count in zip(*np.unique(users[order], return_index=True, return_counts=True), strict=True):
        columns = order[start : start + count]
        support = np.arange(max(0, n_users - n_total + n_l1), min(n_users, n_l1) + 1)
        log_ways = log_choose(n_l1, support) + log_choose(n_total - n_l1, n_users - support)
        probabilities = np.exp(log_ways - log_choose(n_total, n_users))
        ascending = np.sort(probabilities)
        n_as_extreme = ascending.searchsorted(probabilities[l1_users[columns] - support[0]] * (1 + 1e-7), side="right")
        p[columns] = np.cumsum(ascending)[n_as_extreme - 1]
    return np.minimum(p, 1)
