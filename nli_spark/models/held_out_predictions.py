"""A recipe's predictions for held-out training authors, used for candidate sets and for pooling by author."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from nli_spark.corpus.catalog import factorize
from nli_spark.inference.means import group_sum_matrix
from nli_spark.models.calibration import log_losses

MAX_HELD_OUT_TEXTS = 10_000
_CORRELATIONS = np.linspace(1, 0, 21)
# A finer grid near 0: with 100 posts, a correlation of 0 gives six times the evidence that 0.05 does.
_SMALL_CORRELATIONS = [0.03, 0.02, 0.01, 0.005, 0.002]
_FINE_GRID_TEXTS_PER_AUTHOR = 21


@dataclass(frozen=True)
class HeldOutPredictions:
    """The calibrated logits of training texts, each from a fit that excluded the text's author."""

    logits: np.ndarray  # texts × classes, given the training shares
    targets: np.ndarray
    authors: np.ndarray  # anonymous author numbers
    rows: np.ndarray | None = None  # indices into the training texts; absent before model format 4

    @staticmethod
    def from_logits(
        logits: np.ndarray, targets: np.ndarray, groups: np.ndarray, training_rows: np.ndarray
    ) -> "HeldOutPredictions":
        """Subsample to `MAX_HELD_OUT_TEXTS` texts, keeping each author's texts together."""
        authors = factorize(groups, targets)
        rows = np.argsort(np.random.RandomState(0).permutation(len(logits))[authors], kind="stable")[
            :MAX_HELD_OUT_TEXTS
        ]
        authors = factorize(authors[rows])
        int_columns = (values.astype(np.int32) for values in (targets[rows], authors, training_rows[rows]))
        return HeldOutPredictions(logits[rows].astype(np.float32), *int_columns)

    def conformal_threshold(self, coverage: float, shift: np.ndarray) -> float:
        """Return the probability threshold that the true L1 reaches in a share `coverage` of texts.

        This is split conformal prediction. `shift` is added to the logits to apply the prior.
        """
        true_probs = np.sort(softmax(self.logits + shift, axis=1)[np.arange(len(self.targets)), self.targets])
        # Lower the threshold by one standard error, since these same texts chose C and the calibration.
        n_misses = math.floor(
            (1 - coverage) * (len(true_probs) + 1) - math.sqrt(coverage * (1 - coverage) * len(true_probs))
        )
        return float(true_probs[n_misses - 1]) if n_misses > 0 else 0.0

    def candidate_mask(
        self, probabilities: np.ndarray, coverage: float, shift: np.ndarray, is_short: np.ndarray
    ) -> np.ndarray:
        """Return a texts × labels mask of each text's candidate set, which always includes the most probable L1.

        The conformal threshold is valid only for full-length texts. A short text instead gets the most probable L1s
        until their probabilities add up to `coverage`.
        """
        descending = -np.sort(-probabilities, axis=1)
        last_rank = (descending.cumsum(axis=1)[:, :-1] < coverage).sum(axis=1)
        thresholds = np.where(
            is_short, descending[np.arange(len(last_rank)), last_rank], self.conformal_threshold(coverage, shift)
        )
        return probabilities >= np.minimum(thresholds, descending[:, 0])[:, None]

    def estimate_correlation(self, shares: np.ndarray) -> float:
        """Estimate the correlation between an author's texts, as the value with the lowest author-level log loss."""

        def loss(correlation: float) -> float:
            by_author = self.pool_by_author(shares, correlation)
            return round(log_losses(softmax(by_author.logits, axis=1), by_author.targets).mean(), 6)

        has_many_texts = np.median(np.bincount(self.authors)) > _FINE_GRID_TEXTS_PER_AUTHOR
        return float(min([*_CORRELATIONS, *_SMALL_CORRELATIONS] if has_many_texts else _CORRELATIONS, key=loss))

    def pool_by_author(self, shares: np.ndarray, correlation: float) -> "HeldOutPredictions":
        """Pool the logits of each author's texts into one row per author."""
        authors, first_rows = np.unique(self.authors, return_index=True)
        logits = np.log(shares) + pool_evidence(self.logits - np.log(shares), self.authors, correlation)
        return HeldOutPredictions(logits, self.targets[first_rows], authors)


def within_author_correlation(held_out: HeldOutPredictions | None, shares: np.ndarray) -> float:
    """Return the within-author correlation. Without held-out predictions it is 1: an author's texts count as one."""
    return held_out.estimate_correlation(shares) if held_out else 1.0


def pool_evidence(evidence: np.ndarray, authors: np.ndarray, correlation: float) -> np.ndarray:
    """Sum each author's evidence, counting n texts as n / (1 + (n - 1) * correlation) independent ones."""
    return group_sum_matrix(authors) @ evidence / (1 + (np.bincount(authors)[:, None] - 1) * correlation)
