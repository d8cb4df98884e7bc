"""Confidence intervals for a system's scores, and paired tests of two systems, computed from per-author counts."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from nli_spark.evaluation import metrics
from nli_spark.evaluation.results import Headline, Interval, PairedTest
from nli_spark.inference.permutation import Swaps, paired_permutation_test
from nli_spark.inference.shares import TAIL, Proportions, by_author, margin_of_sum, share_of


@dataclass(frozen=True)
class LabelledPredictions:
    """One system's predictions, with the true label and author of each tested text.

    A prediction that is past the last label index matches no L1.
    """

    truth: np.ndarray
    answers: np.ndarray
    authors: np.ndarray  # numbers from 0
    labels: int

    @cached_property
    def right(self) -> sparse.csr_array:
        """Return the authors × L1s counts of correct predictions."""
        return by_author(self.authors, self.truth, self.labels, self.answers == self.truth)

    @cached_property
    def true(self) -> sparse.csr_array:
        """Return the authors × L1s counts of true labels."""
        return by_author(self.authors, self.truth, self.labels)

    @cached_property
    def given(self) -> sparse.csr_array:
        """Return the authors × L1s counts of predicted labels."""
        return by_author(self.authors, self.answers, self.labels, self.answers < self.labels)

    @cached_property
    def accuracy(self) -> Proportions:
        return share_of(self.answers == self.truth, self.authors)

    @cached_property
    def f1(self) -> Proportions:
        """Return each L1's F1 with its interval.

        F1 is the increasing function 2J / (1 + J) of the proportion J = TP / (TP + FP + FN), so its interval is mapped
        from that of J.
        """
        share = Proportions.of(self.right, self.true + self.given - self.right)
        value = metrics.f1(self.right.sum(axis=0), self.true.sum(axis=0), self.given.sum(axis=0))
        low, high = (2 * end / (1 + end) for end in (share.low, share.high))
        high = np.where(self.true.sum(axis=0) > 0, high, 1)  # nothing is known of an L1 that no tested text has
        pulls = sparse.csr_array(share.pulls.multiply(2 / (1 + share.value) ** 2))
        return Proportions(value, low, high, share.texts, share.authors, pulls)

    @property
    def f1_weights(self) -> np.ndarray:
        """Return each L1's weight in macro-F1, the mean over the L1s that are true or predicted at least once."""
        return (self.f1.texts > 0) / (self.f1.texts > 0).sum()

    def headline(self) -> Headline:
        f1, weights = self.f1, self.f1_weights
        macro = weights @ f1.value
        can_vary = weights * (self.true.sum(axis=0) > 0)
        below, above = (margin_of_sum(can_vary * (end - f1.value), f1.pulls) for end in (f1.low, f1.high))
        intervals = {"accuracy": interval_of(self.accuracy), "macro_f1": (max(macro - below, 0), min(macro + above, 1))}
        return Headline(accuracy=self.accuracy.value[0], macro_f1=macro, intervals=intervals)


def interval_of(shares: Proportions, place: int = 0) -> Interval:
    return float(shares.low[place]), float(shares.high[place])


def paired_tests(ours: LabelledPredictions, theirs: LabelledPredictions) -> dict[str, PairedTest]:
    """Test the difference `ours` minus `theirs` on the same texts, and return the results keyed by metric."""
    by_l1 = Proportions.of(ours.true, ours.true)  # for its counts of texts and authors
    accuracy = paired_permutation_test(
        _correct_by_author(ours), _correct_by_author(theirs), lambda hits: hits[:, 0] / len(ours.truth)
    )
    f1_pulls = ours.f1.pulls @ ours.f1_weights - theirs.f1.pulls @ theirs.f1_weights
    return {
        "accuracy": _paired_test(accuracy, (ours.accuracy.pulls - theirs.accuracy.pulls).sum(axis=1), ours.accuracy),
        "macro_f1": _paired_test(swapped_macro_f1(ours, theirs), f1_pulls, by_l1),
    }


def swapped_macro_f1(ours: LabelledPredictions, theirs: LabelledPredictions) -> Swaps:
    """Run a paired permutation test of macro-F1, which swaps each author's predictions between the systems."""
    first, second = (sparse.hstack([system.right, system.given], "csr") for system in (ours, theirs))
    return paired_permutation_test(first, second, partial(_macro_f1, ours.true.sum(axis=0)))


def _correct_by_author(system: LabelledPredictions) -> sparse.csr_array:
    return sparse.csr_array(system.right.sum(axis=1)[:, None])


def _macro_f1(true: np.ndarray, counts: np.ndarray) -> np.ndarray:
    right, given = np.hsplit(counts, 2)
    return metrics.mean_f1(right, true, given)


def _paired_test(swaps: Swaps, pulls: np.ndarray, parts: Proportions) -> PairedTest:
    """Combine a permutation p-value with a jackknife t interval for the difference.

    `parts` are the sets of texts that the score averages over: all the texts, or those of each L1.
    """
    texts, authors = parts.texts[parts.texts > 0], parts.authors[parts.texts > 0]
    # The variance is unreliable when the systems differ on few authors, so add one pseudo-disagreement for each system.
    extra_variance = 2 * np.mean(1 / (texts * authors)) / len(texts) ** 2
    degrees_of_freedom = max(len(authors) ** 2 / (1 / authors).sum() - 1, 1)
    half_width = stdtrit(degrees_of_freedom, 1 - TAIL) * np.sqrt(pulls @ pulls + extra_variance)
    low, high = max(swaps.observed - half_width, -1), min(swaps.observed + half_width, 1)
    if swaps.p > 2 * TAIL:
        low, high = min(low, 0), max(high, 0)
    return PairedTest(difference=swaps.observed, interval=(low, high), p=swaps.p)
