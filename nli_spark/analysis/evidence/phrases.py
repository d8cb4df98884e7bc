"""Folds n-grams that are pieces of one phrase into one."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

# Two n-grams that overlap are one phrase if this share of the authors who use either use both.
_SAME_USERS = 0.6


def fold(ngrams: Sequence[str], users: sparse.csc_array) -> dict[int, list[int]]:
    """The strongest of each phrase, with its other pieces. The n-grams, and the columns, come strongest first."""
    both = (users.T.astype(np.float32) @ users.astype(np.float32)).toarray()
    links = both >= _SAME_USERS * (both.diagonal() + both.diagonal()[:, None] - both)
    tokens = [ngram.split(" ") for ngram in ngrams]
    for first, second in zip(*np.nonzero(links), strict=True):
        links[first, second] = _holds(ngrams[first], ngrams[second]) or _runs_into(tokens[first], tokens[second])
    component = connected_components(links, directed=False)[1]
    heads: dict[int, int] = {}  # by component
    phrases: dict[int, list[int]] = {}
    known: dict[str, int] = {}  # the head of each n-gram in a head's own component
    for place in range(len(ngrams)):
        # "in my opinion" adds nothing to a stronger "my opinion".
        parts = (" ".join(tokens[place][start:end]) for start, end in combinations(range(len(tokens[place]) + 1), 2))
        head = heads.setdefault(component[place], min((known[part] for part in parts if part in known), default=place))
        if head == place:
            phrases[head] = []
            known = {ngrams[piece]: head for piece in np.flatnonzero(component == component[head]).tolist()} | known
        else:
            phrases[head].append(place)
    return phrases


def _holds(whole: str, part: str) -> bool:
    return f" {part} " in f" {whole} "


def _runs_into(first: list[str], second: list[str]) -> bool:
    return any(first[-size:] == second[:size] for size in range(1, min(len(first), len(second))))
