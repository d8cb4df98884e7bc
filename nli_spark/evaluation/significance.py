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
    authors: np.ndarray  # ids from 0
    labels: int  # the number of L1s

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
        jaccard = Proportions.of(self.right, self.true + self.given - self.right)
        value = metrics.f1(self.right.sum(axis=0), self.true.sum(axis=0), self.given.sum(axis=0))
        low, high = (2 * end / (1 + end) for end in (jaccard.low, jaccard.high))
        high = np.where(self.true.sum(axis=0) > 0, high, 1)  # nothing is known of an L1 that no tested text has
        influence = sparse.csr_array(jaccard.pulls.multiply(2 / (1 + jaccard.value) ** 2))
        return Proportions(value, low, high, jaccard.texts, jaccard.authors, influence)

    @property
    def f1_weights(self) -> np.ndarray:
        """Return each L1's weight in macro-F1, the mean over the L1s that are true or predicted at least once."""
        return (self.f1.texts > 0) / (self.f1.texts > 0).sum()

    def headline(self) -> Headline:
        f1, weights = self.f1, self.f1_weights
        macro = weights @ f1.value
        varying_weights = weights * (self.true.sum(axis=0) > 0)
        lower_margin, upper_margin = (
            margin_of_sum(varying_weights * (end - f1.value), f1.pulls) for end in (f1.low, f1.high)
        )
        intervals = {
            "accuracy": interval_of(self.accuracy),
            "macro_f1": (max(macro - lower_margin, 0), min(macro + upper_margin, 1)),
        }
        return Headline(accuracy=self.accuracy.value[0], macro_f1=macro, intervals=intervals)


def interval_of(proportions: Proportions, index: int = 0) -> Interval:
    return float(proportions.low[index]), float(proportions.high[index])


def paired_tests(system: LabelledPredictions, baseline: LabelledPredictions) -> dict[str, PairedTest]:
    """Test the difference `system` minus `baseline` on the same texts, and return the results keyed by metric."""
    by_l1 = Proportions.of(system.true, system.true)  # for its counts of texts and authors
    accuracy = paired_permutation_test(
        _correct_by_author(system), _correct_by_author(baseline), lambda hits: hits[:, 0] / len(system.truth)
    )
    f1_influence = system.f1.pulls @ system.f1_weights - baseline.f1.pulls @ baseline.f1_weights
    return {
        "accuracy": _paired_test(
            accuracy, (system.accuracy.pulls - baseline.accuracy.pulls).sum(axis=1), system.accuracy
        ),
        "macro_f1": _paired_test(swapped_macro_f1(system, baseline), f1_influence, by_l1),
    }


def swapped_macro_f1(system: LabelledPredictions, baseline: LabelledPredictions) -> Swaps:
    """Run a paired permutation test of macro-F1, which swaps each author's predictions between the systems."""
    first, second = (sparse.hstack([predictions.right, predictions.given], "csr") for predictions in (system, baseline))
    return paired_permutation_test(first, second, partial(_macro_f1, system.true.sum(axis=0)))


def _correct_by_author(system: LabelledPredictions) -> sparse.csr_array:
    return sparse.csr_array(system.right.sum(axis=1)[:, None])


def _macro_f1(n_true: np.ndarray, counts: np.ndarray) -> np.ndarray:
    n_correct, n_predicted = np.hsplit(counts, 2)
    return metrics.mean_f1(n_correct, n_true, n_predicted)


def _paired_test(permutation_test: Swaps, influence: np.ndarray, strata: Proportions) -> PairedTest:
    """Combine a permutation p-value with a jackknife t interval for the difference.

    `strata` are the sets of texts that the score averages over: all the texts, or those of each L1.
    """
    texts, authors = strata.texts[strata.texts > 0], strata.authors[strata.texts > 0]
    # The variance is unreliable when the systems differ on few authors, so add one pseudo-disagreement for each system.
    extra_variance = 2 * np.mean(1 / (texts * authors)) / len(texts) ** 2
    degrees_of_freedom = max(len(authors) ** 2 / (1 / authors).sum() - 1, 1)
    half_width = stdtrit(degrees_of_freedom, 1 - TAIL) * np.sqrt(influence @ influence + extra_variance)
    low, high = max(permutation_test.observed - half_width, -1), min(permutation_test.observed + half_width, 1)
    if permutation_test.p > 2 * TAIL:
        low, high = min(low, 0), max(high, 0)
    return PairedTest(difference=permutation_test.observed, interval=(low, high), p=permutation_test.p)
