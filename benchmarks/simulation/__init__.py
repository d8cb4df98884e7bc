"""How often each interval covers the truth, and each test finds what is not there, on synthetic data."""

import numpy as np
from joblib import Parallel, delayed

from benchmarks.simulation import measures, scores, usage
from benchmarks.simulation.tally import Tally, World

AUTHORS = (3, 10, 30, 300)
WORLDS: list[World] = [*scores.WORLDS, *measures.WORLDS, *usage.WORLDS]


def simulate(trials: int, sizes: tuple[int, ...] = AUTHORS, jobs: int = 1) -> dict[int, list[Tally]]:
    """By the number of authors, a tally for each world."""
    cases = [(authors, number) for authors in sizes for number in range(len(WORLDS))]
    tallies = Parallel(jobs)(delayed(tally_of)(authors, number, trials) for authors, number in cases)
    return {
        size: [tally for (authors, _), tally in zip(cases, tallies, strict=True) if authors == size] for size in sizes
    }


def tally_of(authors: int, number: int, trials: int) -> Tally:
    random = np.random.default_rng([authors, number])
    tally = Tally(repr(WORLDS[number]))
    with np.errstate(all="ignore"):  # what is withheld is NaN
        for _ in range(trials):
            WORLDS[number].trial(authors, random, tally)
    return tally
