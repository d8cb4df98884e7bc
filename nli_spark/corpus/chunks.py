"""Joins each author's texts, in order, into chunks of a target length. docs/experiments.md gives the rules."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from nli_spark.corpus.authors import with_author_ids
from nli_spark.corpus.catalog import Catalog, factorize, first_indices, renumber_by_appearance
from nli_spark.corpus.loading import Corpus
from nli_spark.corpus.near_duplicates import with_near_duplicates
from nli_spark.corpus.pairs import with_empty_pair_columns
from nli_spark.corpus.sides import COPY_OF_A_TEST_TEXT, is_for_testing
from nli_spark.corpus.survey import (
    TOKENISED_SCHEMA,
    collect_tokenised_catalogs,
    require_unique_ids,
    tokenise_and_hash,
    tokenise_and_persist,
)
from nli_spark.errors import InputError, plural
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.readers.files import Cleaning
from nli_spark.readers.reading import Input
from nli_spark.readers.schema import DOCUMENT_SCHEMA
from nli_spark.runners.interface import Rows, Runner, partition_count_for, to_record_batches
from nli_spark.settings.study import ReadSettings

# The columns on which all the texts of a chunk must agree.
_GROUPING_COLUMNS = ["source", "person", "l1", "split", "fold", "l2"]
_SEPARATORS = {"text": "\n\n", "conllu": "\n\n", "remarks": " "}


def join_into_chunks(
    inputs: Sequence[Input],
    sizes: Sequence[int],
    runner: Runner,
    reading: ReadSettings,
    journal: Journal,
    *,
    for_training: bool,
) -> list[Input]:
    """Join the texts of each input into chunks. `sizes` has each input's chunk size in words, or 0 for no joining."""
    progress.detail("Joining texts into chunks")
    rows = {
        source.name: tokenise_and_persist(source) if for_training else _collect_measures(source, runner)
        for source in inputs
    }
    catalogs = collect_tokenised_catalogs([(source.origin, rows[source.name]) for source in inputs], runner)
    catalogs = [_source_catalog(source, catalog, journal) for source, catalog in zip(inputs, catalogs, strict=True)]
    catalog = with_empty_pair_columns(Catalog.concatenate(with_author_ids(catalogs, reading.no_author, journal)))
    if for_training:
        catalog = _exclude_duplicates(
            with_near_duplicates(Corpus(catalog, runner, rows, [], {}, Cleaning()), journal).catalog
        )
        inputs = [replace(source, rows=rows[source.name].select(*DOCUMENT_SCHEMA.names)) for source in inputs]
    chunked = []
    for source, chunk_words in zip(inputs, sizes, strict=True):
        texts = catalog.take(catalog["source"] == source.name)
        if chunk_words and for_training and not texts.has_values("person"):
            raise InputError(
                f"filter.chunk_words joins each author's texts, and no text in {source.origin} has an author. Name "
                "their column with --column author=NAME."
            )
        if chunk_words and not texts.has_values("person"):
            journal.note(
                f"No text in {source.origin} has an author, so none was joined into chunks of {chunk_words:,} words."
            )
        chunked.append(_chunk_input(source, texts, chunk_words, journal))
    return chunked


def _collect_measures(source: Input, runner: Runner) -> Rows:
    """Collect all but the texts of an input that is only scored, for which there may be no scratch space."""
    columns = [name for name in TOKENISED_SCHEMA.names if name not in ("text", "words", "conllu", "extras", "others")]
    return runner.from_arrow(tokenise_and_hash(source.rows).select(*columns).collect())


def _source_catalog(source: Input, catalog: Catalog, journal: Journal) -> Catalog:
    require_unique_ids(catalog, source, journal)
    if not catalog["row"].any():  # a DataFrame has no row order, so sort by id, with 9 before 10
        catalog = catalog.take(np.lexsort((catalog["id"].codes, list(map(len, catalog["id"])))))
    return catalog.with_columns(source=source.name, is_test=source.is_test)


def _exclude_duplicates(catalog: Catalog) -> Catalog:
    """Exclude the copies of test texts, and the long texts that repeat another author's, source's or split's.

    Once inside a chunk, a copy or near-duplicate could no longer be found and kept on one side of a split.
    """
    is_usable = (catalog["excluded"] == "") & (catalog["length"] > 0)
    is_test = is_usable & is_for_testing(catalog)
    is_copy = is_usable & ~is_test & catalog.is_copy_of(is_test)
    long_rows = np.flatnonzero(is_usable & ~is_test & ~is_copy & (catalog["duplicate_cluster"] != ""))
    cluster_ids, group_ids = (
        factorize(catalog["duplicate_cluster"][long_rows]),
        catalog.codes(*_GROUPING_COLUMNS)[long_rows],
    )
    is_repeat = np.isin(
        np.arange(len(catalog)), long_rows[group_ids != group_ids[first_indices(cluster_ids)[cluster_ids]]]
    )
    reasons = catalog["excluded"].where(~is_copy, COPY_OF_A_TEST_TEXT).where(~is_repeat, "repeat of a long text")
    return catalog.with_columns(excluded=reasons)


def _assign_chunks(catalog: Catalog, chunk_words: int) -> np.ndarray:
    """Assign each text to a chunk, without dividing any text.

    An author's words are spread evenly over their chunks, so that no short remainder is left.
    """
    can_join = (catalog["person"] != "") & (catalog["excluded"] == "") & (catalog["length"] > 0) & (chunk_words > 0)
    group_ids = factorize(np.where(can_join, -1, np.arange(len(catalog))), catalog.codes(*_GROUPING_COLUMNS))
    total_words = np.bincount(group_ids, catalog["length"])
    order = np.argsort(group_ids, kind="stable")
    ends = np.empty(len(catalog))
    ends[order] = np.cumsum(catalog["length"][order])
    midpoints = ends - (np.cumsum(total_words) - total_words)[group_ids] - catalog["length"] / 2
    n_chunks = np.maximum(np.round(total_words / max(chunk_words, 1)), 1)
    return renumber_by_appearance(
        factorize(group_ids, midpoints * n_chunks[group_ids] // np.maximum(total_words, 1)[group_ids])
    )


def _chunk_input(source: Input, catalog: Catalog, chunk_words: int, journal: Journal) -> Input:
    chunk_ids = _assign_chunks(catalog, chunk_words)
    sizes = np.bincount(chunk_ids)
    if (sizes > 1).any():
        texts, chunks = plural(int(sizes[sizes > 1].sum()), "text"), plural(int((sizes > 1).sum()), "chunk")
        journal.note(
            f"Joined {texts} of {source.origin}, author by author, into {chunks} of about {chunk_words:,} words."
        )
    names = catalog["id"]
    if not (chunk_words or catalog["has_own_id"].all()):  # a generated id must not be mistaken for a given one
        names = names.where(catalog["has_own_id"], "")
    assignments = pa.table(
        {
            "key": catalog["key"],
            "name": names.to_arrow(),
            "left_out": catalog["excluded"].to_arrow(),
            "chunk": chunk_ids,
            "place": np.arange(len(chunk_ids)),
        }
    )
    rows = source.rows.join(assignments, "key").map_ranges(
        "chunk", len(sizes), _join_chunks, DOCUMENT_SCHEMA, partition_count_for(len(chunk_ids))
    )
    cleaning = replace(source.cleaning, chunk_words=chunk_words or source.cleaning.chunk_words)
    return replace(source, rows=rows, cleaning=cleaning)


def _join_chunks(texts: pa.Table) -> Iterator[pa.RecordBatch]:
    batches = texts.sort_by([("chunk", "ascending"), ("place", "ascending")]).to_batches(1000)
    rows = (row for batch in batches for row in batch.to_pylist())
    return to_record_batches(
        (_join_texts(list(members)) for _, members in groupby(rows, itemgetter("chunk"))), DOCUMENT_SCHEMA
    )


def _join_texts(texts: list[dict[str, Any]]) -> dict[str, Any]:
    first = texts[0] | {"id": texts[0]["name"], "excluded": texts[0]["left_out"]}
    if len(texts) == 1:
        return first
    joined = {
        name: separator.join(filter(None, map(itemgetter(name), texts))) or None
        for name, separator in _SEPARATORS.items()
    }
    mixed = {name: None for name in ("prompt", "level") if len(set(map(itemgetter(name), texts))) > 1}
    return first | joined | mixed | {"id": f"{first['id']}..{texts[-1]['name']}", "extras": None}
