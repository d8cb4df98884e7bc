"""What each L1 over-uses and under-uses, as a corpus linguist reports it. docs/evidence.md gives the method."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nli_spark.analysis.controls import Strata, stratify
from nli_spark.analysis.evidence.choosing import chosen_for
from nli_spark.analysis.evidence.describing import Describer, Phrase
from nli_spark.analysis.evidence.listed import listed_items
from nli_spark.analysis.evidence.overview import Overview, overview_of
from nli_spark.analysis.evidence.testing import Tested, tested_items
from nli_spark.corpus.groups import is_borrowed
from nli_spark.features.blocks.per_essay import VocabularyBlock
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.inference.means import summing
from nli_spark.models.training import Extracted
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.settings import study


@dataclass(frozen=True)
class Evidence:
    phrases: list[Phrase] = field(repr=False)
    labels: list[str]
    strata: Strata = field(repr=False)
    wanted: study.Evidence
    tests: int
    is_cut_short: bool  # more passed than `wanted.most`
    tested: dict[str, Any] = field(repr=False)  # the columns of tested.csv
    block: VocabularyBlock = field(repr=False)
    overview: Overview = field(repr=False)
    borrowed: int  # texts that were left out as copies of another author's


@dataclass(frozen=True)
class _Spelled:
    """The n-grams, once for each L1. They are many, and so are spelled only when they are read."""

    vocabulary: Vocabulary
    grams: np.ndarray
    times: int

    def __iter__(self) -> Iterator[str]:
        return iter(list(map(self.vocabulary.spell, self.grams)) * self.times)


def find_evidence(
    extracted: Extracted,
    block: VocabularyBlock,
    rows: np.ndarray,
    wanted: study.Evidence,
    controls: Collection[str],
    journal: Journal,
) -> Evidence:
    """Among these rows of a corpus that was extracted with the block's counts. It may raise TooManyCounts."""
    progress.stage("Weighing the evidence")
    borrowed = is_borrowed(extracted.corpus.catalog.take(rows))
    rows = rows[~borrowed]
    catalog = extracted.corpus.catalog.take(rows)
    labels = list(catalog.counts("l1"))
    strata = stratify(catalog, controls)
    vocabulary = extracted.vocabularies[block.source]
    counts = extracted.table.counts(block.source, rows)
    users = np.bincount((summing(strata.author) @ counts).indices, minlength=len(vocabulary))
    grams = np.arange(*block.span(vocabulary.sizes))
    grams = grams[users[grams] >= max(wanted.min_authors, block.min_df)]
    is_listed = listed_items(wanted, block, vocabulary, grams, journal)
    tested = tested_items(catalog, counts[:, grams], strata, is_listed)

    def spell(item: int) -> str:
        return vocabulary.spell(grams[item])

    chosen = [
        list(chosen_for(tested, number, spell, wanted, are_phrases=block.separator == " "))
        for number in range(len(labels))
    ]
    phrases = Describer(extracted, block, wanted.stream, rows, tested, spell)(chosen)
    return Evidence(
        phrases=phrases,
        labels=labels,
        strata=strata,
        wanted=wanted,
        tests=tested.controlled.p.size,
        is_cut_short=bool(((tested.controlled.q <= wanted.q).sum(axis=1) > wanted.most).any()),
        tested=_every_test(tested, labels, _Spelled(vocabulary, grams, len(labels))),
        block=block,
        overview=overview_of(phrases, tested, wanted.q),
        borrowed=int(borrowed.sum()),
    )


def _every_test(tested: Tested, labels: list[str], ngrams: _Spelled) -> dict[str, Any]:
    columns: dict[str, Any] = {"l1": np.repeat(labels, len(ngrams.grams)), "ngram": ngrams}
    for key in ("authors", "authors_in_rest", "log_odds_ratio"):
        columns[key] = np.ravel([getattr(odds, key) for odds in tested.odds])
    columns |= {"p": tested.controlled.p.ravel(), "q": tested.controlled.q.ravel()}
    return columns | {
        "family": np.tile(tested.family, len(labels)),
        "test": np.tile(np.where(tested.by_rate, "rate", "users"), len(labels)),
        "use": np.where(tested.controlled.is_over, "over", "under").ravel(),
    }
