"""One fit, and what comes of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from nli_spark.features.encoding import Encoder, Raw, encode
from nli_spark.learn.scorers import Scorer
from nli_spark.recipe import Block, Learner


@dataclass(frozen=True)
class Classifier:
    encoders: list[Encoder]
    scorer: Scorer

    def scores(self, sources: Mapping[str, Raw]) -> np.ndarray:
        return self.scorer.scores(encode(self.encoders, sources))


@dataclass(frozen=True)
class Fit:
    """One learner on some blocks and rows. A fit with no test sets returns its classifier instead of scores."""

    blocks: tuple[Block, ...]
    learner: Learner
    train: np.ndarray
    tests: dict[str, np.ndarray] = field(default_factory=dict)
    groups: np.ndarray | None = None  # of the training rows, for a learner that holds some out by itself


@dataclass(frozen=True)
class Fitted:
    """The last axis of all scores runs over `classes`, which are those of the training rows."""

    classes: np.ndarray
    scores: dict[str, np.ndarray]
    widths: list[list[int]]  # how many features of each length each block gave
    converged: bool
    classifier: Classifier | None
    held_out: np.ndarray | None = None
    chosen_C: float | None = None

    def predicted(self, test_set: str) -> np.ndarray:
        return self.classes[self.scores[test_set].argmax(axis=1)]
