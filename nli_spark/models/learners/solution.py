"""The input and the output of a classifier's fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from nli_spark.features.matrix import Matrix
from nli_spark.models.scorers import LinearScorer, Scorer


@dataclass(frozen=True)
class Examples:
    """The encoded training data for one fit."""

    matrix: Matrix
    targets: np.ndarray  # classes, numbered from 0
    groups: np.ndarray  # rows of one group are held out together, if the classifier holds any out
    needs_out_of_fold_scores: bool = False  # whether every row needs a held-out score, if the classifier can give one
    # For each matrix part, by index, the candidate factors by which a classifier may scale its squared norm.
    factor_grids: Mapping[int, Sequence[float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Hyperparameters:
    """The hyperparameters that a classifier chose on held-out rows."""

    C: float | None = None
    factors: Mapping[int, float] = field(default_factory=dict)  # chosen from `Examples.factors`
    mixing_penalty: float | None = None  # the penalty, if it mixes the scores


@dataclass(frozen=True)
class Solution:
    """A fitted scorer, with the solver's diagnostics and any held-out scores."""

    scorer: Scorer
    learner: str  # the solver that actually ran, for the log and the record
    converged: bool = True
    held_out_scores: np.ndarray | None = None  # see `Learner.holds_out`
    held_out_rows: np.ndarray | None = None  # the rows that `held_out` covers, or None for all rows
    best_params: Hyperparameters = field(default_factory=Hyperparameters)
    note: str = ""  # for the user


def constant_solution(width: int, targets: np.ndarray) -> Solution:
    """Return a solution that ignores the features, and scores each class by the mean of its ±1 targets."""
    sizes = np.bincount(targets)
    return Solution(LinearScorer(np.zeros((width, len(sizes))), 2 * sizes / len(targets) - 1), "")


def classes_to_fit(targets: np.ndarray) -> range:
    """Return the classes that need a one-against-the-rest fit.

    With two classes only the second does, because the first one's scores are the negatives of its scores.
    """
    return range(1, 2) if targets.max() == 1 else range(targets.max() + 1)


def expand_to_all_classes(stacked: np.ndarray) -> np.ndarray:
    """Expand an array whose last axis runs over `classes_to_fit` so that it covers every class."""
    return np.concatenate([-stacked, stacked], axis=-1) if stacked.shape[-1] == 1 else stacked


def combine_binary_solutions(solutions: Sequence[Solution]) -> Solution:
    """Combine the binary linear solutions, one for each of `classes_to_fit`, into a multiclass solution."""
    scorers = [solution.scorer for solution in solutions if isinstance(solution.scorer, LinearScorer)]
    weights = expand_to_all_classes(np.hstack([scorer.weights for scorer in scorers]))
    intercepts = expand_to_all_classes(np.hstack([scorer.intercepts for scorer in scorers]))
    converged = all(solution.converged for solution in solutions)
    return Solution(LinearScorer(weights, intercepts), solutions[0].learner, converged)
