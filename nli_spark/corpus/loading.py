"""Loads inputs into a corpus that is validated, filtered and numbered for the jobs that follow."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.corpus.author_columns import with_inferred_authors
from nli_spark.corpus.authors import normalise_placeholders, require_unrounded_ids, with_persons
from nli_spark.corpus.boilerplate import Boilerplate, find_boilerplate
from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.concentration import CorpusAuthors
from nli_spark.corpus.filters import CorpusFilter, require_documents
from nli_spark.corpus.pairs import with_empty_pair_columns
from nli_spark.corpus.sides import is_for_testing
from nli_spark.corpus.strings import Strings
from nli_spark.corpus.survey import (
    TOKENISED_SCHEMA,
    checked_catalog,
    collect_tokenised_catalogs,
    columns_read,
    tables_without_column,
    tokenise_and_hash,
    tokenise_and_persist,
    update_lengths_and_hashes,
)
from nli_spark.errors import InputError, plural, quote_list
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.readers.corrected import CORRECTIONS_HINT
from nli_spark.readers.files import Cleaning
from nli_spark.readers.numbers import commonest_spellings
from nli_spark.readers.reading import Input
from nli_spark.readers.schema import DOCUMENT_SCHEMA, METADATA_FIELDS, UNCORRECTED
from nli_spark.runners.interface import Rows, Runner, to_record_batches
from nli_spark.settings.study import Filters, ReadSettings
from nli_spark.text.annotator import Annotator

L1_COLUMN_HINT = (
    "Name the column of L1s with --column l1=NAME, or say where the L1 is in the folder or file names with "
    "--path-pattern, as in '{l1}_*'."
)
_SEPARATORS = {"words": " ", "text": "\n\n", "conllu": "\n\n"}
# A larger corpus is searched for boilerplate in a sample of its texts.
_MAX_TEXTS_SEARCHED, _MAX_WORDS_SEARCHED = 20_000, 5_000_000


@dataclass(frozen=True)
class Corpus:
    """A catalog, together with the rows of each source, which hold the texts.

    A document's number, `doc`, is its row in the catalog, which is sorted by source and id.
    """

    catalog: Catalog
    runner: Runner
    rows: dict[str, Rows]
    sources: list[dict[str, Any]]  # a summary of what was read from each source
    annotators: dict[str, Annotator | None]  # the annotator that produced each source's `conllu`
    cleaning: Cleaning  # the cleaning applied to the sources other than a test corpus
    annotator: Annotator | None = None  # the one that all sources share, once a job has asked for annotation

    def with_catalog(self, catalog: Catalog) -> Corpus:
        """Return this corpus with another catalog, usually a subset of its documents."""
        return replace(self, catalog=catalog)

    def describe(self) -> dict[str, Any]:
        return self.catalog.describe() | {"sources": self.sources}

    def text_keys(self, source: str) -> pa.Table:
        """Return (key, doc, half) for each original text in use. Only a merged document has a second half."""
        catalog = self.catalog
        first = np.flatnonzero(catalog["source"] == source).astype(np.int32)
        second = first[catalog["second_key"][first] != 0]
        keys = np.append(catalog["key"][first], catalog["second_key"][second])
        position_in_pair = np.repeat(np.array([0, 1], np.int8), [len(first), len(second)])
        return pa.table({"key": keys, "doc": np.append(first, second), "half": position_in_pair})

    def rows_in_use(self, source: str) -> Rows:
        """Return a source's rows, without those that were dropped from the catalog."""
        return self.rows[source].join(self.text_keys(source).select(["key"]), "key")

    def sample_words(self, max_documents: int = 200) -> list[list[str]]:
        """Return the words of at most `max_documents` documents, spaced evenly over the catalog."""
        sample = self.with_catalog(
            self.catalog.take(np.arange(0, len(self.catalog), 1 + len(self.catalog) // max_documents))
        )
        tables = [sample.rows_in_use(source).select("words").collect() for source in self.rows]
        return [text.split() for table in tables for text in table["words"].to_pylist()]

    def collect(self, *columns: str) -> pa.Table:
        """Collect these columns into this process, in catalog order. A merged document gives only its first text."""
        tables = [
            rows.select("key", *columns).join(self.text_keys(source).filter(pc.field("half") == 0), "key").collect()
            for source, rows in self.rows.items()
        ]
        return pa.concat_tables(tables, promote_options="permissive").sort_by("doc")

    def documents(self, *columns: str) -> Rows:
        """Return `doc` and these columns, distributed over the runner.

        A merged document has both its texts joined, and the metadata of the first.
        """
        first, *others = (
            self.runner.distribute(rows.select("key", *columns).join(self.text_keys(source), "key"))
            for source, rows in self.rows.items()
        )
        if not self.catalog.has_values("second_key"):
            return first.union(*others).select("doc", *columns)
        schema = pa.schema([("doc", pa.int32()), *map(TOKENISED_SCHEMA.field, columns)])
        return first.union(*others).map_ranges("doc", len(self.catalog), partial(_join_merged_texts, schema), schema)

    def documents_with_metadata(self, *columns: str) -> Rows:
        """Return the rows of `documents` in catalog order, with each one's id and metadata from the catalog."""
        metadata = self.catalog.to_table("id", *METADATA_FIELDS).append_column(
            "doc", pa.array(np.arange(len(self.catalog), dtype=np.int32))
        )
        return self.documents(*columns).join(metadata, "doc").sort_by("doc", len(metadata))


def load_corpus(
    inputs: list[Input],
    runner: Runner,
    corpus_filter: CorpusFilter,
    filters: Filters,
    reading: ReadSettings,
    *,
    labelled: bool,
    prevent_leaks: bool,
) -> Corpus:
    """Tokenise, validate and filter the inputs, and combine them into one corpus.

    With `labelled`, keep only documents that have both words and an L1. With `prevent_leaks`, reject rounded author ids
    and remove boilerplate.
    """
    rows, catalogs, sources = {}, [], []
    inputs = sorted(inputs, key=lambda source: (source.is_test, source.name))
    for source in inputs:
        progress.detail(f"Tokenising {source.origin}")
        rows[source.name] = tokenise_and_persist(source)
    unchecked = collect_tokenised_catalogs([(source.origin, rows[source.name]) for source in inputs], runner)
    for source in inputs:
        catalog = checked_catalog(source, unchecked.pop(0), corpus_filter.labeller, corpus_filter.journal)
        _check_corrections(catalog, source.origin, corpus_filter)
        if labelled and not source.is_unlabelled and not catalog.has_values("l1"):
            raise InputError(f"No document in {source.origin} has an L1. {L1_COLUMN_HINT}")
        summary: dict[str, Any] = {
            "name": source.name,
            "path": source.origin,
            "format": source.format,
            "documents": len(catalog),
        }
        summary["label_mapping"] = corpus_filter.labeller.mappings[source.name]
        summary["columns"] = columns_read(catalog)
        summary["tables_without"] = {field: tables_without_column(catalog, field) for field in ("l1", "author")}
        merged_labels = corpus_filter.labeller.merged[source.name]
        sources.append(summary | {"merged_labels": merged_labels} if merged_labels else summary)
        catalogs.append(with_empty_pair_columns(_sort_canonically(catalog)))
    catalog = _unify_number_spellings(Catalog.concatenate(with_persons(catalogs, reading, corpus_filter.journal)))
    if labelled:
        catalog = corpus_filter.exclude_non_languages(catalog, {source.name: source.filter for source in inputs})
    catalog = with_inferred_authors(catalog, rows, normalise_placeholders(reading.no_author), corpus_filter.journal)
    cleaning = Cleaning.combine([source.cleaning for source in inputs if not source.is_test])
    corpus = Corpus(catalog, runner, rows, sources, {source.name: source.annotator for source in inputs}, cleaning)
    if prevent_leaks:
        require_unrounded_ids(catalog)
    if prevent_leaks and "boilerplate" not in corpus_filter.journal.allowed:
        corpus = _remove_boilerplate(
            corpus, _boilerplate_sample(catalog, inputs, corpus_filter, filters), corpus_filter.journal
        )

    catalogs, unlabelled = [], []
    for source in inputs:
        catalog = corpus.catalog.take(corpus.catalog["source"] == source.name)
        if source.is_unlabelled:
            unlabelled.append(catalog := corpus_filter.apply_to_unlabelled(catalog, source.filter, filters))
        else:
            catalogs.append(catalog := corpus_filter.apply_all(catalog, source.filter, labelled=labelled))
        require_documents(catalog, source.origin, corpus_filter.journal)
    catalog = corpus_filter.apply_all(Catalog.concatenate(catalogs), filters, labelled=labelled)
    catalog = Catalog.concatenate([catalog, *unlabelled])
    for is_test in sorted({source.is_test for source in inputs}):
        origins = ", ".join(source.origin for source in inputs if source.is_test == is_test)
        require_documents(catalog.take(catalog["is_test"] == is_test), origins, corpus_filter.journal)
    return corpus.with_catalog(catalog)


def _boilerplate_sample(
    catalog: Catalog, inputs: list[Input], corpus_filter: CorpusFilter, filters: Filters
) -> Catalog:
    """Return the texts in which to look for boilerplate: those of the chosen L1s, without test texts or copies."""
    quiet_filter = replace(corpus_filter, journal=Journal())
    by_source = [
        quiet_filter.filter_by_label(catalog.take(catalog["source"] == source.name), source.filter)
        for source in inputs
        if not source.is_unlabelled
    ]
    eligible = quiet_filter.filter_by_label(Catalog.concatenate(by_source), filters)
    eligible = eligible.take((eligible["l1"] != "") & (eligible["length"] > 0) & ~is_for_testing(eligible)).first_rows(
        "digest"
    )
    sample_step = 1 + max(len(eligible) // _MAX_TEXTS_SEARCHED, int(eligible["length"].sum()) // _MAX_WORDS_SEARCHED)
    return eligible.take(
        np.arange(0, len(eligible), sample_step)
    )  # sorted by digest, so this sample is effectively random


def _remove_boilerplate(corpus: Corpus, sample: Catalog, journal: Journal) -> Corpus:
    if len(sample.counts("l1")) < 2:
        return corpus
    progress.detail("Looking for boilerplate")
    texts = corpus.with_catalog(sample).collect("text")["text"].to_pylist()
    keys = find_boilerplate(texts, CorpusAuthors.from_catalog(sample))
    if not keys:
        return corpus
    boilerplate = Boilerplate(keys)
    rows = {
        name: tokenise_and_hash(source_rows.select(*DOCUMENT_SCHEMA.names).map(boilerplate, DOCUMENT_SCHEMA)).persist()
        for name, source_rows in corpus.rows.items()
    }
    before = corpus.catalog
    after = update_lengths_and_hashes(before, rows, corpus.runner)
    if (after["length"] > 0).sum() < (before["length"] > 0).sum() / 2:
        raise InputError(
            "Most of the texts consist only of lines that one L1's authors share word for word, such as "
            f"{quote_list(boilerplate.commonest_removed_lines(texts), 2)}. Check that --column text=NAME names the "
            "essays. If they are versions of a set text, as in a dictation, pass --set allow=boilerplate."
        )
    journal.note(
        f"Removed boilerplate from {plural(int((before['checksum'] != after['checksum']).sum()), 'text')}: headings, "
        "footers or other lines that many authors with one L1 share word for word, and that hardly anyone else has, "
        f"such as {quote_list(boilerplate.commonest_removed_lines(texts), 3)}. Such lines would give the L1 away. To "
        "keep them, pass --set allow=boilerplate."
    )
    return replace(corpus, catalog=after, rows=rows, cleaning=replace(corpus.cleaning, boilerplate=keys))


def _check_corrections(catalog: Catalog, origin: str, corpus_filter: CorpusFilter) -> None:
    is_uncorrected = catalog["excluded"] == UNCORRECTED
    if not is_uncorrected.any():
        return
    if not catalog["length"].any():
        raise InputError(f"No text in {origin} has corrections. {CORRECTIONS_HINT}")
    kept_labels = set(map(corpus_filter.labeller.normalise, catalog.take(catalog["excluded"] == "").counts("l1")))
    lost_labels = [
        label
        for label in catalog.take(is_uncorrected).counts("l1")
        if corpus_filter.labeller.normalise(label) not in kept_labels
    ]
    if lost_labels and not corpus_filter.labeller.has_label_filter:
        corpus_filter.journal.note(
            f"In {origin}, no text with the L1 {quote_list(lost_labels)} has corrections, so every such text is left "
            "out."
        )


def _unify_number_spellings(catalog: Catalog) -> Catalog:
    """Give each number one spelling, so that `3` and `3.0` are not two levels or two folds."""

    def respell(column: Strings) -> Strings:
        spellings = commonest_spellings(column.counts())
        return column.map_values(lambda cell: spellings.get(cell, cell))

    return catalog.with_columns(level=respell(catalog["level"]), fold=respell(catalog["fold"]))


def _sort_canonically(catalog: Catalog) -> Catalog:
    """Sort by id, or by content where the id was generated, so that the row order cannot affect the splits."""
    own_ids = catalog["id"].where(catalog["has_own_id"], "")
    sort_keys = [catalog["author"], catalog["l1"], catalog["checksum"], own_ids]
    return catalog.take(np.lexsort([column.codes for column in sort_keys]))


def _join_merged_texts(schema: pa.Schema, texts: pa.Table) -> Iterator[pa.RecordBatch]:
    def merge(parts: list[dict[str, Any]]) -> dict[str, Any]:
        text_columns = _SEPARATORS.keys() & schema.names
        return parts[0] | {
            name: _SEPARATORS[name].join(filter(None, (part[name] for part in parts))) for name in text_columns
        }

    rows = texts.sort_by([("doc", "ascending"), ("half", "ascending")]).to_pylist()
    return to_record_batches((merge(list(parts)) for _, parts in groupby(rows, itemgetter("doc"))), schema)
