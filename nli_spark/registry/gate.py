"""Whether a candidate is worse than a model that has served."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nli_spark.corpus.catalog import Catalog, numbered
from nli_spark.corpus.groups import independent_groups
from nli_spark.evaluation.significance import Answered, swapped_macro_f1

# A loss passes as chance unless its one-sided p is at most this.
LEVEL = 0.05
# Beside a comparison on the training texts, those on the few held-out ones would mostly add false alarms.
LEVEL_OF_A_SECOND_OPINION = 0.01
# A gate means little if its margin widens past this, or for an L1 with fewer held-out texts than this.
WEAK_MARGIN, FEWEST_TO_JUDGE = 0.05, 5
_TEXTS = {
    "today": "today's held-out texts",
    "frozen": "that version's frozen texts",
    "cross-validated": "the training texts of both, each scored without its author",
}


@dataclass(frozen=True)
class Comparison:
    against: str  # "serving" or "benchmark"
    version: str
    texts: str  # a key of `_TEXTS`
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
            f"Its macro-F1 is {100 * self.loss:.1f} points below the {self.against} version's on {_TEXTS[self.texts]}, "
            f"and the margin is {100 * self.margin:.1f}."
        )


class AnswerKey:
    """Macro-F1 here averages over the L1s that the texts have, so that every model is scored on the same ones."""

    def __init__(self, truth: Sequence[str], groups: np.ndarray) -> None:
        self._labels, self._truth = np.unique(list(truth), return_inverse=True)
        self._groups = numbered(groups)

    @staticmethod
    def of(catalog: Catalog) -> "AnswerKey":
        return AnswerKey(catalog["l1"].tolist(), independent_groups(catalog))

    @property
    def can_tell_chance(self) -> bool:
        """With fewer authors, even a loss on every one of them has a p above the level."""
        return bool(0.5 ** (self._groups.max() + 1) <= LEVEL)

    def macro_f1(self, answers: np.ndarray) -> float:
        return float(self._answered(answers).f1.value.mean())

    def margin(self, ours: np.ndarray, theirs: np.ndarray, least: float, level: float = LEVEL) -> float:
        if not self.can_tell_chance:
            return least
        return max(least, round(swapped_macro_f1(self._answered(theirs), self._answered(ours)).reach(level), 12))

    def _answered(self, answers: np.ndarray) -> Answered:
        number = {label: place for place, label in enumerate(self._labels)}
        given = np.array([number.get(answer, len(number)) for answer in answers])
        return Answered(self._truth, given, self._groups, len(number))
