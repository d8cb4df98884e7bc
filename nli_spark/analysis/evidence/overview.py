"""The data of the heat map: every L1's strongest findings, with their rate ratios in all the L1s."""

from dataclasses import dataclass
from itertools import chain, zip_longest

import numpy as np

from nli_spark.analysis.evidence.describing import Phrase
from nli_spark.analysis.evidence.testing import Shortlist

_MAX_ROWS, _MAX_ROWS_PER_L1 = 42, 8


@dataclass(frozen=True)
class Overview:
    items: list[str]
    ratios: np.ndarray  # items × L1s
    passes: np.ndarray


def overview_of(phrases: list[Phrase], shortlist: Shortlist, most_q: float) -> Overview:
    """Select as many findings for each L1 as fit, alternating between over-use and under-use."""
    labels = shortlist.labels
    rows_per_l1 = min(max(_MAX_ROWS // len(labels), 1), _MAX_ROWS_PER_L1)
    names: dict[int, str] = {}
    for label in labels:
        passed = [phrase for phrase in phrases if phrase.figures["l1"] == label and not phrase.figures["set_apart"]]
        by_use = ([phrase for phrase in passed if phrase.figures["use"] == use] for use in ("over", "under"))
        alternating = [phrase for phrase in chain(*zip_longest(*by_use)) if phrase and phrase.item not in names]
        names |= {
            phrase.item: phrase.name
            for phrase in sorted(alternating[:rows_per_l1], key=lambda phrase: phrase.figures["use"])
        }
    items = np.array(list(names)[:_MAX_ROWS], int)
    if not len(items):
        return Overview([], np.zeros((0, len(labels))), np.zeros((0, len(labels)), bool))
    ratios = np.column_stack([shortlist.ratios(number, items).rate_ratio for number in range(len(labels))])
    return Overview([names[item] for item in items], ratios, most_q >= shortlist.tests.controlled.q[:, items].T)
