"""Keyness analysis: what each L1 over-uses and under-uses. docs/evidence.md gives the method."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from nli_spark.analysis.controls import Strata, stratify
from nli_spark.analysis.evidence.choosing import chosen_for, listed_items, shortlist_items
from nli_spark.analysis.evidence.describing import Describer, Overview, Phrase, overview_of
from nli_spark.analysis.evidence.testing import FAMILIES, Outcomes, Shortlist, Tester, Tests
from nli_spark.corpus.groups import duplicates_another_author
from nli_spark.corpus.strings import Strings
from nli_spark.features.blocks.per_essay import VocabularyBlock
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.models.training import Extracted
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.settings.study import EvidenceSettings


@dataclass(frozen=True)
class Evidence:
    """The phrases that each L1 over-uses and under-uses, with the tests and settings behind them."""

    phrases: list[Phrase] = field(repr=False)
    labels: list[str]
    strata: Strata = field(repr=False)
    wanted: EvidenceSettings
    tests: int  # the number of tests, over all items and L1s
    is_cut_short: bool  # more items than the setting `evidence.most` were significant for some L1
    every_test: "EveryTest" = field(repr=False)
    block: VocabularyBlock = field(repr=False)
    overview: Overview = field(repr=False)
    borrowed: int  # the number of texts left out as duplicates of another author's

    @cached_property
    def tested(self) -> dict[str, Any]:
        """Return the columns of tested.csv."""
        return self.every_test.columns(self.labels)

    @property
    def families(self) -> list[str]:
        return FAMILIES[np.unique(self.every_test.tests.family)].tolist()


@dataclass(frozen=True)
class EveryTest:
    """The result of every test, significant or not."""

    outcomes: Outcomes
    tests: Tests
    vocabulary: Vocabulary

    def columns(self, labels: list[str]) -> dict[str, Any]:
        outcomes, tests = self.outcomes, self.tests

        def repeat_for_each_l1(items: Strings) -> Strings:
            return Strings.concatenate([items] * len(labels))

        return {
            "l1": Strings.of(labels)[np.repeat(np.arange(len(labels)), len(tests.grams))],
            "ngram": repeat_for_each_l1(Strings.of(list(map(self.vocabulary.spell, tests.grams)))),
            "authors": outcomes.authors.ravel(),
            "authors_in_rest": (outcomes.users.astype(np.int32) - outcomes.authors).ravel(),
            "log_odds_ratio": outcomes.log_odds_ratio.ravel(),
            "p": tests.controlled.p.ravel(),
            "q": tests.controlled.q.ravel(),
            "family": repeat_for_each_l1(Strings.of(FAMILIES)[tests.family]),
            "test": repeat_for_each_l1(Strings.of(["users", "rate"])[tests.by_rate.astype(np.int8)]),
            "use": Strings.of(["under", "over"])[tests.controlled.is_over.ravel().astype(np.int8)],
        }


def find_evidence(
    extracted: Extracted,
    block: VocabularyBlock,
    rows: np.ndarray,
    settings: EvidenceSettings,
    controls: Collection[str],
    journal: Journal,
) -> Evidence:
    """Test for over-use and under-use in these rows. `extracted` must include the counts of `block`."""
    progress.stage("Weighing the evidence")
    is_duplicate = duplicates_another_author(extracted.corpus.catalog.take(rows))
    rows = rows[~is_duplicate]
    catalog = extracted.corpus.catalog.take(rows)
    strata = stratify(catalog, controls)
    table, vocabulary = extracted.table, extracted.vocabularies[block.source]
    tester = Tester.of(catalog, strata, max(settings.min_authors, block.min_df))
    ngram_indices = range(*block.span(vocabulary.sizes))
    outcomes = Outcomes.in_order(table.over_columns(block.source, rows, strata.cell, ngram_indices, tester))
    is_listed = listed_items(settings, block, vocabulary, outcomes.grams, journal)
    tests = Tests.of(outcomes, tester.by_rate(outcomes.users), is_listed)

    progress.detail("Describing the strongest")
    shortlisted = tests.take(shortlist_items(tests, settings))
    shortlist = Shortlist(shortlisted, table.counts(block.source, rows, shortlisted.grams), catalog, strata, tester)

    def spell(item: int) -> str:
        return vocabulary.spell(shortlisted.grams[item])

    selected = [
        list(chosen_for(shortlist, label_index, spell, settings, are_phrases=block.separator == " "))
        for label_index in range(len(shortlist.labels))
    ]
    phrases = Describer(extracted, block, settings.stream, rows, shortlist, spell)(selected)
    return Evidence(
        phrases=phrases,
        labels=shortlist.labels,
        strata=strata,
        wanted=settings,
        tests=tests.controlled.p.size,
        is_cut_short=bool(((tests.controlled.q <= settings.q).sum(axis=1) > settings.most).any()),
        every_test=EveryTest(outcomes, tests, vocabulary),
        block=block,
        overview=overview_of(phrases, shortlist, settings.q),
        borrowed=int(is_duplicate.sum()),
    )
