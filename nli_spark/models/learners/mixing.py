"""A learned linear mixing of class scores, so that a high score for one class can support a related class.

The mixing matrix is multiplied into the weights, so the model stays linear.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from nli_spark.inference.means import group_sum_matrix
from nli_spark.models.calibration import calibrated_log_loss, fit_calibration, log_losses
from nli_spark.models.learners.solution import Solution
from nli_spark.models.scorers import LinearScorer

# L2 penalties on the matrix, relative to the log loss summed over authors. They are tried in order while they help.
PENALTIES = (60.0, 15.0, 4.0)
# The minimum number of authors in the median class. With fewer, holding one out weakens the class so much that a
# low score would look like evidence for it.
MIN_AUTHORS_PER_CLASS = 15


def has_enough_authors(targets: np.ndarray, groups: np.ndarray) -> bool:
    """Return whether the median class has enough authors to learn a mixing matrix."""
    author_targets = targets[np.unique(groups, return_index=True)[1]]
    return bool(np.median(np.bincount(author_targets, minlength=1)) >= MIN_AUTHORS_PER_CLASS)


def apply_mixing(solution: Solution, targets: np.ndarray, groups: np.ndarray) -> Solution:
    """Learn a mixing matrix from the solution's held-out scores, and apply it if that lowers the log loss.

    The new held-out scores approximate leave-one-author-out fits of the matrix with one Newton step.
    """
    scorer, scores, held_out_rows = solution.scorer, solution.held_out_scores, solution.held_out_rows
    assert isinstance(scorer, LinearScorer)
    assert scores is not None
    truth = targets if held_out_rows is None else targets[held_out_rows]
    group_ids, authors = np.unique(groups if held_out_rows is None else groups[held_out_rows], return_inverse=True)
    # With two classes, each score determines the other, so there is nothing to mix.
    if scores.shape[1] < 3 or not has_enough_authors(truth, authors):
        return solution

    calibration = fit_calibration(scores, targets, held_out_rows)
    centre = scores.mean(axis=0)
    spread = float((scores - centre).std()) or 1.0
    rows = MixingData((scores - centre) / spread, calibration.logits(scores), truth, authors)
    texts_per_author = len(truth) / len(group_ids)

    best, best_loss = None, calibrated_log_loss(scores, targets, held_out_rows)
    for penalty in PENALTIES:
        matrix = rows.fit_matrix(penalty * texts_per_author)
        held_out = rows.leave_one_author_out_logits(matrix, penalty * texts_per_author)
        loss = calibrated_log_loss(held_out, targets, held_out_rows)
        if loss >= best_loss:
            break
        best, best_loss = (penalty, matrix / spread, held_out), loss
    if best is None:
        return solution

    penalty, mixing_matrix, held_out = best
    combined = calibration.scale * np.eye(len(mixing_matrix)) + mixing_matrix
    intercepts = scorer.intercepts @ combined + calibration.offsets - centre @ mixing_matrix
    scorer = LinearScorer(scorer.weights @ combined.astype(scorer.weights.dtype), intercepts)
    return replace(
        solution,
        scorer=scorer,
        held_out_scores=held_out,
        best_params=replace(solution.best_params, mixing_penalty=penalty),
    )


@dataclass(frozen=True)
class MixingData:
    """The held-out scores from which a mixing matrix is learned."""

    standardised: np.ndarray  # scores, centred and scaled to a standard deviation of 1
    logits: np.ndarray
    truth: np.ndarray
    authors: np.ndarray  # numbered from 0

    def fit_matrix(self, penalty: float) -> np.ndarray:
        """Return the matrix M that minimises the penalised log loss of `logits + standard @ M`."""
        from scipy.optimize import minimize

        n_classes = self.logits.shape[1]
        one_hot = np.eye(n_classes, dtype=bool)[self.truth]

        def objective(flat_matrix: np.ndarray) -> tuple[float, np.ndarray]:
            probabilities = softmax(self.logits + self.standardised @ flat_matrix.reshape(n_classes, n_classes), axis=1)
            value = log_losses(probabilities, self.truth).sum() + penalty * flat_matrix @ flat_matrix
            return value, (self.standardised.T @ (probabilities - one_hot)).ravel() + 2 * penalty * flat_matrix

        return minimize(objective, np.zeros(n_classes**2), jac=True, method="L-BFGS-B").x.reshape(n_classes, n_classes)

    def leave_one_author_out_logits(self, matrix: np.ndarray, penalty: float) -> np.ndarray:
        """Approximate each row's leave-one-author-out logits with one Newton step from `matrix`.

        Cross-validation folds would make the result depend on the order of the rows. The Hessian is approximated by the
        Kronecker product of the scores' Gram matrix and the probabilities' covariance, so it is diagonal in their
        eigenbases and cheap for many classes.
        """
        logits = self.logits + self.standardised @ matrix
        probabilities = softmax(logits, axis=1)
        covariance = np.diag(probabilities.mean(axis=0)) - probabilities.T @ probabilities / len(logits)
        score_eigenvalues, score_axes = np.linalg.eigh(self.standardised.T @ self.standardised)
        error_eigenvalues, error_axes = np.linalg.eigh(covariance)
        scores = self.standardised @ score_axes
        errors = (probabilities - np.eye(len(matrix))[self.truth]) @ error_axes
        by_author = group_sum_matrix(self.authors)
        change = np.zeros_like(logits)
        for score, curvature in zip(scores.T[:, :, None], score_eigenvalues, strict=True):
            step = by_author @ (score * errors) / (curvature * error_eigenvalues + 2 * penalty)
            change += score * step[self.authors]
        return logits + change @ error_axes.T
