"""The promotion gate, which tests whether a candidate is worse than a version that has served."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nli_spark.corpus.catalog import Catalog, factorize
from nli_spark.corpus.groups import independent_groups
from nli_spark.evaluation.significance import LabelledPredictions, macro_f1_permutation_test

# A version's frozen texts are the held-out set that was saved with it.
# A loss is attributed to chance unless its one-sided p-value is at most this.
ALPHA = 0.05
# A stricter level for the small held-out sets when there is also a cross-validated comparison on the training texts.
# At the usual level they would mostly add false alarms.
SECONDARY_ALPHA = 0.01
# The gate is weak if its margin exceeds WEAK_MARGIN, or for an L1 with fewer than `MIN_HELD_OUT_PER_L1` held-out texts.
WEAK_MARGIN, MIN_HELD_OUT_PER_L1 = 0.05, 5
_TEST_SET_DESCRIPTIONS = {
    "today": "the texts that this run holds out",
    "frozen": "the texts that were held out when that version was trained",
    "cross-validated": "the training texts that both versions share (cross-validated)",
}


@dataclass(frozen=True)
class Comparison:
    """The macro-F1 of a candidate and an earlier version on one set of texts, and the loss that is tolerated."""

    against: str  # "serving" or "benchmark"
    version: str
    texts: str  # a key of `_TEST_SET_DESCRIPTIONS`
    documents: int
    macro_f1: float
    candidate_macro_f1: float
    margin: float

    @property
    def loss(self) -> float:
        return round(self.macro_f1 - self.candidate_macro_f1, 12)

    @property
    def fails(self) -> bool:
        return self.loss > self.margin

    def __str__(self) -> str:
        return (
            f"Its macro-F1 is {100 * self.loss:.1f} points below the {self.against} version's on "
            f"{_TEST_SET_DESCRIPTIONS[self.texts]}, and the largest drop allowed is {100 * self.margin:.1f}."
        )


class GroundTruth:
    """The true labels and author groups of a set of texts, against which predictions are scored.

    Macro-F1 averages over the L1s that these texts have, so that every model is scored on the same labels.
    """

    def __init__(self, truth: Sequence[str], groups: np.ndarray) -> None:
        self._labels, self._truth = np.unique(list(truth), return_inverse=True)
        self._groups = factorize(groups)

    @staticmethod
    def from_catalog(catalog: Catalog) -> "GroundTruth":
        return GroundTruth(catalog["l1"].tolist(), independent_groups(catalog))

    @property
    def can_reach_significance(self) -> bool:
        """Return whether there are enough authors for a loss to be statistically significant.

        With too few, even a loss on every author has a p-value above `ALPHA`.
        """
        return bool(0.5 ** (self._groups.max() + 1) <= ALPHA)

    def macro_f1(self, predictions: np.ndarray) -> float:
        return float(self._with_truth(predictions).f1.value.mean())

    def margin(self, candidate: np.ndarray, reference: np.ndarray, min_margin: float, alpha: float = ALPHA) -> float:
        """Return the largest loss of macro-F1 that a paired permutation test attributes to chance.

        The result is never less than `min_margin`.
        """
        if not self.can_reach_significance:
            return min_margin
        return max(
            min_margin,
            round(
                macro_f1_permutation_test(self._with_truth(reference), self._with_truth(candidate)).critical_value(
                    alpha
                ),
                12,
            ),
        )

    def _with_truth(self, predictions: np.ndarray) -> LabelledPredictions:
        code_by_label = {label: code for code, label in enumerate(self._labels)}
        codes = np.array([code_by_label.get(prediction, len(code_by_label)) for prediction in predictions])
        return LabelledPredictions(self._truth, codes, self._groups, len(code_by_label))
