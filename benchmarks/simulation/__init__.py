"""Simulates the coverage of each confidence interval and the false-positive rate of each test, on synthetic data."""

import numpy as np
from joblib import Parallel, delayed

from benchmarks.simulation import measures, scores, usage
from benchmarks.simulation.tally import Tally, World

AUTHORS = (3, 10, 30, 300)
WORLDS: list[World] = [*scores.WORLDS, *measures.WORLDS, *usage.WORLDS]


def simulate(trials: int, sizes: tuple[int, ...] = AUTHORS, jobs: int = 1) -> dict[int, list[Tally]]:
    """Return a tally for each world, keyed by the number of authors."""
    cases = [(authors, world_index) for authors in sizes for world_index in range(len(WORLDS))]
    tallies = Parallel(jobs)(delayed(tally_of)(authors, world_index, trials) for authors, world_index in cases)
    return {
        size: [tally for (authors, _), tally in zip(cases, tallies, strict=True) if authors == size] for size in sizes
    }


def tally_of(authors: int, world_index: int, trials: int) -> Tally:
    random = np.random.default_rng([authors, world_index])
    tally = Tally(repr(WORLDS[world_index]))
    with np.errstate(all="ignore"):  # A withheld statistic is NaN.
        for _ in range(trials):
            WORLDS[world_index].trial(authors, random, tally)
    return tally
