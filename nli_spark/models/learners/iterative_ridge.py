"""Ridge regression at any size, by conjugate gradients on the weights. docs/confidence.md describes the method.

Each pass over the data takes and returns an array of features × classes, and nothing that grows with the number of
rows.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from nli_spark.errors import percentage
from nli_spark.feedback import progress
from nli_spark.models.calibration import calibrated_log_loss
from nli_spark.models.folds import stratified_group_folds
from nli_spark.models.learners.learner import Learner
from nli_spark.models.learners.row_blocks import BlockSum, Passes, RowBlock
from nli_spark.models.learners.solution import Hyperparameters, Solution
from nli_spark.models.scorers import LinearScorer
from nli_spark.runners.interface import fixed_size_slices

_SOLVER_NAME = "ridge (iterative, calibrated on held-out authors)"
_NOTE = (
    "The ridge classifier was solved iteratively rather than exactly. This happens when it is much quicker, when there "
    "are more texts than learner.ridge_rows, or when training runs on Spark's executors. C and the probabilities were "
    "therefore tuned on held-out authors (up to a fifth of all authors), and any weight_factors in the recipe were "
    "ignored."
)
# A fifth is held out, or less if that still gives this many texts and this many authors per class.
_MIN_FOLDS, _ENOUGH_TEXTS, _ENOUGH_AUTHORS = 5, 20_000, 10
# The solver stops when its last few steps change the scores by under this share. The remaining error is similar.
TOLERANCE = 0.06
_CONVERGENCE_STEPS = 2
# A higher C is abandoned if it is no better after this many passes.
_TRIAL_PASSES = 4
# Classes are solved a few at a time, so that no array is larger than this. The solver holds about four.
MAX_ARRAY_CELLS = 2**25
_ROWS_PER_BATCH = 2**12


def choose_held_out_mask(targets: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    """Return a mask of the rows to hold out: one fold, plus an author of each class that the fold lacks.

    Calibration would otherwise learn that such a class never occurs. A class's only author is not added.
    """
    affordable_folds = min(
        len(targets) // _ENOUGH_TEXTS, len(np.unique(groups)) // (_ENOUGH_AUTHORS * (targets.max() + 1))
    )
    first_fold, *other_folds = stratified_group_folds(targets, groups, max(_MIN_FOLDS, affordable_folds), seed)
    is_held_out = np.isin(np.arange(len(targets)), first_fold)
    for rows in other_folds:
        for missing_class in np.setdiff1d(targets[rows], targets[is_held_out]):
            is_author = groups == groups[rows[targets[rows] == missing_class][0]]
            if missing_class in targets[~is_author]:
                is_held_out |= is_author
    return is_held_out


def fit_iteratively(width: int, targets: np.ndarray, is_held_out: np.ndarray, learner: Learner) -> Passes[Solution]:
    """Choose C without the held-out rows, and then refit with the best C on all rows.

    Each fit is warm-started from the previous one. `solve_together` runs the passes that this asks for.
    """
    class_weights = learner.class_weights(targets)
    held_out_indices = np.flatnonzero(is_held_out)
    train_totals = np.bincount(targets, ~is_held_out) * class_weights
    train_loss = yield from _Loss.measure(width, class_weights, train_totals, includes_held_out=False)
    solver = _Solver(np.zeros((width, len(class_weights)), np.float32), np.zeros(len(class_weights)))

    def evaluate(solver: _Solver, C: float) -> Passes[_Trial]:
        scores = yield train_loss.scorer(solver.weights, C)
        return _Trial(calibrated_log_loss(scores, targets, held_out_indices), C, scores)

    lowest_c, *higher_cs = sorted(set(learner.iterative_c_grid))
    converged = yield from solver.minimize(train_loss, lowest_c, learner.max_iter)
    best = yield from evaluate(solver, lowest_c)
    for C in higher_cs:
        trial = _Solver(solver.weights.copy(), solver.loss_reduction.copy())
        yield from trial.minimize(train_loss, C, _TRIAL_PASSES)
        if (yield from evaluate(trial, C)).loss >= best.loss:
            del trial
            break
        solver = trial
        converged &= yield from solver.minimize(train_loss, C, learner.max_iter)
        best = min(best, (yield from evaluate(solver, C)))
    totals = np.bincount(targets) * class_weights
    full_loss = yield from _Loss.measure(width, class_weights, totals, includes_held_out=True)
    converged &= yield from solver.minimize(full_loss, best.C, learner.max_iter)
    return Solution(
        full_loss.scorer(solver.weights, best.C),
        _SOLVER_NAME,
        converged,
        best.scores,
        held_out_indices,
        Hyperparameters(best.C),
        _NOTE,
    )


class _Trial(NamedTuple):
    """The held-out loss and scores for one value of C."""

    loss: float
    C: float
    scores: np.ndarray


@dataclass(frozen=True)
class _Loss:
    """The weighted squared error, with or without the held-out rows.

    The intercepts are penalised as in LIBLINEAR, and are computed from the weights.
    """

    class_weights: np.ndarray
    class_totals: np.ndarray  # the total weight of each class's rows
    includes_held_out: bool
    moments: np.ndarray  # each column's weighted sum, and its weighted sum of squares

    @staticmethod
    def measure(
        width: int, class_weights: np.ndarray, class_totals: np.ndarray, *, includes_held_out: bool
    ) -> Passes["_Loss"]:
        moments = yield BlockSum(partial(_moments, class_weights, includes_held_out), np.zeros((width, 2), np.float32))
        return _Loss(class_weights, class_totals, includes_held_out, moments.T.copy())

    def scorer(self, weights: np.ndarray, C: float) -> LinearScorer:
        return LinearScorer(weights, self._intercepts(weights, self.class_totals, C))

    def _intercepts(self, weights: np.ndarray, class_totals: np.ndarray | float, C: float) -> np.ndarray:
        return (class_totals - self.moments[0] @ weights) / (self.class_totals.sum() + _penalty(C))

    def gradient(self, weights: np.ndarray, C: float, classes: np.ndarray | None = None) -> Passes[np.ndarray]:
        """Return half the gradient for the weights of these classes. If `classes` is None, all targets are 0."""
        intercepts = self._intercepts(weights, 0 if classes is None else self.class_totals[classes], C)
        gradient = yield BlockSum(
            partial(_block_gradient, self.class_weights, self.includes_held_out, intercepts, classes), weights
        )
        _add_scaled(gradient, _penalty(C), weights)
        return gradient

    def preconditioner(self, C: float) -> np.ndarray:
        """Return the diagonal preconditioner.

        It rescales only the columns that outweigh a whole row, since otherwise long texts converge slowly.
        """
        sums, squares = self.moments
        total_weight = float(self.class_totals.sum()) or 1
        return (
            1 / ((squares - sums**2 / total_weight).clip(min=0) + squares.sum() / total_weight + _penalty(C))[:, None]
        )


@dataclass(frozen=True)
class _Solver:
    """The state of a preconditioned conjugate-gradient solver, kept between warm-started fits."""

    weights: np.ndarray  # features × classes, updated in place
    loss_reduction: np.ndarray  # how far each class's loss has fallen so far

    def minimize(self, loss: _Loss, C: float, max_passes: int) -> Passes[bool]:
        """Run up to `max_passes` conjugate-gradient steps, and return whether all classes converged."""
        width, n_classes = self.weights.shape
        classes_per_batch = math.ceil(n_classes / math.ceil((1 + width * n_classes) / MAX_ARRAY_CELLS))
        converged = True
        for class_slice in fixed_size_slices(n_classes, classes_per_batch):
            converged &= yield from self._minimize_classes(loss, C, max_passes, class_slice)
        return converged

    def _minimize_classes(self, loss: _Loss, C: float, max_passes: int, class_slice: slice) -> Passes[bool]:
        weights, preconditioner = self.weights[:, class_slice], loss.preconditioner(C)
        classes = np.arange(len(self.loss_reduction))[class_slice]
        gradient = yield from loss.gradient(np.ascontiguousarray(weights), C, classes)
        direction = gradient * -preconditioner
        squared_norm = -_column_dots(gradient, direction)
        reductions: list[float] = []
        for n_passes in range(1, max_passes + 1):
            hessian_product = yield from loss.gradient(direction, C)
            step = squared_norm / (_column_dots(direction, hessian_product) + 1e-300)
            _add_scaled(weights, step, direction)
            _add_scaled(gradient, step, hessian_product)
            self.loss_reduction[class_slice] += step * squared_norm
            reductions.append(float(step @ squared_norm))
            relative_change = math.sqrt(
                max(sum(reductions[-_CONVERGENCE_STEPS:]), 0) / (self.loss_reduction[class_slice].sum() + 1e-300)
            )
            if relative_change <= TOLERANCE and n_passes >= _CONVERGENCE_STEPS:
                return True
            progress.detail(
                f"Fitting ridge with C = {C:g}: pass {n_passes:,}, still changing by "
                f"{percentage(relative_change, 'about')}"
            )
            descent = np.multiply(gradient, -preconditioner, out=hessian_product)
            last_squared_norm, squared_norm = squared_norm, -_column_dots(gradient, descent)
            direction *= (squared_norm / (last_squared_norm + 1e-300)).astype(np.float32)
            direction += descent
            del hessian_product, descent  # free them before the next pass allocates another array
        return False


def _penalty(C: float) -> float:
    return 1 / (2 * C)


def _row_weights(class_weights: np.ndarray, includes_held_out: bool, row_block: RowBlock) -> np.ndarray:
    return (class_weights[row_block.targets] * (includes_held_out | ~row_block.is_held_out)).astype(np.float32)[:, None]


def _moments(class_weights: np.ndarray, includes_held_out: bool, row_block: RowBlock, _: np.ndarray) -> np.ndarray:
    row_weights = _row_weights(class_weights, includes_held_out, row_block)
    return np.hstack(
        [row_block.matrix.transpose_times(row_weights), row_block.matrix.squared_transpose_times(row_weights)]
    ).astype(np.float32)


def _block_gradient(
    class_weights: np.ndarray,
    includes_held_out: bool,
    intercepts: np.ndarray,
    classes: np.ndarray | None,
    row_block: RowBlock,
    weights: np.ndarray,
) -> np.ndarray:
    errors = row_block.matrix.times(weights) + intercepts.astype(np.float32)
    if classes is not None:
        errors -= row_block.targets[:, None] == classes
    errors *= _row_weights(class_weights, includes_held_out, row_block)
    return row_block.matrix.transpose_times(errors)


def _add_scaled(target: np.ndarray, factors: np.ndarray | float, values: np.ndarray) -> None:
    """Add `factors * values` to `target` in place, a few rows at a time to avoid a full-size temporary array."""
    # NumPy multiplies arrays of one shape several times faster than it broadcasts over short rows.
    tiled = np.full((_ROWS_PER_BATCH, target.shape[1]), factors, np.float32)
    for rows in fixed_size_slices(len(target), _ROWS_PER_BATCH):
        target[rows] += tiled[: len(values[rows])] * values[rows]


def _column_dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the dot product of each column of `left` with the same column of `right`."""
    return np.einsum("ij,ij->j", left, right, dtype=float)
