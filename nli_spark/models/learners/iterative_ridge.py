"""Ridge regression at any size, by conjugate gradients on the weights. docs/confidence.md describes the method.

Each pass over the data takes and returns an array of features × classes, and nothing that grows with the number of
rows.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from nli_spark.feedback import progress
from nli_spark.models.calibration import calibrated_loss
from nli_spark.models.folds import stratified_group_folds
from nli_spark.models.learners.learner import Learner
from nli_spark.models.learners.row_blocks import RowBlock, RowBlocks
from nli_spark.models.learners.solution import Chosen, Solution
from nli_spark.models.scorers import Linear
from nli_spark.runners.interface import slices_of

_NAME = "ridge (iterative, calibrated on held-out authors)"
_NOTE = (
    "Ridge was solved iteratively, as it is where that is far quicker, past learner.ridge_rows, and on the executors. "
    "C and the probabilities then come from up to a fifth of the authors, who are held out, and no block's "
    "weight_factors are tried."
)
# A fifth is held out, or less if that still gives this many texts and this many authors per class.
_SHARES, _ENOUGH_TEXTS, _ENOUGH_AUTHORS = 5, 20_000, 10
# The solver stops when its last few steps change the scores by under this share. The remaining error is similar.
TOLERANCE = 0.06
_LAST_STEPS = 2
# A higher C is abandoned if it is no better after this many passes.
_TRIAL_PASSES = 4
# Classes are solved a few at a time, so that no array is larger than this. The solver holds about four.
CELLS_AT_ONCE = 2**25
_ROWS_AT_ONCE = 2**14


def held_out_rows(targets: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    """Return a mask of the rows to hold out: one fold, plus an author of each class that the fold lacks.

    Calibration would otherwise learn that such a class never occurs. A class's only author is not added.
    """
    affordable_folds = min(
        len(targets) // _ENOUGH_TEXTS, len(np.unique(groups)) // (_ENOUGH_AUTHORS * (targets.max() + 1))
    )
    first, *others = stratified_group_folds(targets, groups, max(_SHARES, affordable_folds), seed)
    is_held = np.isin(np.arange(len(targets)), first)
    for rows in others:
        for missing in np.setdiff1d(targets[rows], targets[is_held]):
            is_author = groups == groups[rows[targets[rows] == missing][0]]
            if missing in targets[~is_author]:
                is_held |= is_author
    return is_held


def fit_iteratively(row_blocks: RowBlocks, targets: np.ndarray, is_held: np.ndarray, learner: Learner) -> Solution:
    """Choose C without the held-out rows, and then refit with the best C on all rows.

    Each fit is warm-started from the previous one.
    """
    class_weights = learner.class_weights(targets)
    held = np.flatnonzero(is_held)
    without_held = _Loss(row_blocks, class_weights, np.bincount(targets, ~is_held) * class_weights, counts_held=False)
    solver = _Solver(np.zeros((row_blocks.width, len(class_weights)), np.float32), np.zeros(len(class_weights)))

    def judged(solver: _Solver, C: float) -> _Trial:
        scores = row_blocks.held_out_scores(without_held.line(solver.weights, C))
        return _Trial(calibrated_loss(scores, targets, held), C, scores)

    least, *higher = sorted(set(learner.iterative_choices))
    converged = solver.improve(without_held, least, learner.max_iter)
    best = judged(solver, least)
    for C in higher:
        trial = _Solver(solver.weights.copy(), solver.gained.copy())
        trial.improve(without_held, C, _TRIAL_PASSES)
        if judged(trial, C).loss >= best.loss:
            break
        solver = trial
        converged &= solver.improve(without_held, C, learner.max_iter)
        best = min(best, judged(solver, C))

    with_all = _Loss(row_blocks, class_weights, np.bincount(targets) * class_weights, counts_held=True)
    converged &= solver.improve(with_all, best.C, learner.max_iter)
    return Solution(with_all.line(solver.weights, best.C), _NAME, converged, best.scores, held, Chosen(best.C), _NOTE)


class _Trial(NamedTuple):
    loss: float
    C: float
    scores: np.ndarray


@dataclass(frozen=True)
class _Loss:
    """The weighted squared error, with or without the held-out rows.

    The intercepts are penalised as in LIBLINEAR, and are computed from the weights.
    """

    row_blocks: RowBlocks
    class_weights: np.ndarray
    totals: np.ndarray  # the total weight of each class's rows
    counts_held: bool

    @cached_property
    def _moments(self) -> np.ndarray:
        """Return each column's weighted sum and weighted sum of squares."""
        nothing = np.zeros((self.row_blocks.width, 2), np.float32)
        return self.row_blocks.sum(partial(_moments, self.class_weights, self.counts_held), nothing).T.copy()

    def line(self, weights: np.ndarray, C: float) -> Linear:
        return Linear(weights, self._intercepts(weights, self.totals, C))

    def _intercepts(self, weights: np.ndarray, totals: np.ndarray | float, C: float) -> np.ndarray:
        return (totals - self._moments[0] @ weights) / (self.totals.sum() + _penalty(C))

    def slope(self, weights: np.ndarray, C: float, classes: np.ndarray | None = None) -> np.ndarray:
        """Return half the gradient for the weights of these classes. If `classes` is None, all targets are 0."""
        intercepts = self._intercepts(weights, 0 if classes is None else self.totals[classes], C)
        slope = self.row_blocks.sum(
            partial(_block_gradient, self.class_weights, self.counts_held, intercepts, classes), weights
        )
        _add(slope, _penalty(C), weights)
        return slope

    def scales(self, C: float) -> np.ndarray:
        """Return the diagonal preconditioner.

        It rescales only the columns that outweigh a whole row, since otherwise long texts converge slowly.
        """
        sums, squares = self._moments
        count = float(self.totals.sum()) or 1
        return 1 / ((squares - sums**2 / count).clip(min=0) + squares.sum() / count + _penalty(C))[:, None]


@dataclass(frozen=True)
class _Solver:
    weights: np.ndarray  # features × classes, updated in place
    gained: np.ndarray  # how far each class's loss has fallen so far

    def improve(self, loss: _Loss, C: float, most_passes: int) -> bool:
        """Run up to `most_passes` conjugate-gradient steps, and return whether all classes converged."""
        width, classes = self.weights.shape
        at_once = math.ceil(classes / math.ceil((1 + width * classes) / CELLS_AT_ONCE))
        converged = [self._improve_some(loss, C, most_passes, some) for some in slices_of(classes, at_once)]
        return all(converged)

    def _improve_some(self, loss: _Loss, C: float, most_passes: int, some: slice) -> bool:
        weights, scales = self.weights[:, some], loss.scales(C)
        gradient = loss.slope(np.ascontiguousarray(weights), C, np.arange(len(self.gained))[some])
        direction = gradient * -scales
        size = -_dots(gradient, direction)
        gains: list[float] = []
        for number in range(1, most_passes + 1):
            change = loss.slope(direction, C)
            step = size / (_dots(direction, change) + 1e-300)
            _add(weights, step, direction)
            _add(gradient, step, change)
            self.gained[some] += step * size
            gains.append(float(step @ size))
            left = math.sqrt(max(sum(gains[-_LAST_STEPS:]), 0) / (self.gained[some].sum() + 1e-300))
            if left <= TOLERANCE and number >= _LAST_STEPS:
                return True
            progress.detail(f"Fitting ridge with C = {C:g}: pass {number:,}, about {left:.0%} left")
            descent = np.multiply(gradient, -scales, out=change)
            last_size, size = size, -_dots(gradient, descent)
            direction *= (size / (last_size + 1e-300)).astype(np.float32)
            direction += descent
            del change, descent  # free them before the next pass allocates another array
        return False


def _penalty(C: float) -> float:
    return 1 / (2 * C)


def _row_weights(class_weights: np.ndarray, counts_held: bool, row_block: RowBlock) -> np.ndarray:
    return (class_weights[row_block.targets] * (counts_held | ~row_block.is_held)).astype(np.float32)[:, None]


def _moments(class_weights: np.ndarray, counts_held: bool, row_block: RowBlock, _: np.ndarray) -> np.ndarray:
    rows = _row_weights(class_weights, counts_held, row_block)
    return np.hstack([row_block.matrix.weights(rows), row_block.matrix.squared_weights(rows)]).astype(np.float32)


def _block_gradient(
    class_weights: np.ndarray,
    counts_held: bool,
    intercepts: np.ndarray,
    classes: np.ndarray | None,
    row_block: RowBlock,
    weights: np.ndarray,
) -> np.ndarray:
    errors = row_block.matrix.times(weights) + intercepts.astype(np.float32)
    if classes is not None:
        errors -= row_block.targets[:, None] == classes
    errors *= _row_weights(class_weights, counts_held, row_block)
    return row_block.matrix.weights(errors)


def _add(target: np.ndarray, factors: np.ndarray | float, values: np.ndarray) -> None:
    """Add `factors * values` to `target` in place, a few rows at a time to avoid a full-size temporary array."""
    for rows in slices_of(len(target), _ROWS_AT_ONCE):
        target[rows] += np.float32(factors) * values[rows]


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the dot product of each column of `left` with the same column of `right`."""
    return np.einsum("ij,ij->j", left, right, dtype=float)
