"""Ridge regression on the Gram matrix. One factorisation serves every class, and gives exact held-out scores.

With H the inverse of (Gram + penalty) and A = H Y, a fit without the rows g would score them Y[g] - H[g, g]⁻¹ A[g].
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import iadd
from typing import NamedTuple

import numpy as np
from scipy import linalg

from nli_spark.features.matrix import Part
from nli_spark.models.calibration import calibrated_log_loss
from nli_spark.models.learners.learner import Learner
from nli_spark.models.learners.solution import Examples, Hyperparameters, Solution
from nli_spark.models.scorers import LinearScorer
from nli_spark.runners.interface import fixed_size_slices

# Above this condition number, single precision would leave too few digits.
_MAX_CONDITION_NUMBER = 1e6
_ROWS_PER_BATCH = 256


class _Trial(NamedTuple):
    """The dual solution and held-out loss for one choice of hyperparameters."""

    loss: float
    C: float
    factors: dict[int, float]  # keyed by the index of a matrix part
    dual: np.ndarray
    held_out: np.ndarray


def fit_exactly(examples: Examples, learner: Learner, *, correct_imbalance: bool) -> Solution:
    """Fit ridge exactly, choosing C and then each adjustable part's weight factor by held-out log loss.

    With `correct_imbalance`, the held-out scores are adjusted for the class imbalance of leaving an author out.
    """
    system = _GramSystem.from_examples(examples, learner, correct_imbalance)
    unit_factors = dict.fromkeys(examples.factor_grids, 1.0)
    best = min((system.solve(C, unit_factors) for C in learner.c_grid), key=lambda trial: trial.loss)
    for index, factor_grid in examples.factor_grids.items():
        trials = [
            best if factor == 1 else system.solve(best.C, best.factors | {index: factor}) for factor in factor_grid
        ]
        best = min(trials, key=lambda trial: trial.loss)
    parts = examples.matrix.parts
    weights = np.vstack(
        [part.transpose_times(best.dual * best.factors.get(index, 1)) for index, part in enumerate(parts)]
    )
    scorer = LinearScorer(weights, best.dual.sum(axis=0, dtype=float))
    return Solution(
        scorer, "ridge (exact)", held_out_scores=best.held_out, best_params=Hyperparameters(best.C, best.factors)
    )


@dataclass(frozen=True)
class _GramSystem:
    """The dual ridge equations, which can be solved for any C and weight factors."""

    fixed_gram: np.ndarray  # the Gram matrix of the intercept and of the parts whose weight factor is fixed
    adjustable_grams: dict[int, np.ndarray]  # the Gram matrix of each remaining part
    targets: np.ndarray
    row_weights: np.ndarray
    group_rows: list[np.ndarray]  # row indices; each array is equally sized groups × their rows
    correct_imbalance: bool  # as in `fit_exactly`

    @staticmethod
    def from_examples(examples: Examples, learner: Learner, correct_imbalance: bool) -> "_GramSystem":
        parts, targets = examples.matrix.parts, examples.targets
        fixed_gram = np.ones((len(targets), len(targets)), np.float32)  # the intercept, penalised as in LIBLINEAR
        for index, part in enumerate(parts):
            if index not in examples.factor_grids:
                fixed_gram = reduce(iadd, part.gram_terms(), fixed_gram)
        adjustable_grams = {index: _gram(parts[index]) for index in examples.factor_grids}
        weights = learner.class_weights(targets)[targets]
        return _GramSystem(
            fixed_gram,
            adjustable_grams,
            targets,
            weights,
            list(_batch_groups_by_size(examples.groups)),
            correct_imbalance,
        )

    def solve(self, C: float, factors: dict[int, float]) -> _Trial:
        trace = self.fixed_gram.trace() + sum(
            factor * self.adjustable_grams[index].trace() for index, factor in factors.items()
        )
        is_ill_conditioned = trace * 2 * C * self.row_weights.max() > _MAX_CONDITION_NUMBER
        gram: np.ndarray = self.fixed_gram.astype(np.float64 if is_ill_conditioned else np.float32)
        for index, factor in factors.items():
            for band in fixed_size_slices(len(gram), _ROWS_PER_BATCH):  # in bands, to avoid a full-size temporary array
                gram[band] += factor * self.adjustable_grams[index][band]
        mean_kernel = (
            _mean_kernel_to_other_authors(gram, self.group_rows)
            if self.correct_imbalance
            else np.zeros(len(gram), gram.dtype)
        )
        gram[np.diag_indices_from(gram)] += 1 / (2 * C * self.row_weights)
        # The matrix is symmetric, and its transpose is in Fortran order, so LAPACK can work in place.
        lower = linalg.cholesky(gram.T, lower=True, overwrite_a=True, check_finite=False)
        root, _ = linalg.get_lapack_funcs("trtri", [lower])(lower, lower=True, overwrite_c=True)  # H = root.T @ root
        one_hot = np.eye(self.targets.max() + 1, dtype=gram.dtype)[self.targets]
        dual, mean_kernel_dual = (root.T @ (root @ one_hot), root.T @ (root @ mean_kernel))
        held_out = one_hot.astype(float)
        for rows in self.group_rows:
            columns = root.T[rows]
            errors = np.linalg.solve(columns @ columns.mT, dual[rows])
            # Leaving out a group lowers an average new author's scores by this much, most for the group's class.
            shift = mean_kernel_dual[rows][:, None, :] @ errors
            held_out[rows] += shift - errors
        return _Trial(calibrated_log_loss(held_out, self.targets), C, factors, dual, held_out)


def _gram(part: Part) -> np.ndarray:
    return reduce(iadd, part.gram_terms())


def _batch_groups_by_size(groups: np.ndarray) -> Iterator[np.ndarray]:
    order = np.argsort(groups, kind="stable")
    _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    for size in np.unique(sizes):
        group_rows = order[starts[sizes == size, None] + np.arange(size)]
        for batch in fixed_size_slices(len(group_rows), max(_ROWS_PER_BATCH // size, 1)):
            yield group_rows[batch]


def _mean_kernel_to_other_authors(gram: np.ndarray, group_rows: Sequence[np.ndarray]) -> np.ndarray:
    """Return each row's mean inner product with other groups' rows, as expected for a new author's text."""
    means = gram.sum(axis=1, dtype=float)
    for rows in group_rows:
        means[rows] -= gram[rows[:, :, None], rows[:, None, :]].sum(axis=2)
        means[rows] /= max(len(gram) - rows.shape[1], 1)
    return means.astype(gram.dtype)
