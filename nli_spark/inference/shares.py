"""Confidence intervals for proportions of texts, such as accuracy, where texts are clustered by author."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import betaincinv, stdtrit

TAIL_PROBABILITY = 0.025  # the probability in each tail of a 95% interval


@dataclass(frozen=True)
class Proportions:
    """Proportions with their 95% intervals. Each array has one entry per proportion.

    A proportion of no texts is 0, with an interval from 0 to 1.
    """

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    n_texts: np.ndarray
    effective_authors: np.ndarray  # Kish's effective number of authors
    influence: sparse.csr_array  # authors × proportions: how much each drops if that author is left out

    @staticmethod
    def from_counts(hits: sparse.csr_array, texts: sparse.csr_array) -> Proportions:
        """Estimate from authors × proportions counts, with Korn and Graubard's interval and a jackknife variance."""
        entries = texts.tocoo()
        author, column, size = entries.row, entries.col, entries.data.astype(float)
        n_columns = texts.shape[1]
        total = np.bincount(column, size, n_columns)
        value = hits.sum(axis=0) / np.maximum(total, 1)
        excess = hits[author, column] - value[column] * size if len(size) else size
        influence = excess / np.maximum(total[column] - size, 1)
        effective_authors = total**2 / np.maximum(np.bincount(column, size**2, n_columns), 1)
        variance = np.bincount(column, influence**2, n_columns)
        # The effective sample size lies between the effective number of authors and the number of texts.
        with np.errstate(divide="ignore", invalid="ignore"):
            effective_n = np.fmin(value * (1 - value) / variance, total) * _t_correction(effective_authors, total)
        effective_n = np.where(value * (1 - value) > 0, np.fmax(effective_n, effective_authors), effective_authors)
        low, high = clopper_pearson(value * effective_n, (1 - value) * effective_n)
        return Proportions(
            value, low, high, total, effective_authors, sparse.csr_array((influence, (author, column)), texts.shape)
        )


def count_by_author(
    authors: np.ndarray, columns: np.ndarray, n_columns: int, is_counted: np.ndarray | None = None
) -> sparse.csr_array:
    """Count the texts, or only those that `is_counted` selects, in an authors × columns matrix."""
    rows = slice(None) if is_counted is None else is_counted
    return sparse.csr_array(
        (np.ones(len(authors))[rows], (authors[rows], columns[rows])), (authors.max() + 1, n_columns)
    )


def estimate_proportions(is_hit: np.ndarray, authors: np.ndarray, kinds: np.ndarray | None = None) -> Proportions:
    """Estimate the proportion of hits, overall or for each kind of text. Authors and kinds are integers from 0."""
    kinds = np.zeros(len(authors), int) if kinds is None else kinds
    n_kinds = kinds.max() + 1
    return Proportions.from_counts(
        count_by_author(authors, kinds, n_kinds, is_hit), count_by_author(authors, kinds, n_kinds)
    )


def margin_of_sum(margins: np.ndarray, influence: sparse.csr_array) -> float:
    """Return the margin of error of a sum on one side, from those of its terms (Zou and Donner's MOVER method)."""
    products = (influence.T @ influence).toarray()
    deviations = np.sqrt(products.diagonal())
    scale = np.outer(deviations, deviations)
    # A term with no jackknife variance is conservatively assumed to be perfectly correlated with the others.
    correlations = np.divide(products, scale, out=np.ones_like(scale), where=scale > 1e-20)
    return float(np.sqrt(max(margins @ correlations @ margins, 0)))


def _t_correction(authors: np.ndarray, texts: np.ndarray) -> np.ndarray:
    """Return the factor that shrinks the effective sample size when a variance comes from few authors.

    It is NaN for a single author.
    """
    return (stdtrit(texts - 1, TAIL_PROBABILITY) / stdtrit(authors - 1, TAIL_PROBABILITY)) ** 2


def clopper_pearson(hits: np.ndarray, misses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low = np.where(hits > 0, betaincinv(hits, misses + 1, TAIL_PROBABILITY), 0)
    return low, np.where(misses > 0, betaincinv(hits + 1, misses, 1 - TAIL_PROBABILITY), 1)
