"""Chooses the documents that a job works on. Each one that is left out is counted under a reason."""

from nli_spark.corpus.catalog import Catalog
from nli_spark.errors import InputError, listing
from nli_spark.journal import Journal
from nli_spark.settings import Filters


def apply_filters(catalog: Catalog, filters: Filters, journal: Journal) -> Catalog:
    if unknown := [label for label in filters.labels if label not in catalog.counts("l1")]:
        present = listing(catalog.counts("l1"), 20) or "none"
        raise InputError(f"No document has the L1 {listing(unknown)}. Choose --labels from: {present}.")
    for reason in catalog.counts("excluded"):
        catalog = catalog.drop(catalog["excluded"] == reason, reason, journal)
    if filters.labels:
        catalog = catalog.drop(~catalog.among("l1", filters.labels), "L1 not in --labels", journal)
    catalog = catalog.drop(catalog["length"] < filters.min_words, f"under {filters.min_words} words", journal)
    if filters.max_words:
        catalog = catalog.drop(catalog["length"] > filters.max_words, f"over {filters.max_words} words", journal)
    return catalog


def keep_learnable(catalog: Catalog, journal: Journal) -> Catalog:
    catalog = catalog.drop(catalog["length"] == 0, "empty text", journal)
    return catalog.drop(catalog["l1"] == "", "no L1", journal)


def require_documents(catalog: Catalog, origin: str, journal: Journal) -> None:
    if not len(catalog):
        raise InputError(
            f"No documents are left in {origin}. {journal.dropped_summary()} Check the data and the filters."
        )


def require_two_labels(catalog: Catalog) -> None:
    labels = catalog.counts("l1")
    if len(labels) < 2:
        raise InputError(
            f"The training documents have only one L1 ({listing(labels)}). Add essays with another."
            if labels
            else "There are no documents to train on. Check the data, its split and the filters."
        )
