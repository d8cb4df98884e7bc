"""The specification and the result of a single classifier fit."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nli_spark.features.blocks.block import Block
from nli_spark.features.encoding import Encoder, encode
from nli_spark.features.values import Values
from nli_spark.models.learners.learner import Learner
from nli_spark.models.learners.solution import Hyperparameters
from nli_spark.models.scorers import Scorer


@dataclass(frozen=True)
class Classifier:
    """A fitted classifier: the feature encoders of its blocks, and the scorer that is applied to their output."""

    encoders: list[Encoder]
    scorer: Scorer

    def scores(self, by_source: Mapping[str, Values]) -> np.ndarray:
        return self.scorer.scores(encode(self.encoders, by_source))


@dataclass(frozen=True)
class FitRequest:
    """A request to fit one classifier on given feature blocks and training rows.

    A fit with no test sets returns the fitted classifier instead of scores.
    """

    blocks: tuple[Block, ...]
    learner: Learner
    train: np.ndarray
    tests: dict[str, np.ndarray]
    groups: np.ndarray  # of the training rows, for a classifier that makes its own held-out split
    needs_out_of_fold_scores: bool = False  # whether every training row needs a held-out score
    max_weights: float = math.inf  # features × classes


@dataclass(frozen=True, kw_only=True)
class FitResult:
    """The outcome of a `FitRequest`. The last axis of all scores runs over the `classes` of the training rows."""

    classes: np.ndarray
    scores: Mapping[str, np.ndarray]  # by test set
    widths: list[list[int]]  # how many features of each length each block gave
    classifier: Classifier | None
    # The remaining fields are copied from the `Solution`.
    learner: str  # the name of the solver that ran
    converged: bool
    held_out_scores: np.ndarray | None
    held_out_rows: np.ndarray | None
    best_params: Hyperparameters
    notes: list[str]

    def predictions(self, test_set: str) -> np.ndarray:
        return self.classes[self.scores[test_set].argmax(axis=1)]
