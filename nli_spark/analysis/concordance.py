"""Concordances: the matches of a query in context (KWIC), and its frequency in each L1."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from nli_spark.analysis.search.lines import lines_for_matches
from nli_spark.analysis.search.query import Query
from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.groups import resolve_authors
from nli_spark.corpus.loading import Corpus
from nli_spark.corpus.strings import Strings
from nli_spark.runners.interface import Rows, partition_count_for
from nli_spark.text.essay import ESSAY_COLUMNS

NO_L1 = "(none)"
_HITS_SCHEMA = pa.schema(
    dict.fromkeys(["doc", "chunk", "hits"], pa.int32()) | dict.fromkeys(["before", "match", "after"], pa.string())
)


@dataclass(frozen=True)
class Concordance:
    """The result of a search: the query, its frequency in each L1, and the matching lines."""

    query: Query
    rates: list[dict[str, Any]]
    lines: pa.Table  # id, l1, author, prompt, before, match, after


@dataclass(frozen=True)
class Hits:
    """The matches of a query in a corpus.

    The concordance lines stay with the runner. This process holds only the number of matches in each document.
    """

    catalog: Catalog
    rows: Rows
    counts: np.ndarray  # the number of matches in each document

    @staticmethod
    def from_corpus(corpus: Corpus, query: Query) -> "Hits":
        """Search a corpus, which must already have the annotation that the query needs."""
        catalog = fill_missing_l1(corpus.catalog)
        rows = corpus.documents(*ESSAY_COLUMNS).map(partial(_find_hits, query), _HITS_SCHEMA).persist()
        by_doc = rows.sum_by("doc", "hits")
        counts = np.bincount(by_doc["doc"].to_numpy(), by_doc["hits"].to_numpy(), len(catalog))
        return Hits(catalog, rows, counts.astype(int))

    def rates(self) -> list[dict[str, Any]]:
        return hit_rates_by_l1(self.catalog, self.counts)

    def lines(self, docs: np.ndarray | None = None) -> Rows:
        """Return the concordance lines of these documents, or of all documents, in corpus order."""
        docs = np.flatnonzero(self.counts) if docs is None else docs
        metadata = self.catalog.take(docs).to_table(*self.catalog.id_columns(), "l1", "author", "prompt")
        schema = pa.schema([*metadata.schema, *map(_HITS_SCHEMA.field, ("before", "match", "after"))])
        joined = self.rows.join(metadata.append_column("doc", pa.array(docs, pa.int32())), "doc")
        n_partitions = partition_count_for(int(self.counts[docs].sum()))
        return joined.map_ranges("doc", len(self.catalog), partial(_sort_hits, schema), schema, n_partitions)

    def sample(self, max_lines: int) -> pa.Table:
        """Collect at most `max_lines` lines, as sampled by `sample_lines_by_l1`."""
        doc = np.repeat(np.arange(len(self.counts)), self.counts)
        sampled_lines = sample_lines_by_l1(self.catalog["l1"][doc], max_lines)
        docs = np.unique(doc[sampled_lines])
        return self.lines(docs).collect().take(np.flatnonzero(np.isin(doc, docs)).searchsorted(sampled_lines))


def fill_missing_l1(catalog: Catalog) -> Catalog:
    """Return the catalog with `NO_L1` as the label of each unlabelled text."""
    return catalog.with_columns(l1=catalog["l1"].map_values(lambda label: label or NO_L1))


def hit_rates_by_l1(catalog: Catalog, counts: np.ndarray) -> list[dict[str, Any]]:
    """Return each L1's hits, rate per 1,000 words, and numbers of texts and authors with a hit."""
    authors = resolve_authors(catalog)
    rates = []
    for label, n_texts in catalog.counts("l1").items():
        in_l1 = catalog["l1"] == label
        rates.append(
            {
                "l1": label,
                "hits": int(counts[in_l1].sum()),
                "per_1000_words": 1000 * counts[in_l1].sum() / max(catalog["length"][in_l1].sum(), 1),
                "texts": int((counts[in_l1] > 0).sum()),
                "l1_texts": n_texts,
                "authors": len(np.unique(authors[in_l1 & (counts > 0)])),
                "l1_authors": len(np.unique(authors[in_l1])),
            }
        )
    return rates


def sample_lines_by_l1(labels: Strings, max_lines: int) -> np.ndarray:
    """Return the sorted indices of at most `max_lines` lines, sampled at random from each L1 in turn."""
    rank_in_l1 = np.zeros(len(labels))
    for label, count in labels.counts().items():
        rank_in_l1[labels == label] = np.random.RandomState(0).permutation(count)
    return np.sort(np.argsort(rank_in_l1, kind="stable")[:max_lines])


def _sort_hits(schema: pa.Schema, hits: pa.Table) -> list[pa.RecordBatch]:
    ordered = hits.sort_by([("doc", "ascending"), ("chunk", "ascending"), ("match", "ascending")])
    return ordered.select(schema.names).cast(schema).to_batches(10_000)


def _find_hits(query: Query, documents: pa.RecordBatch) -> pa.RecordBatch:
    lines = lines_for_matches(documents, query.target, query.find(query.target.build_index(documents)))
    docs = documents["doc"].to_pylist()
    return pa.RecordBatch.from_pylist(
        [{"doc": docs[row], "hits": 1} | line._asdict() for row, line in lines], _HITS_SCHEMA
    )
