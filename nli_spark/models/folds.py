"""Cross-validation inside the training rows."""

from collections.abc import Sequence

import numpy as np


def stratified_group_folds(targets: np.ndarray, groups: np.ndarray, count: int, seed: int) -> list[np.ndarray]:
    """The rows of each fold. Groups go, largest first, to the fold that has least of their class."""
    _, first, group, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    shuffled = np.random.RandomState(seed).permutation(len(sizes))
    held = np.zeros((targets.max() + 1, count))  # classes × folds
    fold_of = np.zeros(len(sizes), int)
    for dealt in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
        target = targets[first[dealt]]
        fold_of[dealt] = np.argmin(held[target] + held.sum(axis=0) / (1 + len(targets)))
        held[target, fold_of[dealt]] += sizes[dealt]
    folds = [np.flatnonzero(fold_of[group] == number) for number in np.unique(fold_of)]
    # Where one author wrote everything, single texts are the only thing to hold out.
    return folds if len(folds) > 1 else stratified_group_folds(targets, np.arange(len(targets)), count, seed)


def gather(folds: Sequence[np.ndarray], scored: Sequence[tuple[np.ndarray, np.ndarray]], width: int) -> np.ndarray:
    """Each fold's (classes, scores) in one array. A class that a fit never saw gets the lowest score there is."""
    held_out = np.full((sum(map(len, folds)), width), min(scores.min() for _, scores in scored))
    for rows, (classes, scores) in zip(folds, scored, strict=True):
        held_out[np.ix_(rows, classes)] = scores
    return held_out
