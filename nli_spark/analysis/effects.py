"""Each L1's means of the profile measures, and its effect sizes against the other L1s, raw and within strata."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nli_spark.analysis.controls import Strata, q_values
from nli_spark.inference.means import Estimates, differences, means_of, skewness_of


@dataclass(frozen=True)
class Measured:
    """The measures, L1 and author of each text. Each array has one row per text."""

    values: np.ndarray  # texts × measures, with NaN where a measure is undefined
    labels: np.ndarray
    authors: np.ndarray

    def take(self, rows: np.ndarray) -> Measured:
        return Measured(self.values[rows], self.labels[rows], self.authors[rows])

    def means(self, label: str) -> Estimates:
        def estimate(values: np.ndarray, is_own: np.ndarray, rows: np.ndarray) -> Estimates:
            return means_of(values[is_own], self.authors[rows][is_own], skewness_of(values))

        return self._where_defined(label, estimate)

    def effects(self, label: str) -> Estimates:
        """Estimate Cohen's d for this L1 against the texts of all other L1s."""

        def estimate(values: np.ndarray, is_own: np.ndarray, rows: np.ndarray) -> Estimates:
            author = self.authors[rows]
            found = differences(values, is_own, author, np.zeros(len(author), int), np.ones(len(author)))
            squares = (
                values - np.where(is_own[:, None], values[is_own].mean(axis=0), values[~is_own].mean(axis=0))
            ) ** 2
            variance = squares.sum(axis=0) / (len(values) - 2)
            effect = found.value / np.sqrt(variance)
            # The standard deviation is also an estimate, which adds to the variance of d.
            variance_from_sd = (effect / 2) ** 2 * squares.var(axis=0) / variance**2 / len(set(author))
            return found._replace(value=effect, error=np.sqrt(found.error**2 / variance + variance_from_sd))

        return self._where_defined(label, estimate)

    def controlled_effects(self, strata: Strata) -> dict[str, np.ndarray]:
        """Estimate each L1's effects within strata, in standard deviations of the corpus.

        Every author has the same total weight. Each returned array is L1s × measures.
        """

        def estimate(values: np.ndarray, is_own: np.ndarray, rows: np.ndarray) -> Estimates:
            author = strata.author[rows]
            scaled = values / np.where(values.std(axis=0) > 1e-12, values.std(axis=0), np.nan)
            return differences(scaled, is_own, author, strata.stratum[rows], 1 / np.bincount(author)[author])

        by_label = [self._where_defined(label, estimate) for label in sorted(set(self.labels))]
        found = Estimates(*np.stack(by_label, axis=1))
        low, high = found.interval
        p = found.p
        q = p.copy()
        q[~np.isnan(p)] = q_values(p[~np.isnan(p)])
        return {"controlled_effect": found.value, "controlled_low": low, "controlled_high": high, "p": p, "q": q}

    def _where_defined(
        self, label: str, estimate: Callable[[np.ndarray, np.ndarray, np.ndarray], Estimates]
    ) -> Estimates:
        """Apply `estimate` to each group of measures that are defined for the same texts, using only those texts."""
        is_own, is_defined = self.labels == label, ~np.isnan(self.values)
        measures_by_mask: dict[bytes, list[int]] = {}
        for measure, rows in enumerate(is_defined.T):
            measures_by_mask.setdefault(rows.tobytes(), []).append(measure)
        found = np.full((len(Estimates._fields), self.values.shape[1]), np.nan)
        for measures in measures_by_mask.values():
            rows = is_defined[:, measures[0]]
            if is_own[rows].any():
                found[:, measures] = estimate(self.values[rows][:, measures], is_own[rows], rows)
        return Estimates(*found)
