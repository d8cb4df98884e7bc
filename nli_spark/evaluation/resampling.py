"""The bootstrap over authors. One author's essays are alike, so they are drawn, or left out, together."""

from collections.abc import Iterator

import numpy as np

DRAWS = 2000


def resampled_weights(groups: np.ndarray, seed: int | list[int]) -> Iterator[np.ndarray]:
    """For each draw of as many groups as there are, how many times each row is in it."""
    names, group = np.unique(groups, return_inverse=True)
    random = np.random.RandomState(seed)
    for _ in range(DRAWS):
        yield np.bincount(random.randint(len(names), size=len(names)), minlength=len(names))[group].astype(float)


def interval(draws: np.ndarray) -> np.ndarray:
    """The central 95% along the first axis."""
    return np.nanquantile(draws, [0.025, 0.975], axis=0)
