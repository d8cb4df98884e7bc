"""How each L1 differs from the rest in each measure, within strata and with each author counting once."""

import numpy as np
from scipy.special import stdtr, stdtrit

from nli_spark.analysis.controls import Strata, q_values


def controlled_effects(values: np.ndarray, labels: np.ndarray, strata: Strata) -> dict[str, np.ndarray]:
    """Each runs over the L1s in order, and within them over the measures. What cannot be estimated is NaN."""
    found = [_effect(measure, labels == label, strata) for label in sorted(set(labels)) for measure in values.T]
    effect, error, freedom = np.array(found).T
    reach = stdtrit(freedom, 0.975) * error
    p = 2 * stdtr(freedom, -np.abs(effect / error))
    q = p.copy()
    q[~np.isnan(p)] = q_values(p[~np.isnan(p)])
    return {
        "controlled_effect": effect,
        "controlled_low": effect - reach,
        "controlled_high": effect + reach,
        "p": p,
        "q": q,
    }


def _effect(values: np.ndarray, is_own: np.ndarray, strata: Strata) -> tuple[float, float, float]:
    """Weighted least squares with a mean for each stratum, in standard deviations. Its error is clustered by author."""
    known = ~np.isnan(values)
    values, is_own = values[known], is_own[known]
    author, stratum = strata.author[known], strata.stratum[known]
    weights = 1 / np.bincount(author)[author]

    def within(column: np.ndarray) -> np.ndarray:
        return column - np.bincount(stratum, weights * column)[stratum] / np.bincount(stratum, weights)[stratum]

    contrast = within(is_own)
    # Only authors who meet the other side in some stratum tell anything, and the smaller side limits what they tell.
    fewest = min(len(set(author[(np.abs(contrast) > 1e-9) & (is_own == side)])) for side in (True, False))
    if fewest < 2 or values.std() < 1e-12:
        return np.nan, np.nan, np.nan
    scores = within(values) / values.std()
    spread = weights @ contrast**2
    effect = weights @ (contrast * scores) / spread
    by_author = np.bincount(author, weights * contrast * (scores - effect * contrast))
    return effect, np.sqrt(fewest / (fewest - 1) * by_author @ by_author) / spread, fewest - 1
