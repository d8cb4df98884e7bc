"""Ways to combine component scores into a recipe's scores: one component, voting or stacking (Cimino et al., 4.1)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from nli_spark.features.encoding import StandardizingEncoder
from nli_spark.features.matrix import Matrix
from nli_spark.features.values import Measures
from nli_spark.models.calibration import Calibration
from nli_spark.models.scorers import Scorer


@dataclass(frozen=True)
class SingleHead:
    """The head of a recipe with one component. It applies the calibration, if there is one."""

    calibration: Calibration | None

    def scores(self, component_scores: Sequence[np.ndarray]) -> np.ndarray:
        (scores,) = component_scores
        return self.calibration.logits(scores) if self.calibration else scores


@dataclass(frozen=True)
class VotingHead:
    """A plurality vote. A class scores its number of votes, plus a tie-breaking fraction for its best-ranked voter."""

    ranks: np.ndarray  # 0 for the component that did best

    def scores(self, component_scores: Sequence[np.ndarray]) -> np.ndarray:
        votes = np.array([np.eye(scores.shape[1])[scores.argmax(axis=1)] for scores in component_scores])
        return votes.sum(axis=0) + (votes * 0.5 ** (1 + self.ranks[:, None, None])).max(axis=0)


@dataclass(frozen=True)
class StackingHead:
    """A stacked ensemble: a second-level classifier over the calibrated probabilities of the components."""

    calibrations: list[Calibration]  # of the components
    scaling: StandardizingEncoder  # unscaled, the probabilities of weak components vary too little to affect a kernel
    stacker: Scorer
    calibration: Calibration

    def scores(self, component_scores: Sequence[np.ndarray]) -> np.ndarray:
        matrix = Matrix([self.scaling.encode(Measures(concatenate_probabilities(self.calibrations, component_scores)))])
        return self.calibration.logits(self.stacker.scores(matrix))


Head = SingleHead | VotingHead | StackingHead


def concatenate_probabilities(
    calibrations: Sequence[Calibration], component_scores: Sequence[np.ndarray]
) -> np.ndarray:
    """Concatenate the calibrated class probabilities of all components, column-wise."""
    pairs = zip(calibrations, component_scores, strict=True)
    return np.hstack([softmax(calibration.logits(scores), axis=1) for calibration, scores in pairs])
