"""Confidence intervals for a system's scores, and paired tests of two systems, computed from per-author counts."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from nli_spark.evaluation import metrics
from nli_spark.evaluation.results import HeadlineScores, Interval, PairedTest
from nli_spark.inference.permutation import PermutationResult, paired_permutation_test
from nli_spark.inference.shares import (
    TAIL_PROBABILITY,
    Proportions,
    count_by_author,
    estimate_proportions,
    margin_of_sum,
)


@dataclass(frozen=True)
class LabelledPredictions:
    """One system's predictions, with the true label and author of each tested text.

    A prediction that is past the last label index matches no L1.
    """

    truth: np.ndarray
    predictions: np.ndarray
    authors: np.ndarray  # ids from 0
    n_labels: int  # the number of L1s

    @cached_property
    def correct_counts(self) -> sparse.csr_array:
        """Return the authors × L1s counts of correct predictions."""
        return count_by_author(self.authors, self.truth, self.n_labels, self.predictions == self.truth)

    @cached_property
    def true_counts(self) -> sparse.csr_array:
        """Return the authors × L1s counts of true labels."""
        return count_by_author(self.authors, self.truth, self.n_labels)

    @cached_property
    def predicted_counts(self) -> sparse.csr_array:
        """Return the authors × L1s counts of predicted labels."""
        return count_by_author(self.authors, self.predictions, self.n_labels, self.predictions < self.n_labels)

    @cached_property
    def accuracy(self) -> Proportions:
        return estimate_proportions(self.predictions == self.truth, self.authors)

    @cached_property
    def f1(self) -> Proportions:
        """Return each L1's F1 with its interval.

        F1 is the increasing function 2J / (1 + J) of the proportion J = TP / (TP + FP + FN), so its interval is mapped
        from that of J.
        """
        jaccard = Proportions.from_counts(
            self.correct_counts, self.true_counts + self.predicted_counts - self.correct_counts
        )
        value = metrics.f1(
            self.correct_counts.sum(axis=0), self.true_counts.sum(axis=0), self.predicted_counts.sum(axis=0)
        )
        low, high = (2 * end / (1 + end) for end in (jaccard.low, jaccard.high))
        high = np.where(self.true_counts.sum(axis=0) > 0, high, 1)  # nothing is known of an L1 that no tested text has
        influence = sparse.csr_array(jaccard.influence.multiply(2 / (1 + jaccard.value) ** 2))
        return Proportions(value, low, high, jaccard.n_texts, jaccard.effective_authors, influence)

    @property
    def f1_weights(self) -> np.ndarray:
        """Return each L1's weight in macro-F1, the mean over the L1s that are true or predicted at least once."""
        return (self.f1.n_texts > 0) / (self.f1.n_texts > 0).sum()

    def headline_scores(self) -> HeadlineScores:
        f1, weights = self.f1, self.f1_weights
        macro = weights @ f1.value
        varying_weights = weights * (self.true_counts.sum(axis=0) > 0)
        lower_margin, upper_margin = (
            margin_of_sum(varying_weights * (end - f1.value), f1.influence) for end in (f1.low, f1.high)
        )
        intervals = {
            "accuracy": confidence_interval(self.accuracy),
            "macro_f1": (max(macro - lower_margin, 0), min(macro + upper_margin, 1)),
        }
        return HeadlineScores(accuracy=self.accuracy.value[0], macro_f1=macro, intervals=intervals)


def confidence_interval(proportions: Proportions, index: int = 0) -> Interval:
    return float(proportions.low[index]), float(proportions.high[index])


def paired_tests(system: LabelledPredictions, baseline: LabelledPredictions) -> dict[str, PairedTest]:
    """Test the difference `system` minus `baseline` on the same texts, and return the results keyed by metric."""
    by_l1 = Proportions.from_counts(system.true_counts, system.true_counts)  # for its counts of texts and authors
    accuracy = paired_permutation_test(
        _correct_by_author(system), _correct_by_author(baseline), lambda hits: hits[:, 0] / len(system.truth)
    )
    f1_influence = system.f1.influence @ system.f1_weights - baseline.f1.influence @ baseline.f1_weights
    return {
        "accuracy": _paired_test(
            accuracy, (system.accuracy.influence - baseline.accuracy.influence).sum(axis=1), system.accuracy
        ),
        "macro_f1": _paired_test(macro_f1_permutation_test(system, baseline), f1_influence, by_l1),
    }


def macro_f1_permutation_test(system: LabelledPredictions, baseline: LabelledPredictions) -> PermutationResult:
    """Run a paired permutation test of macro-F1, which swaps each author's predictions between the systems."""
    first, second = (
        sparse.hstack([predictions.correct_counts, predictions.predicted_counts], "csr")
        for predictions in (system, baseline)
    )
    return paired_permutation_test(first, second, partial(_macro_f1, system.true_counts.sum(axis=0)))


def _correct_by_author(system: LabelledPredictions) -> sparse.csr_array:
    return sparse.csr_array(system.correct_counts.sum(axis=1)[:, None])


def _macro_f1(n_true: np.ndarray, counts: np.ndarray) -> np.ndarray:
    n_correct, n_predicted = np.hsplit(counts, 2)
    return metrics.mean_f1(n_correct, n_true, n_predicted)


def _paired_test(permutation_test: PermutationResult, influence: np.ndarray, strata: Proportions) -> PairedTest:
    """Combine a permutation p-value with a jackknife t interval for the difference.

    `strata` are the sets of texts that the score averages over: all the texts, or those of each L1.
    """
    texts, authors = strata.n_texts[strata.n_texts > 0], strata.effective_authors[strata.n_texts > 0]
    # The variance is unreliable when the systems differ on few authors, so add one pseudo-disagreement for each system.
    extra_variance = 2 * np.mean(1 / (texts * authors)) / len(texts) ** 2
    degrees_of_freedom = max(len(authors) ** 2 / (1 / authors).sum() - 1, 1)
    half_width = stdtrit(degrees_of_freedom, 1 - TAIL_PROBABILITY) * np.sqrt(influence @ influence + extra_variance)
    low, high = max(permutation_test.observed - half_width, -1), min(permutation_test.observed + half_width, 1)
    if permutation_test.p > 2 * TAIL_PROBABILITY:
        low, high = min(low, 0), max(high, 0)
    return PairedTest(difference=permutation_test.observed, interval=(low, high), p=permutation_test.p)
