"""Bounds the n-grams that copied text yields: two copies of an L-word passage share about L²/2.

What counts against the limit is each occurrence of a recurring n-gram of more than LONG tokens.
"""

import numpy as np

LONG = 30
MOST_NAMED = 10


class TooMuchCopiedError(Exception):
    def __init__(self, docs: list[int]) -> None:
        super().__init__(docs)
        self.docs = docs


def long_ngrams_in(lengths: np.ndarray, max_n: int | None) -> np.ndarray:
    """How many n-grams of more than LONG and at most `max_n` tokens a passage of each length holds."""

    def longer_than(n: int) -> np.ndarray:
        starts = np.maximum(lengths.astype(np.int64) - n, 0)
        return starts * (starts + 1) // 2

    return longer_than(LONG) - (longer_than(max(max_n, LONG)) if max_n else 0)


def certain_to_come(place: np.ndarray, forced: np.ndarray, n: int, max_n: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Where passages start that are sure to recur whole, and how many long n-grams each holds.

    An occurrence at level n is `forced` if every occurrence of its prefix goes on as it does. A run of
    those is a passage that all its documents share, which is known many levels before it is mined.
    """
    place = place[forced]
    starts = np.flatnonzero(np.diff(place, prepend=-2) != 1)
    return place[starts], long_ngrams_in(np.diff(starts, append=len(place)) + n - 1, max_n)


def heaviest(doc: np.ndarray, weights: np.ndarray | None = None) -> list[int]:
    totals = np.bincount(doc, weights)
    return [int(number) for number in np.argsort(-totals, kind="stable")[:MOST_NAMED] if totals[number]]
