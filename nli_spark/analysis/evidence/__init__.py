"""Keyness analysis: what each L1 over-uses and under-uses. docs/evidence.md gives the method."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from nli_spark.analysis.controls import Strata, stratify
from nli_spark.analysis.evidence.choosing import listed_item_mask, select_items, shortlist_items
from nli_spark.analysis.evidence.describing import Describer, Overview, Phrase, build_overview
from nli_spark.analysis.evidence.testing import TEST_FAMILIES, AdjustedTestResults, RawTestResults, Shortlist, Tester
from nli_spark.corpus.groups import duplicates_another_author
from nli_spark.corpus.strings import Strings
from nli_spark.features.blocks.per_essay import VocabularyBlock
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.models.training import ExtractedCorpus
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.settings.study import EvidenceSettings


@dataclass(frozen=True)
class Evidence:
    """The phrases that each L1 over-uses and under-uses, with the tests and settings behind them."""

    phrases: list[Phrase] = field(repr=False)
    labels: list[str]
    strata: Strata = field(repr=False)
    settings: EvidenceSettings
    n_tests: int  # the number of tests, over all items and L1s
    is_truncated: bool  # more items than the setting `evidence.most` were significant for some L1
    all_tests: "AllTests" = field(repr=False)
    block: VocabularyBlock = field(repr=False)
    overview: Overview = field(repr=False)
    n_duplicates: int  # the number of texts left out as duplicates of another author's

    @cached_property
    def test_columns(self) -> dict[str, Any]:
        """Return the columns of tested.csv."""
        return self.all_tests.columns(self.labels)

    @property
    def families(self) -> list[str]:
        return TEST_FAMILIES[np.unique(self.all_tests.tests.family)].tolist()


@dataclass(frozen=True)
class AllTests:
    """The result of every test, significant or not."""

    outcomes: RawTestResults
    tests: AdjustedTestResults
    vocabulary: Vocabulary

    def columns(self, labels: list[str]) -> dict[str, Any]:
        outcomes, tests = self.outcomes, self.tests

        def repeat_for_each_l1(items: Strings) -> Strings:
            return Strings.concatenate([items] * len(labels))

        return {
            "l1": Strings.from_values(labels)[np.repeat(np.arange(len(labels)), len(tests.ngram_indices))],
            "ngram": repeat_for_each_l1(Strings.from_values(list(map(self.vocabulary.spell, tests.ngram_indices)))),
            "authors": outcomes.authors.ravel(),
            "authors_in_rest": (outcomes.users.astype(np.int32) - outcomes.authors).ravel(),
            "log_odds_ratio": outcomes.log_odds_ratio.ravel(),
            "p": tests.controlled.p.ravel(),
            "q": tests.controlled.q.ravel(),
            "family": repeat_for_each_l1(Strings.from_values(TEST_FAMILIES)[tests.family]),
            "test": repeat_for_each_l1(Strings.from_values(["users", "rate"])[tests.is_tested_by_rate.astype(np.int8)]),
            "use": Strings.from_values(["under", "over"])[tests.controlled.is_overused.ravel().astype(np.int8)],
        }


def find_evidence(
    extracted: ExtractedCorpus,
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
    tester = Tester.from_catalog(catalog, strata, max(settings.min_authors, block.min_df))
    ngram_indices = range(*block.vocabulary_range(vocabulary.level_sizes))
    outcomes = RawTestResults.concatenate(
        table.map_column_batches(block.source, rows, strata.cell, ngram_indices, tester)
    )
    is_listed = listed_item_mask(settings, block, vocabulary, outcomes.ngram_indices, journal)
    tests = AdjustedTestResults.from_raw_results(outcomes, tester.is_tested_by_rate(outcomes.users), is_listed)

    progress.detail("Describing the strongest")
    shortlisted = tests.take(shortlist_items(tests, settings))
    shortlist = Shortlist(
        shortlisted, table.counts(block.source, rows, shortlisted.ngram_indices), catalog, strata, tester
    )

    def spell(item: int) -> str:
        return vocabulary.spell(shortlisted.ngram_indices[item])

    selected = [
        list(select_items(shortlist, label_index, spell, settings, are_phrases=block.separator == " "))
        for label_index in range(len(shortlist.labels))
    ]
    phrases = Describer(extracted, block, settings.stream, rows, shortlist, spell)(selected)
    return Evidence(
        phrases=phrases,
        labels=shortlist.labels,
        strata=strata,
        settings=settings,
        n_tests=tests.controlled.p.size,
        is_truncated=bool(((tests.controlled.q <= settings.q).sum(axis=1) > settings.most).any()),
        all_tests=AllTests(outcomes, tests, vocabulary),
        block=block,
        overview=build_overview(phrases, shortlist, settings.q),
        n_duplicates=int(is_duplicate.sum()),
    )
