"""Selects which of the tested items to report for each L1."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nli_spark.analysis.evidence.testing import AdjustedTestResults, Shortlist
from nli_spark.analysis.search.query import Query
from nli_spark.analysis.search.syntax import ignored_marks
from nli_spark.errors import InputError, plural, quote_list
from nli_spark.features.blocks.per_essay import VocabularyBlock
from nli_spark.feedback.journal import Journal
from nli_spark.inference.means import group_sum_matrix
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.settings.study import EvidenceSettings
from nli_spark.text.preparation import Preparation
from nli_spark.text.streams import CHARACTER_STREAMS

# Two overlapping n-grams are merged into one phrase if their users have at least this Jaccard similarity.
_MIN_JACCARD = 0.6
_MAX_CANDIDATES = 3
# The most that the log rate ratio of a piece, at the near end of its interval, may be as a multiple of its phrase's.
_MAX_EFFECT_RATIO = 2


def merge_overlapping(ngrams: Sequence[str], users: sparse.csc_array) -> dict[int, list[int]]:
    """Merge overlapping n-grams into phrases, and map the index of each phrase's strongest n-gram to the others'.

    `ngrams` and the columns of `users` must be sorted strongest first.
    """
    n_common = (users.T.astype(np.float32) @ users.astype(np.float32)).toarray()
    links = n_common >= _MIN_JACCARD * (n_common.diagonal() + n_common.diagonal()[:, None] - n_common)
    tokens = [ngram.split(" ") for ngram in ngrams]
    for first, second in zip(*np.nonzero(links), strict=True):
        links[first, second] = _contains(ngrams[first], ngrams[second]) or _overlaps(tokens[first], tokens[second])
    component = connected_components(links, directed=False)[1]
    heads: dict[int, int] = {}  # by component
    phrases: dict[int, list[int]] = {}
    ngram_heads: dict[str, int] = {}  # maps each n-gram in a head's own component to that head
    for index in range(len(ngrams)):
        # "in my opinion" adds nothing to a stronger "my opinion".
        parts = (" ".join(tokens[index][start:end]) for start, end in combinations(range(len(tokens[index]) + 1), 2))
        head = heads.setdefault(
            component[index], min((ngram_heads[part] for part in parts if part in ngram_heads), default=index)
        )
        if head == index:
            phrases[head] = []
            ngram_heads = {
                ngrams[member]: head for member in np.flatnonzero(component == component[head]).tolist()
            } | ngram_heads
        else:
            phrases[head].append(index)
    return phrases


def _contains(whole: str, part: str) -> bool:
    return f" {part} " in f" {whole} "


def _overlaps(first: list[str], second: list[str]) -> bool:
    return any(first[-size:] == second[:size] for size in range(1, min(len(first), len(second))))


class SelectedItem(NamedTuple):
    """An item that was selected to be reported for one L1."""

    label: str
    item: int  # an index into the shortlist
    use: str  # "over" or "under"
    merged_ngrams: list[str]  # the overlapping n-grams that were merged into it
    doubt: str  # empty if it passes, and otherwise "controls", "candidate", "overall" or "share"


def shortlist_items(tests: AdjustedTestResults, settings: EvidenceSettings) -> np.ndarray:
    """Return the indices of all items that may be reported for any L1."""
    items_by_l1 = (_discovered_items(tests, label_index, settings) for label_index in range(len(tests.controlled.p)))
    return np.unique(np.concatenate([np.flatnonzero(tests.is_listed), *items_by_l1]))


def _discovered_items(tests: AdjustedTestResults, label_index: int, settings: EvidenceSettings) -> np.ndarray:
    """Return the unlisted items to report for the L1 with this index.

    These are the significant items (or the nearest candidates, if there are none), and then those that are significant
    only without the controls.
    """
    controlled, is_unlisted = tests.controlled, ~tests.is_listed
    is_significant, is_confounded = _significance_masks(tests, label_index, settings)
    significant = _strongest(is_significant & is_unlisted, controlled.p[label_index], settings.most)
    nearest = (
        significant[:0]
        if is_significant.any()
        else _near_misses(controlled.p[label_index], controlled.q[label_index], is_unlisted)
    )
    without_controls = _strongest(is_confounded & is_unlisted, tests.uncontrolled.p[label_index], settings.most)
    items = [*significant, *nearest, *without_controls]
    if share := tests.as_share:
        items += [*_strongest((share.q[label_index] <= settings.q) & is_unlisted, share.p[label_index], settings.most)]
    return np.array(list(dict.fromkeys(items)), int)


def _significance_masks(
    tests: AdjustedTestResults, label_index: int, settings: EvidenceSettings
) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the significant items, and of those that are significant only without the controls."""
    is_significant = tests.controlled.q[label_index] <= settings.q
    return is_significant, (tests.uncontrolled.q[label_index] <= settings.q) & ~is_significant


def select_items(
    shortlist: Shortlist,
    label_index: int,
    spell: Callable[[int], str],
    settings: EvidenceSettings,
    *,
    are_phrases: bool,
) -> Iterator[SelectedItem]:
    """Yield the user's listed items and the discovered ones, merged into phrases, for the L1 with this index."""
    tests, label = shortlist.tests, shortlist.labels[label_index]
    doubts, is_overused = _verdicts(tests, label_index, settings)
    items = _discovered_items(tests, label_index, settings)
    for use, has_direction in (("over", is_overused), ("under", ~is_overused)):
        for item in _strongest(tests.is_listed & has_direction, tests.controlled.p[label_index], len(has_direction)):
            yield SelectedItem(label, item, use, [], str(doubts[item]))
        use_items = items[has_direction[items]]
        phrases = _phrases(shortlist, label_index, use, use_items, spell) if are_phrases else {}
        for item in use_items.tolist():
            if item in phrases or not are_phrases:
                yield SelectedItem(label, item, use, list(map(spell, phrases.get(item, []))), str(doubts[item]))


def _phrases(
    shortlist: Shortlist, label_index: int, use: str, items: np.ndarray, spell: Callable[[int], str]
) -> dict[int, list[int]]:
    """Merge the items, strongest first, into phrases. A piece with a far larger effect than its head is not merged."""
    if not len(items):
        return {}
    in_heavier_group = (shortlist.label == label_index) == (use == "over")
    usage, ratios = _usage(shortlist, items, in_heavier_group), shortlist.ratios(label_index, items)
    with np.errstate(divide="ignore"):
        effect = np.abs(np.log(ratios.rate_ratio))
        least_effect = np.log(ratios.rate_ratio_low) if use == "over" else -np.log(ratios.rate_ratio_high)
    phrases = {}
    remaining = np.arange(len(items))
    while len(remaining):
        merged = merge_overlapping(list(map(spell, items[remaining])), usage[:, remaining])
        stronger = []
        for position, piece_positions in merged.items():
            head, pieces = remaining[position], remaining[piece_positions]
            is_stronger = least_effect[pieces] > _MAX_EFFECT_RATIO * effect[head]
            phrases[int(items[head])] = items[pieces[~is_stronger]].tolist()
            stronger += pieces[is_stronger].tolist()
        remaining = np.array(sorted(stronger), int)
    return phrases


def _verdicts(
    tests: AdjustedTestResults, label_index: int, settings: EvidenceSettings
) -> tuple[np.ndarray, np.ndarray]:
    """Return each item's doubt, as in `SelectedItem`, and whether the L1 uses it more."""
    is_significant, is_confounded = _significance_masks(tests, label_index, settings)
    doubts = np.where(is_significant, "", np.where(is_confounded, "controls", "candidate"))
    is_overused = np.where(
        is_confounded, tests.uncontrolled.is_overused[label_index], tests.controlled.is_overused[label_index]
    )
    if share := tests.as_share:
        differs = share.q[label_index] <= settings.q
        doubts[is_significant & ~(differs & (share.is_overused[label_index] == is_overused))] = "overall"
        doubts[differs & ~is_significant] = "share"
        is_overused = np.where(differs & ~is_significant, share.is_overused[label_index], is_overused)
    return doubts, is_overused


def _near_misses(p: np.ndarray, q: np.ndarray, is_eligible: np.ndarray) -> np.ndarray:
    items = np.flatnonzero(is_eligible & (p < 1))
    return items[np.lexsort((p[items], q[items]))][:_MAX_CANDIDATES]


def _strongest(is_eligible: np.ndarray, p: np.ndarray, max_items: int) -> np.ndarray:
    """Return at most `max_items` of the eligible items, by ascending p-value. The longest n-gram wins a tie."""
    items = np.flatnonzero(is_eligible)
    return items[np.lexsort((-items, np.log(p[items] + 1e-300).round(6)))][:max_items]


def _usage(shortlist: Shortlist, items: np.ndarray, mask: np.ndarray) -> sparse.csc_array:
    """Return an authors × items matrix of usage in the texts that `mask` selects.

    It is binary, except that items tested by rate keep their counts: nearly everyone uses both "the" and "of the".
    """
    usage = (group_sum_matrix(shortlist.strata.author, mask.astype(np.float32)) @ shortlist.counts[:, items]).tocsc()
    by_rate = np.repeat(shortlist.tests.is_tested_by_rate[items], np.diff(usage.indptr))
    usage.data = np.where(by_rate, usage.data, usage.data > 0)
    return usage


def require_testable_items(settings: EvidenceSettings, block: VocabularyBlock, preparation: Preparation) -> None:
    """Refuse a listed item that could only be tested as something other than what was typed."""
    for item in settings.items:
        query = Query.parse(item, settings.stream, block)
        if settings.stream == "word" and (marks := ignored_marks(item)):
            problem = f"the stream 'word' has no punctuation ({quote_list(marks)}). Pass --stream token"
        elif block.is_running_text and settings.stream not in CHARACTER_STREAMS and item != item.strip():
            problem = f"the stream {settings.stream!r} has no spaces. Pass --stream char, or remove the space"
        elif preparation.normalises_typing and not query.survives_normalisation:
            problem = "spacing, quotes, dashes and capitals are normalised first. Pass --set even_typing=false"
        else:
            continue
        raise InputError(f"The item {item!r} cannot be tested as it was typed, because {problem}.")


def listed_item_mask(
    settings: EvidenceSettings,
    block: VocabularyBlock,
    vocabulary: Vocabulary,
    ngram_indices: np.ndarray,
    journal: Journal,
) -> np.ndarray:
    """Return a mask of the n-grams that the user listed, and warn about listed items that cannot be tested.

    An item has the syntax of a concordance query, without wildcards.
    """
    is_listed = np.zeros(len(ngram_indices), bool)
    if not settings.items:
        return is_listed
    indices_by_spelling: dict[str, list[int]] = {}
    for index, ngram_index in enumerate(ngram_indices):
        for spelling in set(block.query_aliases(vocabulary.spell(ngram_index))):
            indices_by_spelling.setdefault(spelling, []).append(index)
    absent = []
    for item in settings.items:
        indices = indices_by_spelling.get(" ".join(Query.parse(item, settings.stream, block).items), [])
        is_listed[indices] = True
        if not indices:
            absent.append(item)
    if absent:
        journal.warn(
            f"{plural(len(absent), 'listed item')} could not be tested: {quote_list(absent, 10)}. An item must be used "
            f"by at least {settings.min_authors} authors (--set evidence.min_authors=N) and be at most "
            f"{plural(settings.max_n, 'token')} long (--max-n)."
        )
    return is_listed
