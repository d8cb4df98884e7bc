"""Ridge regression at any size, by conjugate gradients on the dual. It never forms the Gram matrix.

One pass over the vectors advances every class and every C, for two fits at once: one on all the rows, and one that
holds a share of the authors out, on whose scores C is chosen and the probabilities are calibrated.
"""

from collections.abc import Callable

import numpy as np

from nli_spark.features.matrix import Matrix
from nli_spark.feedback import progress
from nli_spark.models.calibration import calibrated_loss
from nli_spark.models.folds import deal
from nli_spark.models.learners.learner import Learner
from nli_spark.models.learners.sharded import Slabs
from nli_spark.models.learners.solution import Solution
from nli_spark.models.scorers import Linear

_NAME = "ridge (iterative, calibrated on a held-out fifth)"
_NOTE = (
    "Past learner.ridge_rows or fitting.broadcast_mb, and with --engine spark-ml, ridge is solved iteratively. So it "
    "was here, with C and the probabilities from one held-out fifth of the authors."
)
_SHARES = 5
# Of the residual's length at the start. Answers stop changing well before that.
TOLERANCE = 0.02


def fit_iteratively(
    matrix: Matrix | Slabs, targets: np.ndarray, groups: np.ndarray, learner: Learner, seed: int
) -> Solution:
    def gram_times(dual: np.ndarray) -> np.ndarray:
        return matrix.gram_times(dual) + dual.sum(axis=0)  # the intercept, penalised as in LIBLINEAR

    is_held = _held_out(targets, groups, seed)
    truth = np.eye(targets.max() + 1)[targets]
    roots = np.sqrt(learner.class_weights(targets)[targets])
    # A row's weight goes on both sides of the Gram matrix, and a weight of 0 holds it out.
    scale = np.repeat(np.column_stack([roots * ~is_held, roots]), truth.shape[1], axis=1)
    penalties = 1 / (2 * np.array(learner.choices))
    solved, converged = _conjugate_gradients(
        lambda z: scale * gram_times(scale * z), scale * np.tile(truth, 2), penalties, learner.max_iter
    )
    without_share, with_all = np.split(scale * solved, 2, axis=-1)  # each is penalties × rows × classes
    scores = np.where(is_held[:, None], gram_times(np.hstack(list(without_share))), np.nan)
    held_out = np.split(scores, len(penalties), axis=1)
    best = int(np.argmin([calibrated_loss(of_penalty, targets) for of_penalty in held_out]))
    line = Linear(matrix.weights(with_all[best].astype(np.float32)), with_all[best].sum(axis=0))
    return Solution(line, _NAME, converged, held_out[best], learner.choices[best], _NOTE)


def _held_out(targets: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    """One fold, with an author of each class that it lacks. Calibration would learn that such a class never occurs."""
    first, *others = deal(targets, groups, _SHARES, seed)
    is_held = np.isin(np.arange(len(targets)), first)
    for rows in others:
        for lacking in np.setdiff1d(targets[rows], targets[is_held]):
            is_author = groups == groups[rows[targets[rows] == lacking][0]]
            if lacking in targets[~is_author]:
                is_held |= is_author
    return is_held


def _conjugate_gradients(
    times: Callable[[np.ndarray], np.ndarray], wanted: np.ndarray, penalties: np.ndarray, most: int
) -> tuple[np.ndarray, bool]:
    """Solves (A + penalty) z = wanted, for each penalty and column.

    The residuals for all the penalties are multiples of that for the least one, so they share its products.
    """
    least = int(penalties.argmin())
    shifts = (penalties - penalties.min())[:, None, None]
    solutions = np.zeros((len(penalties), *wanted.shape))
    directions = np.tile(wanted, (len(penalties), 1, 1))
    residual = wanted.copy()
    squares = (wanted**2).sum(axis=0)
    at_start = squares.sum()
    step, turn, multiple, ratio = 1.0, 0.0, 1.0, 1.0
    for number in range(1, most + 1):
        product = times(directions[least]) + penalties[least] * directions[least]
        last_step, last_squares = step, squares
        step = (squares + 1e-300) / ((directions[least] * product).sum(axis=0) + 1e-300)
        ratio = last_step / (step * turn * (1 - ratio) + last_step * (1 + shifts * step))
        solutions += step * ratio * directions
        residual -= step * product
        squares = (residual**2).sum(axis=0)
        if squares.sum() <= TOLERANCE**2 * at_start:
            return solutions, True
        turn = squares / (last_squares + 1e-300)
        multiple = multiple * ratio
        directions *= turn * ratio**2
        directions += multiple * residual
        progress.detail(f"Fitting ridge: pass {number:,}, {np.sqrt(squares.sum() / at_start):.1%} left")
    return solutions, False
