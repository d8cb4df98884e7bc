"""Odds ratios and tests of how many authors use each n-gram, for one L1 against the rest.

docs/evidence.md gives the method.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, gammaln, ndtri, xlogy

from nli_spark.analysis.controls import Strata
from nli_spark.corpus.catalog import firsts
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
    error: np.ndarray
    p: np.ndarray
    uncontrolled_log_odds_ratio: np.ndarray
    uncontrolled_p: np.ndarray

    def figures(self, column: int) -> dict[str, float]:
        """Return one n-gram's author counts, log odds ratio with its 95% interval, and G² keyness."""
        used, used_in_rest = self.authors[column], self.authors_in_rest[column]
        ratio = float(self.log_odds_ratio[column])
        margin = float(ndtri(0.975) * self.error[column])
        table = np.array([[used, self.l1_authors - used], [used_in_rest, self.rest_authors - used_in_rest]])
        expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
        return {
            "authors": int(used),
            "l1_authors": self.l1_authors,
            "authors_in_rest": int(used_in_rest),
            "rest_authors": self.rest_authors,
            "log_odds_ratio": ratio,
            "low": ratio - margin,
            "high": ratio + margin,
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

    def odds(self, is_own: np.ndarray) -> Odds:
        """Compare the L1 with the rest. `is_own` is a mask of the L1's texts."""
        own_authors = is_own[firsts(self.strata.author)]
        in_l1, in_rest = int(own_authors.sum()), int((~own_authors).sum())
        used = np.bincount(self.by_author[own_authors].indices, minlength=len(self.users))
        used_in_rest = self.users - used
        table = np.array([used, in_l1 - used, used_in_rest, in_rest - used_in_rest], float)
        table += 0.5 * (table == 0).any(axis=0)  # Haldane and Anscombe's correction
        crude, error = _log_odds_ratio(table)
        exact = fisher(used, self.users, in_l1, in_l1 + in_rest)
        ratio, p = crude, exact
        if self.strata.controls:
            ratio, error, p = self._mantel_haenszel(is_own)
            # The normal approximation is anti-conservative for rare n-grams, so Fisher's test must agree.
            p = np.where(np.sign(ratio) == np.sign(used * in_rest - used_in_rest * in_l1), np.maximum(p, exact), 1)
        return Odds(used, used_in_rest, in_l1, in_rest, ratio, error, p, crude, exact)

    @cached_property
    def _by_stratum(self) -> tuple[np.ndarray, np.ndarray, sparse.csc_array]:
        """Return the stratum and n-gram of each pair that occurs, and a pairs × cells indicator matrix of use."""
        uses = self._by_cell.tocoo()
        stratum = self.strata.stratum[firsts(self.strata.cell)]
        pairs, pair = np.unique(pack(stratum[uses.row], uses.col), return_inverse=True)
        row, column = unpack(pairs)
        return row, column, sparse.csc_array((np.ones(len(pair)), (pair, uses.row)), (len(pairs), len(stratum)))

    def _mantel_haenszel(self, is_own: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the log odds ratio, its Robins–Breslow–Greenland standard error, and Cochran's p-value."""
        cells = firsts(self.strata.cell)
        stratum = self.strata.stratum[cells]
        weights = self.strata.cell_weights
        in_l1, in_rest = weights * is_own[cells], weights * ~is_own[cells]
        row, column, users = self._by_stratum
        n1, n0 = np.bincount(stratum, in_l1)[row], np.bincount(stratum, in_rest)[row]
        kept = (n1 > 0) & (n0 > 0)
        n1, n0 = n1[kept], n0[kept]
        row, column = row[kept], column[kept]
        a, c = (users @ in_l1)[kept], (users @ in_rest)[kept]
        b, d = (n1 - a).round(9), (n0 - c).round(9)
        n = n1 + n0
        squares = np.bincount(stratum, weights**2)[row]

        def total(values: np.ndarray) -> np.ndarray:
            return np.bincount(column, values, len(self.users)).astype(float)

        excess = total(a - n1 * (a + c) / n)
        variance = total(n1 * n0 * (a + c) * (b + d) / (n**2 * (n - squares / n)))
        p = chdtrc(1, excess**2 / np.maximum(variance, 1e-9))
        r, s = a * d / n, b * c / n
        agree = (a + d) / n
        big_r, big_s = total(r), total(s)
        with np.errstate(divide="ignore", invalid="ignore"):
            mixed = total(agree * s + (1 - agree) * r) / (big_r * big_s)
            error = np.sqrt((total(agree * r) / big_r**2 + mixed + total((1 - agree) * s) / big_s**2) / 2)
            ratio = np.log(big_r / big_s)
        # Where the ratio is not finite, pool the informative strata into one table and add 0.5 to each count.
        merged, merged_error = _log_odds_ratio(0.5 + np.array([total(count * (r + s > 0)) for count in (a, b, c, d)]))
        merged = np.sign(big_r - big_s) * np.abs(merged)
        is_finite = np.isfinite(ratio)
        return np.where(is_finite, ratio, merged), np.where(is_finite, error, merged_error), p


def _log_odds_ratio(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the log odds ratio of each 2 × 2 table, and its standard error."""
    a, b, c, d = table
    return np.log(a * d / (b * c)), np.sqrt((1 / table).sum(axis=0))


def fisher(used: np.ndarray, users: np.ndarray, in_l1: int, everyone: int) -> np.ndarray:
    """Return two-sided p-values of Fisher's exact test.

    For speed, n-grams with the same number of users share one hypergeometric distribution.
    """

    def log_choose(n: int, k: np.ndarray | int) -> np.ndarray:
        return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)

    p = np.ones(len(used))
    order = np.argsort(users, kind="stable")
    for size, start, count in zip(*np.unique(users[order], return_index=True, return_counts=True), strict=True):
        columns = order[start : start + count]
        possible = np.arange(max(0, size - everyone + in_l1), min(size, in_l1) + 1)
        log_ways = log_choose(in_l1, possible) + log_choose(everyone - in_l1, size - possible)
        probabilities = np.exp(log_ways - log_choose(everyone, size))
        ascending = np.sort(probabilities)
        as_rare = ascending.searchsorted(probabilities[used[columns] - possible[0]] * (1 + 1e-7), side="right")
        p[columns] = np.cumsum(ascending)[as_rare - 1]
    return np.minimum(p, 1)
