"""Provides the error tally and the data generators that the simulation's worlds share."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.pairs import with_empty_pair_columns
from nli_spark.corpus.strings import Strings

TEXTS_PER_THIN_STRATUM = 3
N_THICK_STRATA = 2
# A statistic that is reported in a smaller share of the trials counts as withheld. It has too few trials to
# estimate an error rate, and it is wrong in under 5% of all trials anyway.
_MIN_REPORTED_SHARE = 0.05


@dataclass
class Tally:
    """A tally records, for each statistic, whether each trial was an error. NaN means that it was withheld."""

    world: str
    errors: dict[tuple[str, str], list[float]] = field(default_factory=lambda: defaultdict(list))

    def interval(self, name: str, low: Any, high: Any, truth: Any) -> None:
        misses = np.where(np.isnan(low), np.nan, (truth < low - 1e-12) | (high + 1e-12 < truth))
        self.errors["interval", name] += np.ravel(misses).tolist()

    def test(self, name: str, p: Any) -> None:
        self.errors["test", name] += np.ravel(np.where(np.isnan(p), np.nan, p <= 0.05)).tolist()


class World(Protocol):
    def trial(self, authors: int, random: np.random.Generator, tally: Tally) -> None: ...


def draw_text_authors(authors: int, mean_texts: float, random: np.random.Generator) -> np.ndarray:
    return np.repeat(np.arange(authors), random.geometric(1 / mean_texts, authors))


def draw_strata(propensities: np.ndarray, random: np.random.Generator) -> dict[str, np.ndarray]:
    """Assign each text to a thin and a thick stratum. Texts with a higher propensity tend to be in later strata."""
    rank = np.argsort(np.argsort(propensities + random.normal(size=len(propensities))))
    return {"thin": rank // TEXTS_PER_THIN_STRATUM, "thick": rank * N_THICK_STRATA // len(rank)}


def make_catalog(labels: np.ndarray, authors: np.ndarray, prompts: Any = 0, lengths: Any = 100) -> Catalog:
    def as_strings(numbers: Any) -> Strings:
        return Strings.from_values(np.broadcast_to(numbers, len(labels)).astype(str))

    columns = {"id": as_strings(np.arange(len(labels))), "l1": as_strings(labels), "person": as_strings(authors)}
    catalog = Catalog(columns).with_columns(
        prompt=as_strings(prompts), length=lengths, level="", fold="", duplicate_cluster=""
    )
    return with_empty_pair_columns(catalog.with_columns(digest=columns["id"]))


def worst_error_rates(tallies: list[Tally]) -> dict[tuple[str, str], tuple[float, str]]:
    """Return each statistic's highest error rate, with the world and variant in which it occurred.

    Trials in which the statistic was withheld are not counted. The part of a name after a slash names the variant.
    """
    worst_rates: dict[tuple[str, str], tuple[float, str]] = {}
    for tally in tallies:
        for (kind, name), errors in tally.errors.items():
            statistic, _, variant = name.partition("/")
            if np.isfinite(errors).mean() >= _MIN_REPORTED_SHARE:
                candidate = float(np.nanmean(errors)), f"{tally.world} {variant}"
                worst_rates[kind, statistic] = max(candidate, worst_rates.get((kind, statistic), candidate))
    return worst_rates
