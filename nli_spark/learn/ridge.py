"""Ridge regression on the Gram matrix. One factorisation serves every class, and gives exact held-out scores.

With H the inverse of (Gram + penalty) and A = H Y, a fit without the rows g would score them Y[g] - H[g, g]⁻¹ A[g].
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nli_spark.learn.calibration import learn_calibration, log_loss
from nli_spark.learn.gram import products
from nli_spark.learn.scorers import Linear

# Above this condition number, single precision would leave too few digits.
_MOST_CONDITION = 1e6


@dataclass(frozen=True)
class Ridge:
    scorer: Linear
    held_out: np.ndarray  # each row's scores from a fit without its group
    C: float


def fit_ridge(
    features: sparse.csr_array, targets: np.ndarray, groups: np.ndarray, choices: list[float], weights: np.ndarray
) -> Ridge:
    """The penalty is 1 / 2C, for the C whose held-out scores, once calibrated, have the least log loss."""
    gram = products(features, features)
    gram += 1  # the intercept, penalised as in LIBLINEAR
    if gram.trace() * 2 * max(choices) * weights.max() > _MOST_CONDITION:
        gram = gram.astype(np.float64)
    truth = np.eye(targets.max() + 1, dtype=gram.dtype)[targets]
    order = np.argsort(groups, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    solved = {C: _solve(gram, 1 / (2 * C * weights), truth, members) for C in choices}

    def loss(C: float) -> float:
        held_out = solved[C][1]
        return log_loss(learn_calibration(held_out, targets).logits(held_out), targets)

    best = min(solved, key=loss)
    dual, held_out = solved[best]
    return Ridge(Linear(features.T @ dual, dual.sum(axis=0, dtype=float)), held_out, best)


def _solve(
    gram: np.ndarray, penalties: np.ndarray, truth: np.ndarray, members: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    from scipy import linalg

    penalised = gram.copy().T  # symmetric, and now in the order in which LAPACK works in place
    penalised[np.diag_indices_from(penalised)] += penalties
    factor = linalg.cholesky(penalised, lower=True, overwrite_a=True, check_finite=False)
    root, _ = linalg.get_lapack_funcs("trtri", [factor])(factor, lower=True, overwrite_c=True)  # H = root.T @ root
    dual, held_out = root.T @ (root @ truth), truth.astype(float)
    for rows in members:
        columns = root[:, rows]
        held_out[rows] -= np.linalg.solve(columns.T @ columns, dual[rows])
    return dual, held_out
