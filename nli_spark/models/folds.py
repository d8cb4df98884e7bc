"""Cross-validation inside the training rows."""

from collections.abc import Sequence

import numpy as np


def stratified_group_folds(targets: np.ndarray, groups: np.ndarray, count: int, seed: int) -> list[np.ndarray]:
    """Split the rows into at most `count` stratified group folds, and return the row indices of each.

    Groups are assigned, largest first, to the fold that has the fewest rows of their class.
    """
    _, first, group, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    shuffled = np.random.RandomState(seed).permutation(len(sizes))
    fold_counts = np.zeros((targets.max() + 1, count))  # classes × folds
    fold_of = np.zeros(len(sizes), int)
    for current in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
        target = targets[first[current]]
        fold_of[current] = np.argmin(fold_counts[target] + fold_counts.sum(axis=0) / (1 + len(targets)))
        fold_counts[target, fold_of[current]] += sizes[current]
    folds = [np.flatnonzero(fold_of[group] == number) for number in np.unique(fold_of)]
    # If one author wrote everything, only individual texts can be held out.
    return folds if len(folds) > 1 else stratified_group_folds(targets, np.arange(len(targets)), count, seed)


def gather(folds: Sequence[np.ndarray], scored: Sequence[tuple[np.ndarray, np.ndarray]], width: int) -> np.ndarray:
    """Combine each fold's (classes, scores) into one array of out-of-fold scores.

    A class that was missing from a fold's training rows gets the lowest score found in any fold.
    """
    held_out = np.full((sum(map(len, folds)), width), min(scores.min() for _, scores in scored))
    for rows, (classes, scores) in zip(folds, scored, strict=True):
        held_out[np.ix_(rows, classes)] = scores
    return held_out
