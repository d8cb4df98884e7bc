"""Lets related classes' scores speak for each other. It is a matrix after the weights, so the model stays linear."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from nli_spark.inference.means import summing
from nli_spark.models.calibration import calibrated_loss, learn_calibration, log_losses
from nli_spark.models.learners.solution import Solution
from nli_spark.models.scorers import Linear

# Times the matrix's sum of squares, against the log loss summed over authors. Each is tried while that does better.
PENALTIES = (60.0, 15.0, 4.0)
# In the median class. With few, holding one out weakens the class so much that a low score would seem to speak for it.
FEWEST_AUTHORS = 15


def has_enough_authors(targets: np.ndarray, groups: np.ndarray) -> bool:
    of_each_author = targets[np.unique(groups, return_index=True)[1]]
    return bool(np.median(np.bincount(of_each_author, minlength=1)) >= FEWEST_AUTHORS)


def mixed(solution: Solution, targets: np.ndarray, groups: np.ndarray) -> Solution:
    """Learned from its held-out scores. In its new ones, each author's own pull on the matrix is taken back."""
    line, scores, held = solution.scorer, solution.held_out, solution.held_rows
    assert isinstance(line, Linear)
    assert scores is not None
    truth = targets if held is None else targets[held]
    names, authors = np.unique(groups if held is None else groups[held], return_inverse=True)
    # Of two classes, each score says all that the other does.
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
    whole = calibration.scale * np.eye(len(added)) + added
    intercepts = line.intercepts @ whole + calibration.offsets - centre @ added
    line = Linear(line.weights @ whole.astype(line.weights.dtype), intercepts)
    return replace(solution, scorer=line, held_out=held_out, chosen=replace(solution.chosen, mixing=penalty))


@dataclass(frozen=True)
class ScoredRows:
    standard: np.ndarray  # scores, centred and with a spread of 1
    logits: np.ndarray
    truth: np.ndarray
    authors: np.ndarray  # numbered from 0

    def matrix(self, penalty: float) -> np.ndarray:
        """The M for which `logits + standard @ M` has the least penalised log loss."""
        from scipy.optimize import minimize

        classes = self.logits.shape[1]
        is_true = np.eye(classes, dtype=bool)[self.truth]

        def loss(cells: np.ndarray) -> tuple[float, np.ndarray]:
            probabilities = softmax(self.logits + self.standard @ cells.reshape(classes, classes), axis=1)
            value = log_losses(probabilities, self.truth).sum() + penalty * cells @ cells
            return value, (self.standard.T @ (probabilities - is_true)).ravel() + 2 * penalty * cells

        return minimize(loss, np.zeros(classes**2), jac=True, method="L-BFGS-B").x.reshape(classes, classes)

    def held_out(self, matrix: np.ndarray, penalty: float) -> np.ndarray:
        """Each row's logits after one Newton step towards the matrix that its author had no part in.

        Folds would make the answer depend on the order of the rows. The curvature is taken as the product of the
        scores' and the probabilities' own, so that it is diagonal along their axes and cheap for many classes.
        """
        logits = self.logits + self.standard @ matrix
        probabilities = softmax(logits, axis=1)
        covariance = np.diag(probabilities.mean(axis=0)) - probabilities.T @ probabilities / len(logits)
        of_scores, score_axes = np.linalg.eigh(self.standard.T @ self.standard)
        of_errors, error_axes = np.linalg.eigh(covariance)
        scores = self.standard @ score_axes
        errors = (probabilities - np.eye(len(matrix))[self.truth]) @ error_axes
        by_author = summing(self.authors)
        change = np.zeros_like(logits)
        for score, curvature in zip(scores.T[:, :, None], of_scores, strict=True):
            step = by_author @ (score * errors) / (curvature * of_errors + 2 * penalty)
            change += score * step[self.authors]
        return logits + change @ error_axes.T
