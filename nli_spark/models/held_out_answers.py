"""What a recipe answered for training authors whom it had not seen: the ground of candidate sets and of pooling."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from nli_spark.corpus.catalog import numbered
from nli_spark.inference.means import summing
from nli_spark.models.calibration import log_losses

MOST_TEXTS = 10_000
_LIKENESSES = np.linspace(1, 0, 21)
# For a hundred posts, a likeness of 0 is six times as sure as the next step.
_SLIGHT_LIKENESSES = [0.03, 0.02, 0.01, 0.005, 0.002]
_MANY_TEXTS = 21


@dataclass(frozen=True)
class HeldOutAnswers:
    logits: np.ndarray  # texts × classes, given the training shares
    targets: np.ndarray
    authors: np.ndarray  # numbers, which name nobody
    rows: np.ndarray | None = None  # places among the training texts, which models before format 4 lack

    @staticmethod
    def of(logits: np.ndarray, targets: np.ndarray, groups: np.ndarray, places: np.ndarray) -> "HeldOutAnswers":
        """Subsample to `MOST_TEXTS` texts, keeping each author's texts together."""
        authors = numbered(groups, targets)
        rows = np.argsort(np.random.RandomState(0).permutation(len(logits))[authors], kind="stable")[:MOST_TEXTS]
        authors = numbered(authors[rows])
        numbers = (values.astype(np.int32) for values in (targets[rows], authors, places[rows]))
        return HeldOutAnswers(logits[rows].astype(np.float32), *numbers)

    def floor(self, coverage: float, shift: np.ndarray) -> float:
        """The probability that the true L1 reaches that often (split conformal prediction). `shift` sets the prior."""
        of_truth = np.sort(softmax(self.logits + shift, axis=1)[np.arange(len(self.targets)), self.targets])
        # One standard error is kept in hand, since these same texts chose C and the calibration.
        misses = math.floor((1 - coverage) * (len(of_truth) + 1) - math.sqrt(coverage * (1 - coverage) * len(of_truth)))
        return float(of_truth[misses - 1]) if misses > 0 else 0.0

    def candidates(
        self, probabilities: np.ndarray, coverage: float, shift: np.ndarray, is_short: np.ndarray
    ) -> np.ndarray:
        """Return a mask of texts × labels, which says which L1s are in each text's set. The likeliest always is.

        The floor holds for whole texts. A short text gets the likeliest L1s until their probabilities reach `coverage`.
        """
        descending = -np.sort(-probabilities, axis=1)
        last = (descending.cumsum(axis=1)[:, :-1] < coverage).sum(axis=1)
        floors = np.where(is_short, descending[np.arange(len(last)), last], self.floor(coverage, shift))
        return probabilities >= np.minimum(floors, descending[:, 0])[:, None]

    def likeness(self, shares: np.ndarray) -> float:
        """How far an author's texts repeat one another's evidence: the value that best predicts held-out authors."""

        def loss(likeness: float) -> float:
            by_author = self.by_author(shares, likeness)
            return round(log_losses(softmax(by_author.logits, axis=1), by_author.targets).mean(), 6)

        has_many_texts = np.median(np.bincount(self.authors)) > _MANY_TEXTS
        return float(min([*_LIKENESSES, *_SLIGHT_LIKENESSES] if has_many_texts else _LIKENESSES, key=loss))

    def by_author(self, shares: np.ndarray, likeness: float) -> "HeldOutAnswers":
        authors, first = np.unique(self.authors, return_index=True)
        logits = np.log(shares) + pooled(self.logits - np.log(shares), self.authors, likeness)
        return HeldOutAnswers(logits, self.targets[first], authors)


def likeness_of(held_out: HeldOutAnswers | None, shares: np.ndarray) -> float:
    """With nothing to learn it from, an author's texts count as one."""
    return held_out.likeness(shares) if held_out else 1.0


def pooled(evidence: np.ndarray, authors: np.ndarray, likeness: float) -> np.ndarray:
    """Add up each author's evidence. That of n texts counts as that of n / (1 + (n - 1) likeness) independent ones."""
    return summing(authors) @ evidence / (1 + (np.bincount(authors)[:, None] - 1) * likeness)
