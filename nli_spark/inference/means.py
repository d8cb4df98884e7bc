"""Confidence intervals for the means of per-text measures, and for differences between an L1 and the rest.

`values` is always a texts × measures array with no missing values.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import stdtr, stdtrit

from nli_spark.inference.shares import TAIL_PROBABILITY

# A mean's standard error is estimated only if this many authors differ from the most common value.
MIN_VARYING_AUTHORS = 5
_TINY = 1e-9


class Estimates(NamedTuple):
    """Estimates with their standard errors and degrees of freedom.

    Each array has one entry per measure, which is NaN where it cannot be estimated.
    """

    value: np.ndarray
    standard_error: np.ndarray
    degrees_of_freedom: np.ndarray
    skew: np.ndarray  # the skewness of the estimate's sampling distribution

    @staticmethod
    def without_error(value: np.ndarray) -> Estimates:
        return Estimates(value, value * np.nan, value * np.nan, np.zeros(len(value)))

    @property
    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the 95% Student's t interval, widened on the side of the long tail by a Cornish–Fisher term."""
        t = stdtrit(self.degrees_of_freedom, 1 - TAIL_PROBABILITY)
        shift = self.skew * (2 * t**2 + 1) / 6
        return self.value - self.standard_error * (t - shift.clip(max=0)), self.value + self.standard_error * (
            t + shift.clip(min=0)
        )

    @property
    def p(self) -> np.ndarray:
        """Return the two-sided p-value of a t-test, with no adjustment for skew."""
        return 2 * stdtr(self.degrees_of_freedom, -np.abs(self.value / self.standard_error))

    def minus(self, other: Estimates) -> Estimates:
        """Return the difference of two independent estimates, which must come from different authors."""
        error = np.hypot(self.standard_error, other.standard_error)
        skew = (self.skew * self.standard_error**3 - other.skew * other.standard_error**3) / error**3
        return Estimates(
            self.value - other.value, error, np.minimum(self.degrees_of_freedom, other.degrees_of_freedom), skew
        )


def group_sum_matrix(group_ids: np.ndarray, weights: np.ndarray | None = None) -> sparse.csr_array:
    """Return a sparse matrix that sums rows by group, where `group_ids` gives each row's group."""
    weights = np.ones(len(group_ids), np.float32) if weights is None else weights
    return sparse.csr_array((weights, (group_ids, np.arange(len(group_ids)))))


def estimate_means(values: np.ndarray, authors: np.ndarray, skewness: np.ndarray) -> Estimates:
    """Estimate the means over texts, with standard errors from a leave-one-author-out jackknife.

    `skewness` is each measure's skewness in the whole corpus, since a sample of few authors can hide it.
    """
    author = np.unique(authors, return_inverse=True)[1]
    texts_per_author, means = np.bincount(author), values.mean(axis=0)
    if len(texts_per_author) < MIN_VARYING_AUTHORS:
        return Estimates.without_error(means)
    by_author = group_sum_matrix(author)
    influence = by_author @ (values - means) / (len(values) - texts_per_author)[:, None]
    error = np.sqrt((influence**2).sum(axis=0) * (1 - 1 / len(texts_per_author)))
    # If nearly all the authors share one value, that value is the median.
    is_median = values == np.quantile(values, 0.5, axis=0, method="lower")
    n_varying = (by_author @ ~is_median > 0).sum(axis=0) + ((by_author @ is_median > 0).sum(axis=0) == 1)
    error[(n_varying < MIN_VARYING_AUTHORS) | (error < _TINY * np.abs(means))] = np.nan
    effective_authors = len(values) ** 2 / (texts_per_author @ texts_per_author)
    expected, observed = skewness / np.sqrt(effective_authors), (influence**3).sum(axis=0) / error**3
    skew = np.where(np.abs(observed) > np.abs(expected), observed, expected)
    return Estimates(means, error, np.full(len(means), max(effective_authors - 1, 1)), skew)


def column_skewness(values: np.ndarray) -> np.ndarray:
    deviations = values - values.mean(axis=0)
    return (deviations**3).mean(axis=0) / np.maximum(deviations.std(axis=0), _TINY) ** 3


def estimate_differences(
    values: np.ndarray, in_l1: np.ndarray, author: np.ndarray, stratum: np.ndarray, weights: np.ndarray
) -> Estimates:
    """Estimate how the `in_l1` texts differ from the rest, by weighted least squares with stratum fixed effects.

    Authors and strata are integers from 0. The standard error is the larger of two, since each is too small where the
    other is valid. One is clustered by author, with Bell and McCaffrey's correction for all the fitted parameters. The
    other assumes that all authors have the same variance.
    """
    stratum_weight = np.bincount(stratum, weights)[stratum]
    averaging = group_sum_matrix(stratum, weights / stratum_weight)
    contrast = in_l1 - (averaging @ in_l1)[stratum]
    # Only strata that contain both groups carry information about the difference.
    is_informative = np.abs(contrast) > _TINY
    if not is_informative.any():
        return Estimates.without_error(values[0] * np.nan)
    contrast_ss = weights @ contrast**2
    effect = (weights * contrast) @ values / contrast_ss
    if min(len(np.unique(author[is_informative & (in_l1 == side)])) for side in (True, False)) < 2:
        return Estimates.without_error(effect)

    cell = np.unique(author * (stratum.max() + 1) + stratum, return_inverse=True)[1]
    stratum_leverage = np.bincount(cell, weights)[cell] / stratum_weight
    effect_leverage = np.bincount(author, weights * contrast**2) / contrast_ss
    residual_share = np.maximum(1 - stratum_leverage - is_informative * effect_leverage[author], _TINY)
    residuals = (values - (averaging @ values)[stratum] - np.outer(contrast, effect)) / np.sqrt(residual_share)[:, None]
    cell_variance = ((group_sum_matrix(cell, weights * contrast) @ residuals) ** 2).sum(axis=0)
    # The covariance between two cells of one author is shrunk by the fitted means of both strata.
    coefficients = weights * contrast / np.sqrt(np.maximum(1 - stratum_leverage, _TINY))
    by_author, by_cell = (
        ((group_sum_matrix(unit, coefficients) @ residuals) ** 2).sum(axis=0) for unit in (author, cell)
    )
    clustered_variance = cell_variance + np.maximum(by_author - by_cell, 0)

    residual_weights = weights * (residual_share > _TINY)  # excludes an author who is alone in a stratum
    author_weights = np.bincount(author, residual_weights)
    mean_residuals = (group_sum_matrix(author, residual_weights) @ residuals)[author_weights > 0] / author_weights[
        author_weights > 0, None
    ]
    pooled_variance = (mean_residuals**2).mean(axis=0) * (np.bincount(author, weights * contrast) ** 2).sum()

    error = np.sqrt(np.maximum(clustered_variance, pooled_variance)) / contrast_ss
    error[error <= _TINY * np.abs(values).max(axis=0)] = np.nan
    mean_residual_share = 1 - np.average(stratum_leverage, weights=weights * contrast**2)
    degrees_of_freedom = max(mean_residual_share / (effect_leverage @ effect_leverage) - 1, 1)
    return Estimates(effect, error, np.full(len(effect), degrees_of_freedom), np.zeros(len(effect)))
