"""Selects which of the tested items to report for each L1."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nli_spark.analysis.evidence.testing import Shortlist, Tests
from nli_spark.analysis.search.query import Query
from nli_spark.errors import listing, plural
from nli_spark.features.blocks.per_essay import VocabularyBlock
from nli_spark.feedback.journal import Journal
from nli_spark.inference.means import group_sum_matrix
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.settings.study import EvidenceSettings

# Two overlapping n-grams are merged into one phrase if their users have at least this Jaccard similarity.
_MIN_JACCARD = 0.6
_CANDIDATES = 3


def fold(ngrams: Sequence[str], users: sparse.csc_array) -> dict[int, list[int]]:
    """Merge overlapping n-grams into phrases, and map the index of each phrase's strongest n-gram to the others'.

    `ngrams` and the columns of `users` must be sorted strongest first.
    """
    both = (users.T.astype(np.float32) @ users.astype(np.float32)).toarray()
    links = both >= _MIN_JACCARD * (both.diagonal() + both.diagonal()[:, None] - both)
    tokens = [ngram.split(" ") for ngram in ngrams]
    for first, second in zip(*np.nonzero(links), strict=True):
        links[first, second] = _contains(ngrams[first], ngrams[second]) or _overlaps(tokens[first], tokens[second])
    component = connected_components(links, directed=False)[1]
    heads: dict[int, int] = {}  # by component
    phrases: dict[int, list[int]] = {}
    known: dict[str, int] = {}  # maps each n-gram in a head's own component to that head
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


def _contains(whole: str, part: str) -> bool:
    return f" {part} " in f" {whole} "


def _overlaps(first: list[str], second: list[str]) -> bool:
    return any(first[-size:] == second[:size] for size in range(1, min(len(first), len(second))))


class Chosen(NamedTuple):
    """An item that was selected to be reported for one L1."""

    label: str
    item: int
    use: str
    pieces: list[str]
    doubt: str  # empty if it is significant, and otherwise "controls" or "candidate"


def shortlist_items(tests: Tests, wanted: EvidenceSettings) -> np.ndarray:
    """Return the indices of all items that `chosen_for` may yield for any L1."""
    for_each = (_discovered_items(tests, number, wanted) for number in range(len(tests.controlled.p)))
    return np.unique(np.concatenate([np.flatnonzero(tests.is_listed), *for_each]))


def _discovered_items(tests: Tests, number: int, wanted: EvidenceSettings) -> np.ndarray:
    """Return the unlisted items to report for the L1 with this index.

    These are the significant items (or the nearest candidates, if there are none), and then those that are significant
    only without the controls.
    """
    controlled, is_unlisted = tests.controlled, ~tests.is_listed
    passes, would_pass = _passing(tests, number, wanted)
    passed = _strongest(passes & is_unlisted, controlled.p[number], wanted.most)
    nearest = passed[:0] if passes.any() else _nearest(controlled.p[number], controlled.q[number], is_unlisted)
    without_controls = _strongest(would_pass & is_unlisted, tests.uncontrolled.p[number], wanted.most)
    return np.array(list(dict.fromkeys([*passed, *nearest, *without_controls])), int)


def _passing(tests: Tests, number: int, wanted: EvidenceSettings) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the significant items, and of those that are significant only without the controls."""
    passes = tests.controlled.q[number] <= wanted.q
    return passes, (tests.uncontrolled.q[number] <= wanted.q) & ~passes


def chosen_for(
    shortlist: Shortlist, number: int, spell: Callable[[int], str], wanted: EvidenceSettings, *, are_phrases: bool
) -> Iterator[Chosen]:
    """Yield the user's listed items and the discovered ones, merged into phrases, for the L1 with this index."""
    tests, label = shortlist.tests, shortlist.labels[number]
    passes, would_pass = _passing(tests, number, wanted)
    doubts = np.where(passes, "", np.where(would_pass, "controls", "candidate"))
    is_over = np.where(would_pass, tests.uncontrolled.is_over[number], tests.controlled.is_over[number])
    items = _discovered_items(tests, number, wanted)
    for use, has_direction in (("over", is_over), ("under", ~is_over)):
        for item in _strongest(tests.is_listed & has_direction, tests.controlled.p[number], len(has_direction)):
            yield Chosen(label, item, use, [], str(doubts[item]))
        of_use = items[has_direction[items]]
        spelled = list(map(spell, of_use))
        side = (shortlist.label == number) == (use == "over")
        alone: dict[int, list[int]] = {place: [] for place in range(len(of_use))}
        phrases = fold(spelled, _usage(shortlist, of_use, side)) if are_phrases and spelled else alone
        for head, pieces in phrases.items():
            yield Chosen(label, of_use[head], use, [spelled[piece] for piece in pieces], str(doubts[of_use[head]]))


def _nearest(p: np.ndarray, q: np.ndarray, is_wanted: np.ndarray) -> np.ndarray:
    items = np.flatnonzero(is_wanted & (p < 1))
    return items[np.lexsort((p[items], q[items]))][:_CANDIDATES]


def _strongest(is_wanted: np.ndarray, p: np.ndarray, most: int) -> np.ndarray:
    """Return at most `most` of the wanted items, by ascending p-value. The longest n-gram wins a tie."""
    items = np.flatnonzero(is_wanted)
    return items[np.lexsort((-items, np.log(p[items] + 1e-300).round(6)))][:most]


def _usage(shortlist: Shortlist, items: np.ndarray, side: np.ndarray) -> sparse.csc_array:
    """Return an authors × items matrix of usage in the texts that `side` selects.

    It is binary, except that items tested by rate keep their counts: nearly everyone uses both "the" and "of the".
    """
    usage = (group_sum_matrix(shortlist.strata.author, side.astype(np.float32)) @ shortlist.counts[:, items]).tocsc()
    by_rate = np.repeat(shortlist.tests.by_rate[items], np.diff(usage.indptr))
    usage.data = np.where(by_rate, usage.data, usage.data > 0)
    return usage


def listed_items(
    wanted: EvidenceSettings, block: VocabularyBlock, vocabulary: Vocabulary, grams: np.ndarray, journal: Journal
) -> np.ndarray:
    """Return a mask of the n-grams that the user listed, and warn about listed items that cannot be tested.

    An item has the syntax of a concordance query, without wildcards.
    """
    is_listed = np.zeros(len(grams), bool)
    if not wanted.items:
        return is_listed
    places: dict[str, list[int]] = {}
    for place, gram in enumerate(grams):
        for spelling in set(block.spellings(vocabulary.spell(gram))):
            places.setdefault(spelling, []).append(place)
    absent = []
    for item in wanted.items:
        found = places.get(" ".join(Query.parse(item, wanted.stream, block).items), [])
        is_listed[found] = True
        if not found:
            absent.append(item)
    if absent:
        journal.warn(
            f"{plural(len(absent), 'listed item')} could not be tested: {listing(absent, 10)}. An item needs "
            f"{wanted.min_authors} authors (evidence.min_authors), and at most {wanted.max_n} tokens (--max-n)."
        )
    return is_listed
