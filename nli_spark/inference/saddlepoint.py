"""Saddlepoint tail probabilities for a sum over one L1's authors.

The normal approximation gives p-values that are too small for rare items.
"""

import numpy as np
from scipy.special import expit, logit, ndtr

# The normal approximation is good enough within this many standard deviations of the mean.
_SADDLEPOINT_MIN_Z = 1.8
_NEWTON_STEPS = 12
_MAX_TILT = 60
_TOLERANCE = 1e-7


def two_sided_p(z: np.ndarray, terms: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Return p-values for sums that are `z` standard deviations from their means.

    The tails use Barndorff-Nielsen's saddlepoint approximation. `terms` is authors × sums, and `probabilities` gives
    the chance that each author's term is included in the sum.
    """
    p = 2 * ndtr(-np.abs(z))
    in_tail = np.flatnonzero(np.abs(z) > _SADDLEPOINT_MIN_Z)
    can_vary = (probabilities > 0) & (probabilities < 1)
    terms, probabilities = terms[can_vary][:, in_tail] * np.sign(z[in_tail]), probabilities[can_vary]
    terms /= np.maximum(np.sqrt(probabilities * (1 - probabilities) @ terms**2), 1e-300)
    p[in_tail] = np.minimum(2 * _upper_tail(np.abs(z[in_tail]), terms, probabilities), 1)
    return p


def _upper_tail(z: np.ndarray, terms: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Return the saddlepoint upper tail probabilities of sums that have been scaled to a variance of 1."""
    log_odds, means = logit(probabilities)[:, None], probabilities @ terms
    # There is no saddlepoint at the sum's maximum, so stay just below it.
    z = np.minimum(z, 0.98 * (terms.clip(min=0).sum(axis=0) - means))
    low, high, tilt = np.zeros(len(z)), np.full(len(z), float(_MAX_TILT)), z.clip(max=3)
    gap, variance = np.full(len(z), np.inf), np.ones(len(z))
    for _ in range(_NEWTON_STEPS):  # Newton's method, with bisection where a step would leave the bracket
        unconverged = np.abs(gap) > _TOLERANCE
        active = terms[:, unconverged]
        tilted = expit(log_odds + tilt[unconverged] * active)
        expected_terms = tilted * active
        gap[unconverged] = expected_terms.sum(axis=0) - (means + z)[unconverged]
        variance[unconverged] = np.maximum(np.einsum("ij,ij->j", expected_terms, active - expected_terms), 1e-12)
        low, high = np.where(gap < 0, tilt, low), np.where(gap < 0, high, tilt)
        step = tilt - gap / variance
        tilt = np.where(unconverged, np.where((low <= step) & (step <= high), step, (low + high) / 2), tilt)
    cumulant = (np.logaddexp(0, log_odds + tilt * terms) - np.logaddexp(0, log_odds)).sum(axis=0) - tilt * means
    root = np.sqrt(np.maximum(2 * (tilt * z - cumulant), 1e-12))
    return ndtr(-(root + np.log(np.maximum(tilt * np.sqrt(variance), 1e-12) / root) / root))
