"""Tests whether something in the texts is confined to some L1s, and so would leak the label."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from nli_spark.corpus.catalog import Catalog, factorize, first_indices
from nli_spark.corpus.groups import resolve_authors

# A leak that affects a smaller share of an L1's authors changes a score by a few points at most.
MIN_AUTHOR_SHARE = 0.1
MIN_LEAK_AUTHORS = 3


@dataclass(frozen=True)
class CorpusAuthors:
    """The authors of a corpus. An author with two L1s counts once for each."""

    labels: list[str]
    text_authors: np.ndarray  # each text's author, numbered from 0
    l1: np.ndarray  # each author's L1, as an index into `labels`

    @staticmethod
    def from_catalog(catalog: Catalog) -> "CorpusAuthors":
        labels, targets = catalog["l1"].unique_inverse()
        author_ids = factorize(resolve_authors(catalog), targets)
        return CorpusAuthors(labels, author_ids, targets[first_indices(author_ids)])

    @property
    def sizes(self) -> np.ndarray:
        """Return the number of authors with each L1."""
        return np.bincount(self.l1, minlength=len(self.labels))

    def count_by_l1(self, rows: np.ndarray) -> np.ndarray:
        """Count the authors of these texts, for each L1."""
        return np.bincount(self.l1[np.unique(self.text_authors[rows])], minlength=len(self.labels))


def is_confined_to_l1s(counts: np.ndarray, sizes: np.ndarray, *, min_rate_ratio: float, alpha: float) -> np.ndarray:
    """Return a mask of the L1s to which an item is confined, given how many of each L1's authors have it.

    The candidates are the L1s in which most authors have it, and then each L1 alone. Its rate there must be
    `min_rate_ratio` times its rate elsewhere, with a binomial p below `alpha` after a Bonferroni correction for the
    choice of L1.
    """
    for is_candidate in [counts > sizes / 2, *np.eye(len(sizes), dtype=bool)[counts >= MIN_LEAK_AUTHORS]]:
        if is_candidate.all() or not is_candidate.any():
            continue
        n_inside, n_candidate_authors = counts[is_candidate].sum(), sizes[is_candidate].sum()
        is_rare_elsewhere = n_inside / n_candidate_authors >= min_rate_ratio * (counts.sum() - n_inside) / (
            sizes.sum() - n_candidate_authors
        )
        if is_rare_elsewhere and bdtrc(n_inside - 1, counts.sum(), n_candidate_authors / sizes.sum()) < alpha / len(
            sizes
        ):
            return is_candidate
    return np.zeros(len(sizes), bool)
