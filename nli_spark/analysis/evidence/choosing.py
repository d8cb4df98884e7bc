"""Which of the tested items a reader is shown for one L1."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nli_spark.analysis.evidence.phrases import fold
from nli_spark.analysis.evidence.testing import Tested
from nli_spark.inference.means import summing
from nli_spark.settings import study

_CANDIDATES = 3


class Chosen(NamedTuple):
    label: str
    item: int
    use: str
    pieces: list[str]
    doubt: str  # empty if it passed, and otherwise "controls" or "candidate"


def chosen_for(
    tested: Tested, number: int, spell: Callable[[int], str], wanted: study.Evidence, *, are_phrases: bool
) -> Iterator[Chosen]:
    """For the L1 of that number: those that pass, those that would without the controls, and any candidates."""
    label = list(tested.catalog.counts("l1"))[number]
    controlled, uncontrolled = tested.controlled, tested.uncontrolled
    passes = controlled.q[number] <= wanted.q
    would_pass = (uncontrolled.q[number] <= wanted.q) & ~passes
    is_listed = tested.family == "listed"
    doubts = np.where(passes, "", np.where(would_pass, "controls", "candidate"))
    is_over = np.where(would_pass, uncontrolled.is_over[number], controlled.is_over[number])

    passed = _strongest(passes & ~is_listed, controlled.p[number], wanted.most)
    nearest = passed[:0] if passes.any() else _nearest(controlled.p[number], controlled.q[number], ~is_listed)
    without_controls = _strongest(would_pass & ~is_listed, uncontrolled.p[number], wanted.most)
    items = np.array(list(dict.fromkeys([*passed, *nearest, *without_controls])), int)
    for use, is_so in (("over", is_over), ("under", ~is_over)):
        for item in _strongest(is_listed & is_so, controlled.p[number], len(is_so)):
            yield Chosen(label, item, use, [], str(doubts[item]))
        of_use = items[is_so[items]]
        spelled = list(map(spell, of_use))
        side = (tested.catalog["l1"] == label) == (use == "over")
        alone: dict[int, list[int]] = {place: [] for place in range(len(of_use))}
        phrases = fold(spelled, _usage(tested, of_use, side)) if are_phrases and spelled else alone
        for head, pieces in phrases.items():
            yield Chosen(label, of_use[head], use, [spelled[piece] for piece in pieces], str(doubts[of_use[head]]))


def _nearest(p: np.ndarray, q: np.ndarray, is_wanted: np.ndarray) -> np.ndarray:
    items = np.flatnonzero(is_wanted & (p < 1))
    return items[np.lexsort((p[items], q[items]))][:_CANDIDATES]


def _strongest(is_wanted: np.ndarray, p: np.ndarray, most: int) -> np.ndarray:
    """Of equals, the longest comes first."""
    items = np.flatnonzero(is_wanted)
    return items[np.lexsort((-items, np.log(p[items] + 1e-300).round(6)))][:most]


def _usage(tested: Tested, items: np.ndarray, side: np.ndarray) -> sparse.csc_array:
    """That side's authors × items. Nearly all use both "the" and "of the", so for those it is how often."""
    usage = (summing(tested.strata.author, side.astype(np.float32)) @ tested.counts[:, items]).tocsc()
    by_rate = np.repeat(tested.by_rate[items], np.diff(usage.indptr))
    usage.data = np.where(by_rate, usage.data, usage.data > 0)
    return usage
