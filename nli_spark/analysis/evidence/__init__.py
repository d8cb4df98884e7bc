"""Keyness analysis: what each L1 over-uses and under-uses. docs/evidence.md gives the method."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from nli_spark.analysis.controls import Strata, stratify
from nli_spark.analysis.evidence.adjusting import MAX_COLLECTED_TESTS, Adjustment, AllTests, map_results
from nli_spark.analysis.evidence.choosing import listed_item_mask, select_items, shortlist_items
from nli_spark.analysis.evidence.describing import COLUMNS, SHARE_COLUMNS, Describer, Overview, Phrase, build_overview
from nli_spark.analysis.evidence.error_shares import count_errors, overall_error_rates, share_tester
from nli_spark.analysis.evidence.testing import RawTestResults, Shortlist, Tester
from nli_spark.corpus.groups import duplicates_another_author
from nli_spark.features.blocks.corrections import CorrectionBlock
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
    is_any_significant: bool
    all_tests: AllTests = field(repr=False)
    block: VocabularyBlock = field(repr=False)
    overview: Overview = field(repr=False)
    n_duplicates: int  # the number of texts left out as duplicates of another author's
    error_rates: list[dict[str, Any]]  # each L1's rate of all errors, if the items are errors

    @property
    def columns(self) -> list[str]:
        """Return the names of the columns of evidence.csv."""
        return [*COLUMNS, *SHARE_COLUMNS] if self.error_rates else COLUMNS


def find_evidence(
    extracted: ExtractedCorpus,
    block: VocabularyBlock,
    rows: np.ndarray,
    settings: EvidenceSettings,
    controls: Collection[str],
    journal: Journal,
) -> Evidence:
    """Test for over-use and under-use in these rows. `extracted` must include the counts of `block`."""
    progress.stage("Testing for over-use and under-use")
    is_duplicate = duplicates_another_author(extracted.corpus.catalog.take(rows))
    rows = rows[~is_duplicate]
    catalog = extracted.corpus.catalog.take(rows)
    strata = stratify(catalog, controls)
    table, vocabulary = extracted.table, extracted.vocabularies[block.source]
    tester = Tester.from_catalog(catalog, strata, max(settings.min_authors, block.min_df))
    error_rates = []
    if isinstance(block, CorrectionBlock):
        n_errors = count_errors(extracted.corpus.with_catalog(catalog))
        tester = replace(tester, share_tester=share_tester(catalog, n_errors, strata, tester.min_users))
        error_rates = overall_error_rates(n_errors, strata, tester, list(catalog.counts("l1")))
    ngram_indices = range(*block.vocabulary_range(vocabulary.level_sizes))
    batches = table.map_column_batches(block.source, rows, strata.cell, ngram_indices, tester)
    labels = list(catalog.counts("l1"))
    is_small = len(ngram_indices) * len(labels) <= MAX_COLLECTED_TESTS
    batches = extracted.corpus.runner.from_arrow(batches.collect()) if is_small else batches.persist_serialized()
    tested_ngrams = np.sort(np.concatenate(map_results(batches, attrgetter("ngram_indices"))))
    is_listed = listed_item_mask(settings, block, vocabulary, tested_ngrams, journal)
    adjustment = Adjustment.fit(batches, tester, tested_ngrams[is_listed])
    # One item more than can be reported shows whether the list is cut short.
    with_one_more = settings.model_copy(update={"most": settings.most + 1})
    strongest = map_results(batches, lambda raw: raw.take(shortlist_items(adjustment(raw), with_one_more)))
    tests = adjustment(RawTestResults.concatenate(strongest))
    n_significant = (tests.controlled.q <= settings.q).sum(axis=1)

    progress.detail("Finding examples of the strongest differences")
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
        n_tests=len(tested_ngrams) * len(labels),
        is_truncated=bool((n_significant > settings.most).any()),
        is_any_significant=bool(n_significant.any()),
        all_tests=AllTests(batches, adjustment, labels, tested_ngrams, partial(_format_item, block, vocabulary)),
        block=block,
        overview=build_overview(phrases, shortlist, settings.q),
        n_duplicates=int(is_duplicate.sum()),
        error_rates=error_rates,
    )


def _format_item(block: VocabularyBlock, vocabulary: Vocabulary, index: int) -> str:
    return block.format_feature(vocabulary.spell(index))
