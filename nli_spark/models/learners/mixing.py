"""A learned linear mixing of class scores, so that a high score for one class can support a related class.

The mixing matrix is multiplied into the weights, so the model stays linear.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from nli_spark.inference.means import group_sum_matrix
from nli_spark.models.calibration import calibrated_loss, learn_calibration, log_losses
from nli_spark.models.learners.solution import Solution
from nli_spark.models.scorers import Linear

# L2 penalties on the matrix, relative to the log loss summed over authors. They are tried in order while they help.
PENALTIES = (60.0, 15.0, 4.0)
# The minimum number of authors in the median class. With fewer, holding one out weakens the class so much that a
# low score would look like evidence for it.
FEWEST_AUTHORS = 15


def has_enough_authors(targets: np.ndarray, groups: np.ndarray) -> bool:
    """Return whether the median class has enough authors to learn a mixing matrix."""
    of_each_author = targets[np.unique(groups, return_index=True)[1]]
    return bool(np.median(np.bincount(of_each_author, minlength=1)) >= FEWEST_AUTHORS)


def mixed(solution: Solution, targets: np.ndarray, groups: np.ndarray) -> Solution:
    """Learn a mixing matrix from the solution's held-out scores, and apply it if that lowers the log loss.

    The new held-out scores approximate leave-one-author-out fits of the matrix with one Newton step.
    """
    scorer, scores, held = solution.scorer, solution.held_out, solution.held_rows
    assert isinstance(scorer, Linear)
    assert scores is not None
    truth = targets if held is None else targets[held]
    names, authors = np.unique(groups if held is None else groups[held], return_inverse=True)
    # With two classes, each score determines the other, so there is nothing to mix.
    if scores.shape[1] < 3 or not has_enough_authors(truth, authors):
        return solution

    calibration = learn_calibration(scores, targets, held)
    centre = scores.mean(axis=0)
    spread = float((scores - centre).std()) or 1.0
    rows = ScoredRows((scores - centre) / spread, calibration.logits(scores), truth, authors)
    texts_per_author = len(truth) / len(names)

    best, least_loss = None, calibrated_loss(scores, targets, held)
    for penalty in PENALTIES:
        matrix = rows.matrix(penalty * texts_per_author)
        held_out = rows.held_out(matrix, penalty * texts_per_author)
        loss = calibrated_loss(held_out, targets, held)
        if loss >= least_loss:
            break
        best, least_loss = (penalty, matrix / spread, held_out), loss
    if best is None:
        return solution

    penalty, added, held_out = best
    combined = calibration.scale * np.eye(len(added)) + added
    intercepts = scorer.intercepts @ combined + calibration.offsets - centre @ added
    scorer = Linear(scorer.weights @ combined.astype(scorer.weights.dtype), intercepts)
    return replace(solution, scorer=scorer, held_out=held_out, chosen=replace(solution.chosen, mixing=penalty))


@dataclass(frozen=True)
class ScoredRows:
    """The held-out scores from which a mixing matrix is learned."""

    standard: np.ndarray  # scores, centred and scaled to a standard deviation of 1
    logits: np.ndarray
    truth: np.ndarray
    authors: np.ndarray  # numbered from 0

    def matrix(self, penalty: float) -> np.ndarray:
        """Return the matrix M that minimises the penalised log loss of `logits + standard @ M`."""
        from scipy.optimize import minimize

        classes = self.logits.shape[1]
        is_true = np.eye(classes, dtype=bool)[self.truth]

        def loss(cells: np.ndarray) -> tuple[float, np.ndarray]:
            probabilities = softmax(self.logits + self.standard @ cells.reshape(classes, classes), axis=1)
            value = log_losses(probabilities, self.truth).sum() + penalty * cells @ cells
            return value, (self.standard.T @ (probabilities - is_true)).ravel() + 2 * penalty * cells

        return minimize(loss, np.zeros(classes**2), jac=True, method="L-BFGS-B").x.reshape(classes, classes)

    def held_out(self, matrix: np.ndarray, penalty: float) -> np.ndarray:
        """Approximate each row's leave-one-author-out logits with one Newton step from `matrix`.

        Cross-validation folds would make the result depend on the order of the rows. The Hessian is approximated by the
        Kronecker product of the scores' Gram matrix and the probabilities' covariance, so it is diagonal in their
        eigenbases and cheap for many classes.
        """
        logits = self.logits + self.standard @ matrix
        probabilities = softmax(logits, axis=1)
        covariance = np.diag(probabilities.mean(axis=0)) - probabilities.T @ probabilities / len(logits)
        score_eigenvalues, score_axes = np.linalg.eigh(self.standard.T @ self.standard)
        error_eigenvalues, error_axes = np.linalg.eigh(covariance)
        scores = self.standard @ score_axes
        errors = (probabilities - np.eye(len(matrix))[self.truth]) @ error_axes
        by_author = group_sum_matrix(self.authors)
        change = np.zeros_like(logits)
        for score, curvature in zip(scores.T[:, :, None], score_eigenvalues, strict=True):
            step = by_author @ (score * errors) / (curvature * error_eigenvalues + 2 * penalty)
            change += score * step[self.authors]
        return logits + change @ error_axes.T
