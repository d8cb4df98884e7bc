"""Limits the number of n-grams that duplicated text yields: two copies of an L-word passage share about L²/2.

Each occurrence of a recurring n-gram of more than LONG_NGRAM_TOKENS tokens counts against the limit.
"""

import numpy as np

LONG_NGRAM_TOKENS = 30
MAX_REPORTED_DOCS = 10


class TooMuchCopiedError(Exception):
    """Raised when duplicated passages exceed the limit. `docs` are the documents that contribute the most."""

    def __init__(self, docs: list[int]) -> None:
        super().__init__(docs)
        self.docs = docs


def count_long_ngrams(lengths: np.ndarray, max_n: int | None) -> np.ndarray:
    """Count the n-grams of more than LONG_NGRAM_TOKENS and at most `max_n` tokens in a passage of each length."""

    def longer_than(n: int) -> np.ndarray:
        starts = np.maximum(lengths.astype(np.int64) - n, 0)
        return starts * (starts + 1) // 2

    return longer_than(LONG_NGRAM_TOKENS) - (longer_than(max(max_n, LONG_NGRAM_TOKENS)) if max_n else 0)


def forecast_long_ngrams(
    doc_position: np.ndarray, has_unique_continuation: np.ndarray, n: int, max_n: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the starts of the passages that are certain to recur in full, and the number of long n-grams in each.

    An occurrence at level n is forced if every occurrence of its prefix continues with the same token. A run of
    forced occurrences is a passage that all its documents share, so it can be detected many levels before it is mined.
    """
    doc_position = doc_position[has_unique_continuation]
    starts = np.flatnonzero(np.diff(doc_position, prepend=-2) != 1)
    return doc_position[starts], count_long_ngrams(np.diff(starts, append=len(doc_position)) + n - 1, max_n)


def top_documents(doc: np.ndarray, weights: np.ndarray | None = None) -> list[int]:
    """Return the few documents with the largest total weight, or the most occurrences, largest first."""
    totals = np.bincount(doc, weights)
    return [int(index) for index in np.argsort(-totals, kind="stable")[:MAX_REPORTED_DOCS] if totals[index]]
