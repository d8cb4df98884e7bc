"""Probability calibration, class priors and the confidence discount for short texts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from nli_spark.errors import InputError, quote_list
from nli_spark.settings.study import Prior

_PRIOR_EXPONENTS = {"training": 1.0, "halfway": 0.5, "equal": 0.0}


@dataclass(frozen=True)
class Calibration:
    """The softmax of `scale * scores + offsets` is the probability of each class, given the training shares."""

    scale: float
    offsets: np.ndarray

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return self.scale * scores + self.offsets


@dataclass(frozen=True)
class LengthDiscount:
    """Weakens the evidence of a text that is much shorter than the training texts. docs/confidence.md has the reason.

    A text of n words keeps sqrt(n / full_length) of its evidence, which is its logits less the log training shares.
    """

    full_length: float  # a text of at least so many words keeps all its evidence
    prior: Prior
    shares: np.ndarray
    labels: Sequence[str]

    def evidence_shares(self, lengths: np.ndarray) -> np.ndarray:
        """Return a column with the share of its evidence that each text keeps."""
        retained = np.sqrt(np.minimum(lengths / self.full_length, 1)) if self.full_length else np.ones(len(lengths))
        return retained[:, None]

    def evidence(self, logits: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        return self.evidence_shares(lengths) * (logits - np.log(self.shares))

    def log_prior(self, lengths: np.ndarray) -> np.ndarray:
        """Return the log prior for each text.

        The prior `halfway` only weights up rare L1s and expresses no real belief, so for short texts it shrinks towards
        the training shares by the same factor as the evidence.
        """
        log_prior = np.log(prior_shares(self.prior, self.shares, self.labels))
        without_evidence = np.log(self.shares) if self.prior == "halfway" else log_prior
        return log_prior + (1 - self.evidence_shares(lengths)) * (without_evidence - log_prior)

    def logits(self, logits: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Adjust logits that assume full-length texts and the training shares to these lengths and this prior."""
        return self.evidence(logits, lengths) + self.log_prior(lengths)


def undiscounted_length(training_lengths: np.ndarray) -> float:
    """Return the length, in words, from which no discount applies: two thirds of the median training length.

    Held-out texts of such lengths are common, so the calibration is valid for them as it is.
    """
    return 2 / 3 * float(np.median(training_lengths))


def log_losses(probabilities: np.ndarray, truth: np.ndarray, min_probability: float = 1e-300) -> np.ndarray:
    """Return the log loss of each row, in nats. Probabilities below `least` are clipped to it."""
    return -np.log(probabilities[np.arange(len(truth)), truth].clip(min_probability))


def calibrated_log_loss(held_out_scores: np.ndarray, targets: np.ndarray, rows: np.ndarray | None = None) -> float:
    """Calibrate the held-out scores and return their mean log loss."""
    probabilities = softmax(fit_calibration(held_out_scores, targets, rows).logits(held_out_scores), axis=1)
    truth = targets if rows is None else targets[rows]
    return float(log_losses(probabilities, truth).mean())


def fit_calibration(held_out_scores: np.ndarray, targets: np.ndarray, rows: np.ndarray | None = None) -> Calibration:
    """Fit multiclass Platt scaling to the held-out scores of the training rows in `rows` (by default, all).

    A standard normal prior on the offsets and on the logarithm of the scale prevents overconfidence when there are few
    rows.
    """
    from scipy.optimize import minimize

    class_sizes = np.bincount(targets)
    log_shares = np.log(class_sizes / len(targets))
    targets = targets if rows is None else targets[rows]
    # Weight each class by its share of all training rows, however many of its rows were held out.
    weights = class_sizes[targets] / np.bincount(targets)[targets] * (len(targets) / class_sizes.sum())
    spread = float((held_out_scores - held_out_scores.mean(axis=0)).std()) or 1.0
    scores = (held_out_scores - held_out_scores.mean(axis=0)) / spread
    one_hot = np.eye(held_out_scores.shape[1])[targets]

    def loss_and_gradient(params: np.ndarray) -> tuple[float, np.ndarray]:
        scale = np.exp(params[0])
        probabilities = softmax(scale * scores + log_shares + params[1:], axis=1)
        errors = (probabilities - one_hot) * weights[:, None]
        penalised_loss = weights @ log_losses(probabilities, targets) + params @ params / 2
        return penalised_loss, np.append(scale * (errors * scores).sum(), errors.sum(axis=0)) + params

    best_params = minimize(loss_and_gradient, np.zeros(1 + len(class_sizes)), jac=True, method="L-BFGS-B").x
    scale = float(np.exp(best_params[0])) / spread
    return Calibration(scale, log_shares + best_params[1:] - scale * held_out_scores.mean(axis=0))


def prior_shift(prior: Prior, shares: np.ndarray, labels: Sequence[str]) -> np.ndarray:
    """Return the offsets that convert logits under the training shares to logits under this prior."""
    return np.log(prior_shares(prior, shares, labels) / shares)


def describe_prior(prior: Prior) -> str:
    return prior if isinstance(prior, str) else ",".join(f"{label}={weight:g}" for label, weight in prior.items())


def prior_shares(prior: Prior, shares: np.ndarray, labels: Sequence[str]) -> np.ndarray:
    """Return each label's probability under the prior. Raise an InputError if explicit weights omit a label."""
    if isinstance(prior, str):
        weights = shares ** _PRIOR_EXPONENTS[prior]
    else:
        weight_by_label = {label.casefold(): weight for label, weight in prior.items()}
        if missing := [label for label in labels if label.casefold() not in weight_by_label]:
            raise InputError(f"The prior gives no weight to {quote_list(missing, 20)}. Give one to every L1.")
        weights = np.array([weight_by_label[label.casefold()] for label in labels])
    return weights / weights.sum()
