"""Hierarchical clustering of L1s by the scores that their texts receive, and the most confused pairs of L1s."""

import re
from collections import Counter

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage, optimal_leaf_ordering
from scipy.spatial.distance import pdist

from nli_spark.evaluation.results import Branch, ConfusedPair, Tree
from nli_spark.inference.means import group_sum_matrix

N_BOOTSTRAP_DRAWS = 200
_MIN_L1S = 3
_MAX_PAIRS = 10
# If an L1 has more authors than this, the bootstrap resamples them in this many groups.
_MAX_BOOTSTRAP_UNITS = 1000


def cluster_l1s(labels: list[str], truth: np.ndarray, scores: np.ndarray, authors: np.ndarray) -> Tree | None:
    """Cluster the tested L1s by average linkage, with branch support from a bootstrap over authors.

    `scores` is tested texts × labels, on an additive scale. The result is None if fewer than three L1s were tested.
    """
    tested_targets = np.unique(truth)
    if len(tested_targets) < _MIN_L1S:
        return None
    standardised = _standardise(scores, truth)
    random = np.random.RandomState(0)
    profiles_by_l1 = []
    for target in tested_targets:
        unit_ids = np.unique(authors[truth == target], return_inverse=True)[1] % _MAX_BOOTSTRAP_UNITS
        sums = group_sum_matrix(unit_ids) @ standardised[truth == target]
        bootstrap_weights = random.multinomial(len(sums), np.full(len(sums), 1 / len(sums)), N_BOOTSTRAP_DRAWS)
        profiles_by_l1.append(np.vstack([np.ones(len(sums)), bootstrap_weights]) @ sums)
    observed, *resampled = map(_cosine_distances, np.stack(profiles_by_l1, axis=1))
    merges = optimal_leaf_ordering(linkage(observed, "average"), observed)
    cluster_counts = Counter(group for distances in resampled for group in _leaf_sets(linkage(distances, "average")))
    names = [labels[target] for target in tested_targets]
    order = leaves_list(merges).tolist()
    branches = [
        Branch(
            labels=[names[leaf] for leaf in order if leaf in group],
            height=height,
            support=cluster_counts[group] / N_BOOTSTRAP_DRAWS,
        )
        for group, height in zip(_leaf_sets(merges), merges[:, 2], strict=True)
    ]
    return Tree(order=[names[leaf] for leaf in order], branches=branches, newick=_newick(names, merges, branches))


def confused_pairs(labels: list[str], confusion: np.ndarray) -> list[ConfusedPair]:
    """Return the most confused pairs of L1s, ranked by the share of their texts that are mistaken for the other."""
    counts, sizes = confusion[:, : len(labels)], confusion.sum(axis=1)
    pairs = [
        ConfusedPair(
            first=labels[first],
            second=labels[second],
            first_as_second=counts[first, second],
            second_as_first=counts[second, first],
            share=(counts[first, second] + counts[second, first]) / (sizes[first] + sizes[second]),
        )
        for first, second in zip(*np.nonzero(np.triu(counts + counts.T, 1)), strict=True)
    ]
    return sorted(pairs, key=lambda pair: -pair.share)[:_MAX_PAIRS]


def _standardise(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Standardize the scores so that every label's column, and every L1's set of texts, has equal weight.

    A score that a split could not produce is treated as the mean.
    """
    masked_scores = np.ma.masked_invalid(scores)
    masked_scores = masked_scores - masked_scores.mean(axis=1, keepdims=True)
    weights = 1 / np.bincount(truth)[truth]
    masked_scores = masked_scores - np.ma.average(masked_scores, axis=0, weights=weights)
    return (masked_scores / np.sqrt(np.ma.average(masked_scores**2, axis=0, weights=weights))).filled(0)


def _cosine_distances(profiles: np.ndarray) -> np.ndarray:
    return np.nan_to_num(pdist(profiles, "cosine"), nan=1).clip(0)


def _leaf_sets(merges: np.ndarray) -> list[frozenset[int]]:
    """Return the set of leaves under each merge."""
    n_leaves = len(merges) + 1
    groups = [frozenset([leaf]) for leaf in range(n_leaves)]
    for first, second in merges[:, :2].astype(int).tolist():
        groups.append(groups[first] | groups[second])
    return groups[n_leaves:]


def _newick(names: list[str], merges: np.ndarray, branches: list[Branch]) -> str:
    """Format the tree as Newick. Each branch except the root is labelled with its support in percent."""
    nodes = [
        name if re.fullmatch(r"[A-Za-z0-9.-]+", name) else "'{}'".format(name.replace("'", "''")) for name in names
    ]
    heights = [0.0] * len(names)
    for children, branch in zip(merges[:, :2].astype(int).tolist(), branches, strict=True):
        inside = ",".join(f"{nodes[child]}:{branch.height - heights[child]:.4f}" for child in children)
        nodes.append(f"({inside})" if branch is branches[-1] else f"({inside}){100 * branch.support:.0f}")
        heights.append(branch.height)
    return f"{nodes[-1]};"
