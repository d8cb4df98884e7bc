"""Ridge regression on the Gram matrix. One factorisation serves every class, and gives exact held-out scores.

With H the inverse of (Gram + penalty) and A = H Y, a fit without the rows g would score them Y[g] - H[g, g]⁻¹ A[g].
"""

from typing import ClassVar, Literal

import numpy as np
from scipy import linalg

from nli_spark.models.calibration import calibrated_loss
from nli_spark.models.learners.iterative_ridge import fit_iteratively
from nli_spark.models.learners.learner import Learner
from nli_spark.models.learners.sharded import ShardedExamples
from nli_spark.models.learners.solution import Examples, Solution
from nli_spark.models.scorers import Linear

# Above this condition number, single precision would leave too few digits.
_MOST_CONDITION = 1e6


class Ridge(Learner):
    """The penalty is 1 / 2C, for the C whose held-out scores, once calibrated, have the least log loss."""

    reads: ClassVar = {"C", "C_factors", "ridge_rows", "max_iter", "balanced"}
    solver = "scipy.optimize"
    needs_two_classes = False
    takes_parts = True
    fits_shards = True

    @property
    def choices(self) -> list[float]:
        return [self.C * factor for factor in self.C_factors]

    @property
    def most_kernel_rows(self) -> int:
        return self.ridge_rows

    def holds_out(self, rows: int, *, is_sharded: bool) -> Literal["all", "some"]:
        return "some" if is_sharded or rows > self.ridge_rows else "all"

    def fit(self, examples: Examples, seed: int) -> Solution:
        matrix, targets, groups = examples.matrix, examples.targets, examples.groups
        if len(targets) > self.ridge_rows:
            return fit_iteratively(matrix, targets, groups, self, seed)
        weights = self.class_weights(targets)[targets]
        gram = matrix.gram()
        gram += 1  # the intercept, penalised as in LIBLINEAR
        if gram.trace() * 2 * max(self.choices) * weights.max() > _MOST_CONDITION:
            gram = gram.astype(np.float64)
        truth = np.eye(targets.max() + 1, dtype=gram.dtype)[targets]
        order = np.argsort(groups, kind="stable")
        members = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
        solved = {C: _solve(gram, 1 / (2 * C * weights), truth, members) for C in self.choices}
        best = min(solved, key=lambda C: calibrated_loss(solved[C][1], targets))
        dual, held_out = solved[best]
        line = Linear(matrix.weights(dual), dual.sum(axis=0, dtype=float))
        return Solution(line, "ridge (exact)", held_out=held_out, chosen_C=best)

    def fit_shards(self, examples: ShardedExamples, seed: int) -> Solution:
        return fit_iteratively(examples.in_slabs(), examples.targets, examples.groups, self, seed)

    def name_in_words(self, solvers: str) -> str:
        name = "one-against-the-rest ridge regression"
        return f"{name}, solved iteratively," if "iterative" in solvers else name


def _solve(
    gram: np.ndarray, penalties: np.ndarray, truth: np.ndarray, members: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    penalised = gram.copy().T  # symmetric, and now in the order in which LAPACK works in place
    penalised[np.diag_indices_from(penalised)] += penalties
    factor = linalg.cholesky(penalised, lower=True, overwrite_a=True, check_finite=False)
    root, _ = linalg.get_lapack_funcs("trtri", [factor])(factor, lower=True, overwrite_c=True)  # H = root.T @ root
    dual = root.T @ (root @ truth)
    held_out = truth.astype(float)
    for rows in members:
        columns = root[:, rows]
        held_out[rows] -= np.linalg.solve(columns.T @ columns, dual[rows])
    return dual, held_out
