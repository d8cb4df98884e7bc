"""What the worlds of the simulation share."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.pairs import with_empty_pair_columns
from nli_spark.corpus.strings import Strings

TEXTS_IN_A_THIN_STRATUM = 3
THICK_STRATA = 2
# A figure that is given less often than this counts as withheld: it has too few trials, and errs in under 5% of all.
_SELDOM = 0.05


@dataclass
class Tally:
    """By figure, whether it erred each time. It is NaN where the figure was withheld."""

    world: str
    errors: dict[tuple[str, str], list[float]] = field(default_factory=lambda: defaultdict(list))

    def interval(self, name: str, low: Any, high: Any, truth: Any) -> None:
        misses = np.where(np.isnan(low), np.nan, (truth < low - 1e-12) | (high + 1e-12 < truth))
        self.errors["interval", name] += np.ravel(misses).tolist()

    def test(self, name: str, p: Any) -> None:
        self.errors["test", name] += np.ravel(np.where(np.isnan(p), np.nan, p <= 0.05)).tolist()


class World(Protocol):
    def trial(self, authors: int, random: np.random.Generator, tally: Tally) -> None: ...


def authors_of_texts(authors: int, mean_texts: float, random: np.random.Generator) -> np.ndarray:
    return np.repeat(np.arange(authors), random.geometric(1 / mean_texts, authors))


def strata_of(leanings: np.ndarray, random: np.random.Generator) -> dict[str, np.ndarray]:
    """Each text's stratum. Texts of a higher leaning are more often in the later ones."""
    place = np.argsort(np.argsort(leanings + random.normal(size=len(leanings))))
    return {"thin": place // TEXTS_IN_A_THIN_STRATUM, "thick": place * THICK_STRATA // len(place)}


def catalog_of(labels: np.ndarray, authors: np.ndarray, prompts: Any = 0, lengths: Any = 100) -> Catalog:
    def named(numbers: Any) -> Strings:
        return Strings.from_values(np.broadcast_to(numbers, len(labels)).astype(str))

    columns = {"id": named(np.arange(len(labels))), "l1": named(labels), "person": named(authors)}
    catalog = Catalog(columns).with_columns(
        prompt=named(prompts), length=lengths, level="", fold="", duplicate_cluster=""
    )
    return with_empty_pair_columns(catalog.with_columns(digest=columns["id"]))


def worst(tallies: list[Tally]) -> dict[tuple[str, str], tuple[float, str]]:
    """By figure, its highest rate of error among the times that it was given, and where that was.

    A name's part after a slash tells the variants of one figure apart.
    """
    found: dict[tuple[str, str], tuple[float, str]] = {}
    for tally in tallies:
        for (kind, name), errors in tally.errors.items():
            figure, _, variant = name.partition("/")
            if np.isfinite(errors).mean() >= _SELDOM:
                here = float(np.nanmean(errors)), f"{tally.world} {variant}"
                found[kind, figure] = max(here, found.get((kind, figure), here))
    return found
