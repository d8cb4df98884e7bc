"""Finds the items that the user listed among those that are tested."""

import numpy as np

from nli_spark.analysis.search.query import Query
from nli_spark.errors import listing, plural
from nli_spark.features.blocks.per_essay import VocabularyBlock
from nli_spark.feedback.journal import Journal
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.settings.study import EvidenceSettings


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
