"""Intervals for shares of texts, such as an accuracy, where one author's texts are alike."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import betaincinv, stdtrit

TAIL = 0.025


@dataclass(frozen=True)
class Shares:
    """Each array runs over the shares. One that has no text is 0, and may be anything from 0 to 1."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    texts: np.ndarray
    authors: np.ndarray  # as many of equal size as would tell as much (Kish)
    pulls: sparse.csr_array  # authors × shares: how far each falls if that author is left out

    @staticmethod
    def of(hits: sparse.csr_array, texts: sparse.csr_array) -> Shares:
        """From counts, authors × shares. The interval is Korn and Graubard's, with the jackknife's variance."""
        entries = texts.tocoo()
        author, share, size = entries.row, entries.col, entries.data.astype(float)
        count = texts.shape[1]
        total = np.bincount(share, size, count)
        value = hits.sum(axis=0) / np.maximum(total, 1)
        excess = hits[author, share] - value[share] * size if len(size) else size
        pulls = excess / np.maximum(total[share] - size, 1)
        authors = total**2 / np.maximum(np.bincount(share, size**2, count), 1)
        variance = np.bincount(share, pulls**2, count)
        # So many independent texts would vary as much. They are no more than the texts, nor fewer than the authors.
        with np.errstate(divide="ignore", invalid="ignore"):
            independent = np.fmin(value * (1 - value) / variance, total) * _trust(authors, total)
        independent = np.where(value * (1 - value) > 0, np.fmax(independent, authors), authors)
        low, high = clopper_pearson(value * independent, (1 - value) * independent)
        return Shares(value, low, high, total, authors, sparse.csr_array((pulls, (author, share)), texts.shape))


def by_author(
    authors: np.ndarray, columns: np.ndarray, count: int, is_counted: np.ndarray | None = None
) -> sparse.csr_array:
    """Authors × columns: how many of the texts have that author and that column."""
    rows = slice(None) if is_counted is None else is_counted
    return sparse.csr_array((np.ones(len(authors))[rows], (authors[rows], columns[rows])), (authors.max() + 1, count))


def share_of(is_hit: np.ndarray, authors: np.ndarray, kinds: np.ndarray | None = None) -> Shares:
    """Of all the texts, or of those of each kind. Authors and kinds are numbers from 0."""
    kinds = np.zeros(len(authors), int) if kinds is None else kinds
    count = kinds.max() + 1
    return Shares.of(by_author(authors, kinds, count, is_hit), by_author(authors, kinds, count))


def reach_of_sum(reaches: np.ndarray, pulls: sparse.csr_array) -> float:
    """How far a sum's interval reaches to one side, given how far its terms' do (Zou and Donner's recovery)."""
    products = (pulls.T @ pulls).toarray()
    spreads = np.sqrt(products.diagonal())
    scale = np.outer(spreads, spreads)
    # A term that no author moves may go with all the others, for all that is known.
    correlations = np.divide(products, scale, out=np.ones_like(scale), where=scale > 1e-20)
    return float(np.sqrt(max(reaches @ correlations @ reaches, 0)))


def _trust(authors: np.ndarray, texts: np.ndarray) -> np.ndarray:
    """A variance from few authors is itself unsure. With one author this is NaN."""
    return (stdtrit(texts - 1, TAIL) / stdtrit(authors - 1, TAIL)) ** 2


def clopper_pearson(hits: np.ndarray, misses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low = np.where(hits > 0, betaincinv(hits, misses + 1, TAIL), 0)
    return low, np.where(misses > 0, betaincinv(hits + 1, misses, 1 - TAIL), 1)
