"""Cross-validation inside the training rows."""

from collections.abc import Sequence

import numpy as np


def stratified_group_folds(targets: np.ndarray, groups: np.ndarray, n_folds: int, seed: int) -> list[np.ndarray]:
    """Split the rows into at most `n_folds` stratified group folds, and return the row indices of each.

    Groups are assigned, largest first, to the fold that has the fewest rows of their class.
    """
    _, first_rows, group_codes, group_sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    shuffled = np.random.RandomState(seed).permutation(len(group_sizes))
    fold_counts = np.zeros((targets.max() + 1, n_folds))  # classes × folds
    fold_by_group = np.zeros(len(group_sizes), int)
    for group in shuffled[np.argsort(-group_sizes[shuffled], kind="stable")]:
        target = targets[first_rows[group]]
        fold_by_group[group] = np.argmin(fold_counts[target] + fold_counts.sum(axis=0) / (1 + len(targets)))
        fold_counts[target, fold_by_group[group]] += group_sizes[group]
    folds = [np.flatnonzero(fold_by_group[group_codes] == fold) for fold in np.unique(fold_by_group)]
    # If one author wrote everything, only individual texts can be held out.
    return folds if len(folds) > 1 else stratified_group_folds(targets, np.arange(len(targets)), n_folds, seed)


def combine_fold_scores(
    folds: Sequence[np.ndarray], fold_scores: Sequence[tuple[np.ndarray, np.ndarray]], n_classes: int
) -> np.ndarray:
    """Combine each fold's (classes, scores) into one array of out-of-fold scores.

    A class that was missing from a fold's training rows gets the lowest score found in any fold.
    """
    out_of_fold = np.full((sum(map(len, folds)), n_classes), min(scores.min() for _, scores in fold_scores))
    for rows, (classes, scores) in zip(folds, fold_scores, strict=True):
        out_of_fold[np.ix_(rows, classes)] = scores
    return out_of_fold
