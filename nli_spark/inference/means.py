"""Intervals for the means of measures over texts, and for the difference that an L1 makes to them.

`values` are texts × measures, with no gaps.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import stdtr, stdtrit

from nli_spark.inference.shares import TAIL

# With fewer authors who depart from the commonest value, a mean's error cannot be told.
FEWEST_VARYING = 5
_TINY = 1e-9


class Estimates(NamedTuple):
    """Each array runs over the measures. What cannot be told is NaN."""

    value: np.ndarray
    error: np.ndarray
    freedom: np.ndarray
    skew: np.ndarray  # of the estimate

    @staticmethod
    def without_error(value: np.ndarray) -> Estimates:
        return Estimates(value, value * np.nan, value * np.nan, np.zeros(len(value)))

    @property
    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """Student's. On the side of a long tail it is wider, by Cornish and Fisher's term."""
        t = stdtrit(self.freedom, 1 - TAIL)
        lean = self.skew * (2 * t**2 + 1) / 6
        return self.value - self.error * (t - lean.clip(max=0)), self.value + self.error * (t + lean.clip(min=0))

    @property
    def p(self) -> np.ndarray:
        """Two-sided, and with no allowance for skew."""
        return 2 * stdtr(self.freedom, -np.abs(self.value / self.error))

    def minus(self, other: Estimates) -> Estimates:
        """Of two that rest on different authors."""
        error = np.hypot(self.error, other.error)
        skew = (self.skew * self.error**3 - other.skew * other.error**3) / error**3
        return Estimates(self.value - other.value, error, np.minimum(self.freedom, other.freedom), skew)


def summing(numbers: np.ndarray, weights: np.ndarray | None = None) -> sparse.csr_array:
    """The matrix that adds up the rows of each number."""
    weights = np.ones(len(numbers), np.float32) if weights is None else weights
    return sparse.csr_array((weights, (numbers, np.arange(len(numbers)))))


def means_of(values: np.ndarray, authors: np.ndarray, skewness: np.ndarray) -> Estimates:
    """Each text counts once. `skewness` is that of such values in the whole corpus, which few authors hide."""
    author = np.unique(authors, return_inverse=True)[1]
    sizes, means = np.bincount(author), values.mean(axis=0)
    if len(sizes) < FEWEST_VARYING:
        return Estimates.without_error(means)
    by_author = summing(author)
    pulls = by_author @ (values - means) / (len(values) - sizes)[:, None]
    error = np.sqrt((pulls**2).sum(axis=0) * (1 - 1 / len(sizes)))
    # A value that nearly all the authors share is the median.
    is_median = values == np.quantile(values, 0.5, axis=0, method="lower")
    varying = (by_author @ ~is_median > 0).sum(axis=0) + ((by_author @ is_median > 0).sum(axis=0) == 1)
    error[(varying < FEWEST_VARYING) | (error < _TINY * np.abs(means))] = np.nan
    equal_authors = len(values) ** 2 / (sizes @ sizes)
    expected, seen = skewness / np.sqrt(equal_authors), (pulls**3).sum(axis=0) / error**3
    skew = np.where(np.abs(seen) > np.abs(expected), seen, expected)
    return Estimates(means, error, np.full(len(means), max(equal_authors - 1, 1)), skew)


def skewness_of(values: np.ndarray) -> np.ndarray:
    deviations = values - values.mean(axis=0)
    return (deviations**3).mean(axis=0) / np.maximum(deviations.std(axis=0), _TINY) ** 3


def differences(
    values: np.ndarray, is_own: np.ndarray, author: np.ndarray, stratum: np.ndarray, weights: np.ndarray
) -> Estimates:
    """Weighted least squares with a mean for each stratum. Authors and strata are numbers from 0.

    The error is the larger of two, since each is too small where the other holds. One is clustered by author, with
    Bell and McCaffrey's allowance for all that was fitted. The other takes all authors to vary alike.
    """
    in_stratum = np.bincount(stratum, weights)[stratum]
    averaging = summing(stratum, weights / in_stratum)
    contrast = is_own - (averaging @ is_own)[stratum]
    # Only authors who meet the other side in some stratum tell anything of the difference.
    tells = np.abs(contrast) > _TINY
    if not tells.any():
        return Estimates.without_error(values[0] * np.nan)
    spread = weights @ contrast**2
    effect = (weights * contrast) @ values / spread
    if min(len(np.unique(author[tells & (is_own == side)])) for side in (True, False)) < 2:
        return Estimates.without_error(effect)

    cell = np.unique(author * (stratum.max() + 1) + stratum, return_inverse=True)[1]
    part_of_stratum = np.bincount(cell, weights)[cell] / in_stratum
    part_of_effect = np.bincount(author, weights * contrast**2) / spread
    free = np.maximum(1 - part_of_stratum - tells * part_of_effect[author], _TINY)
    residuals = (values - (averaging @ values)[stratum] - np.outer(contrast, effect)) / np.sqrt(free)[:, None]
    of_cells = ((summing(cell, weights * contrast) @ residuals) ** 2).sum(axis=0)
    # What one author's cells have in common is shrunk by the means of both their strata.
    pulls = weights * contrast / np.sqrt(np.maximum(1 - part_of_stratum, _TINY))
    by_author, by_cell = (((summing(unit, pulls) @ residuals) ** 2).sum(axis=0) for unit in (author, cell))
    clustered = of_cells + np.maximum(by_author - by_cell, 0)

    shows_spread = weights * (free > _TINY)  # not an author who is alone in a stratum
    weight_of = np.bincount(author, shows_spread)
    mean_residuals = (summing(author, shows_spread) @ residuals)[weight_of > 0] / weight_of[weight_of > 0, None]
    pooled = (mean_residuals**2).mean(axis=0) * (np.bincount(author, weights * contrast) ** 2).sum()

    error = np.sqrt(np.maximum(clustered, pooled)) / spread
    error[error <= _TINY * np.abs(values).max(axis=0)] = np.nan
    unfitted = 1 - np.average(part_of_stratum, weights=weights * contrast**2)
    freedom = max(unfitted / (part_of_effect @ part_of_effect) - 1, 1)
    return Estimates(effect, error, np.full(len(effect), freedom), np.zeros(len(effect)))
