"""Chooses the documents that a job works on. Each one that is left out is counted under a reason."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np

from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.labels import LabelNormaliser
from nli_spark.corpus.pairs import merge_pairs
from nli_spark.errors import InputError, quote_list
from nli_spark.feedback.journal import Journal
from nli_spark.settings.study import Filters

NO_LANGUAGE = "label that is no language"


@dataclass(frozen=True)
class CorpusFilter:
    """Applies the label, length and sampling filters to a catalog, and records what they drop in the journal."""

    labeller: LabelNormaliser
    seed: int
    journal: Journal

    def filter_by_label(self, catalog: Catalog, filters: Filters) -> Catalog:
        for reason in catalog.counts("excluded"):
            catalog = catalog.drop(catalog["excluded"] == reason, reason, self.journal)
        if not filters.labels or not len(catalog):
            return catalog
        kept_labels = self.resolve_labels(filters, catalog.counts("l1"))
        catalog = catalog.drop(catalog["l1"] == "", "no L1", self.journal)
        return catalog.drop(~catalog.isin("l1", kept_labels), "L1 not in --labels", self.journal)

    def exclude_non_languages(self, catalog: Catalog, filters_by_source: Mapping[str, Filters]) -> Catalog:
        """Exclude the texts whose label, such as `Other`, is no L1, unless the user has chosen the labels."""
        is_candidate = (catalog["excluded"] == "") & catalog.isin(
            "source", [name for name in filters_by_source if not filters_by_source[name].labels]
        )
        # A test corpus must not affect training, and its essays with an L1 unseen in training are not scored.
        non_languages = self.labeller.non_languages(catalog["l1"][is_candidate & ~catalog["is_test"]].counts())
        if not non_languages:
            return catalog
        self.journal.note(
            f"Texts labelled {quote_list(non_languages)} were left out, because such a label does not name a "
            "language. To keep them, list all the L1s that you want with --labels, or pass --set allow=odd-labels."
        )
        is_non_language = is_candidate & catalog.isin("l1", non_languages)
        return catalog.with_columns(excluded=catalog["excluded"].where(~is_non_language, NO_LANGUAGE))

    def resolve_labels(self, filters: Filters, corpus_labels: Collection[str]) -> list[str | None]:
        label_by_alias = {alias: self.labeller.resolve(alias, corpus_labels) for alias in filters.labels}
        if unknown := [alias for alias, label in label_by_alias.items() if label not in corpus_labels]:
            remedy = (
                f"Choose --labels from: {quote_list(corpus_labels, 20)}."
                if corpus_labels
                else "The documents have no L1s at all, so leave out --labels."
            )
            raise InputError(f"No document has the L1 {quote_list(unknown)}. {remedy}")
        return list(label_by_alias.values())

    def filter_by_length(self, catalog: Catalog, filters: Filters) -> Catalog:
        catalog = catalog.drop(catalog["length"] < filters.min_words, f"under {filters.min_words} words", self.journal)
        max_words = filters.max_words or np.inf
        return catalog.drop(catalog["length"] > max_words, f"over {filters.max_words} words", self.journal)

    def apply_all(self, catalog: Catalog, filters: Filters, *, labelled: bool) -> Catalog:
        """Apply all the filters. With `labelled`, keep only documents that have both words and an L1."""
        catalog = self.filter_by_label(catalog, filters)
        if labelled:
            catalog = catalog.drop(catalog["length"] == 0, "empty text", self.journal)
            catalog = catalog.drop(catalog["l1"] == "", "no L1", self.journal)
        if filters.merge_pairs or filters.merge_under:
            catalog = merge_pairs(catalog, filters.merge_under, self.seed, self.journal)
        catalog = self.filter_by_length(catalog, filters)
        # A test corpus must not affect training, so its texts are counted only if the catalog has no others.
        sizes = catalog.take(~catalog["is_test"] | catalog["is_test"].all()).counts("l1")
        rare = [label for label, size in sizes.items() if size < filters.min_per_l1]
        catalog = catalog.drop(catalog.isin("l1", rare), f"L1 with under {filters.min_per_l1} essays", self.journal)
        return self._sample(catalog, filters) if filters.sample or filters.balance else catalog

    def apply_to_unlabelled(self, catalog: Catalog, *filters: Filters) -> Catalog:
        """Apply only the filters that need no label, and keep the documents that have words."""
        catalog = self.filter_by_label(catalog, Filters())
        return reduce(self.filter_by_length, filters, catalog.drop(catalog["length"] == 0, "empty text", self.journal))

    def _sample(self, catalog: Catalog, filters: Filters) -> Catalog:
        """Sample or balance the L1s, separately for the main corpus, the test corpus and each given split."""
        is_kept = catalog["l1"] == ""
        sides = catalog.codes("is_test", "split")
        for side in np.unique(sides):
            rows = np.flatnonzero((sides == side) & ~is_kept)
            sizes = Counter(catalog["l1"][rows])
            max_per_label = min([filters.sample or len(rows), *(sizes.values() if filters.balance else [])])
            if small_labels := [f"{label} ({size})" for label, size in sizes.items() if size < (filters.sample or 0)]:
                self.journal.warn(
                    f"There are too few essays for a sample of {filters.sample:,} from each L1. The L1s with fewer, "
                    f"and their numbers of essays, are: {quote_list(small_labels)}."
                )
            shuffled = np.random.RandomState(self.seed).permutation(rows)
            for label in sizes:
                is_kept[shuffled[catalog["l1"][shuffled] == label][:max_per_label]] = True
        return catalog.drop(~is_kept, "balancing" if filters.balance else "not in the sample", self.journal)


def require_documents(catalog: Catalog, origin: str, journal: Journal) -> None:
    if not len(catalog):
        sentences = [f"No documents are left in {origin}.", journal.dropped_summary()]
        raise InputError(f"{' '.join(filter(None, sentences))} Check the data and the filters.")


def require_two_labels(catalog: Catalog) -> None:
    labels = catalog.counts("l1")
    if not labels:
        raise InputError("There are no documents to train on. Check the data, its split and the filters.")
    if len(labels) == 1:
        raise InputError(
            f"The training documents have only one L1 ({quote_list(labels)}). Add essays with at least one other L1."
        )
