"""Which L1s are alike, to judge by the scores that their texts get."""

import re
from collections import Counter

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage, optimal_leaf_ordering
from scipy.spatial.distance import pdist

from nli_spark.evaluation.results import Branch, ConfusedPair, Tree
from nli_spark.inference.means import summing

DRAWS = 200
_FEWEST_L1S = 3
_MOST_PAIRS = 10
# Beyond this many, an L1's authors are drawn in bundles.
_MOST_DRAWN = 1000


def family_tree(labels: list[str], truth: np.ndarray, scores: np.ndarray, authors: np.ndarray) -> Tree | None:
    """`scores` are the tested texts × labels, on an additive scale. The tree is of the L1s that were tested."""
    tested = np.unique(truth)
    if len(tested) < _FEWEST_L1S:
        return None
    standard = _standardised(scores, truth)
    random = np.random.RandomState(0)
    by_l1 = []
    for number in tested:
        author = np.unique(authors[truth == number], return_inverse=True)[1] % _MOST_DRAWN
        sums = summing(author) @ standard[truth == number]
        drawn = random.multinomial(len(sums), np.full(len(sums), 1 / len(sums)), DRAWS)
        by_l1.append(np.vstack([np.ones(len(sums)), drawn]) @ sums)
    observed, *resampled = map(_distances, np.stack(by_l1, axis=1))
    merges = optimal_leaf_ordering(linkage(observed, "average"), observed)
    found = Counter(group for distances in resampled for group in _groups(linkage(distances, "average")))
    names = [labels[number] for number in tested]
    order = leaves_list(merges).tolist()
    branches = [
        Branch(labels=[names[leaf] for leaf in order if leaf in group], height=height, support=found[group] / DRAWS)
        for group, height in zip(_groups(merges), merges[:, 2], strict=True)
    ]
    return Tree(order=[names[leaf] for leaf in order], branches=branches, newick=_newick(names, merges, branches))


def confused_pairs(labels: list[str], confusion: np.ndarray) -> list[ConfusedPair]:
    """By the share of both L1s' texts that are taken for the other."""
    taken, sizes = confusion[:, : len(labels)], confusion.sum(axis=1)
    pairs = [
        ConfusedPair(
            first=labels[first],
            second=labels[second],
            first_as_second=taken[first, second],
            second_as_first=taken[second, first],
            share=(taken[first, second] + taken[second, first]) / (sizes[first] + sizes[second]),
        )
        for first, second in zip(*np.nonzero(np.triu(taken + taken.T, 1)), strict=True)
    ]
    return sorted(pairs, key=lambda pair: -pair.share)[:_MOST_PAIRS]


def _standardised(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each L1's score counts alike, and so do each L1's texts. A score that a split could not give is average."""
    known = np.ma.masked_invalid(scores)
    known = known - known.mean(axis=1, keepdims=True)
    weights = 1 / np.bincount(truth)[truth]
    known = known - np.ma.average(known, axis=0, weights=weights)
    return (known / np.sqrt(np.ma.average(known**2, axis=0, weights=weights))).filled(0)


def _distances(profiles: np.ndarray) -> np.ndarray:
    return np.nan_to_num(pdist(profiles, "cosine"), nan=1).clip(0)


def _groups(merges: np.ndarray) -> list[frozenset[int]]:
    """The leaves under each merge."""
    leaves = len(merges) + 1
    groups = [frozenset([leaf]) for leaf in range(leaves)]
    for first, second in merges[:, :2].astype(int).tolist():
        groups.append(groups[first] | groups[second])
    return groups[leaves:]


def _newick(names: list[str], merges: np.ndarray, branches: list[Branch]) -> str:
    """A branch's label is its support in %. The root has none."""
    nodes = [
        name if re.fullmatch(r"[A-Za-z0-9.-]+", name) else "'{}'".format(name.replace("'", "''")) for name in names
    ]
    heights = [0.0] * len(names)
    for children, branch in zip(merges[:, :2].astype(int).tolist(), branches, strict=True):
        inside = ",".join(f"{nodes[child]}:{branch.height - heights[child]:.4f}" for child in children)
        nodes.append(f"({inside})" if branch is branches[-1] else f"({inside}){100 * branch.support:.0f}")
        heights.append(branch.height)
    return f"{nodes[-1]};"
