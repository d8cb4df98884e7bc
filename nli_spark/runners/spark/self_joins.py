"""Mines recurring n-grams with DataFrame jobs. Each large level is joined to itself; one task mines the small ones.

A level is stored as one row for each document and partition, with lists of occurrences. Only those few rows are
shuffled before the join, and its two sides share that shuffle.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from nli_spark.errors import InputError, plural
from nli_spark.feedback import progress
from nli_spark.ngrams.copies import LONG_NGRAM_TOKENS, MAX_REPORTED_DOCS, TooMuchCopiedError
from nli_spark.ngrams.keys import HALF_BITS, LOW_MASK, MAX_NGRAMS, pack, unpack
from nli_spark.ngrams.recurrence import (
    NGRAMS_SCHEMA,
    Candidates,
    Level,
    Recurrence,
    frequency_filter,
    pack_doc_positions,
    self_join,
    unigram_candidates,
)
from nli_spark.runners.interface import (
    MINED_SCHEMA,
    TOTAL_COLUMNS,
    MinedNgrams,
    document_rows,
    mined_batch,
    mined_rows,
    ngram_rows,
)
from nli_spark.runners.spark.rows import SparkRows
from nli_spark.runners.spark.versions import repartition_by_id, to_arrow
from nli_spark.text.streams import split_tokens

# Copied passages make hundreds of levels that hardly shrink, and a round of jobs for each would take many minutes.
# So a level that keeps this share of the previous one goes to one task at up to this many times `finish_below`.
_STALLED_SHARE = 0.9
_STALLED_FACTOR = 20
_TOO_MUCH_COPIED = -1  # the `n` of a row whose `index` lists the documents that exceeded the copied-text limit
# `doc_position` is the token's first occurrence: its document and position, packed into one integer.
_TOKEN_COUNTS_SCHEMA = pa.schema(
    [("token", pa.string()), *((name, pa.int64()) for name in ("df", "occurrences", "doc_position"))]
)
_DOCUMENTS_PER_BATCH = 4000
# A hash table of this many rows stays in the processor's cache, and is freed before the garbage collector moves it.
_ROWS_PER_JOIN = 200_000
# Partitioning by prefix avoids sampling, which runs the join twice. But it cannot split a common token's n-grams.
_MAX_RANGES_BY_PREFIX = 16
Totals = list[dict[str, int]]


@dataclass(frozen=True)
class _MinedLevel:
    """The mined rows for the n-grams of one length, or for all the lengths that one task finished."""

    rows: SparkRows  # with the schema MINED_SCHEMA
    totals: Totals  # the counts of n-grams, entries and occurrences in each batch of n-grams
    bounds: list[int]  # the first index of each partition but the first

    def total(self, name: str) -> int:
        return sum(total[name] for total in self.totals)


def mine(documents: SparkRows, n_tokens: int, recurrence: Recurrence, finish_below: int) -> tuple[MinedNgrams, int]:
    """Return the mined n-grams, and the number of levels that were joined as DataFrames."""
    documents.workspace.set_partitions_for(n_tokens)
    if n_tokens < finish_below:
        all_levels = _finish_in_one_task(documents, 0, 0, recurrence)
        return MinedNgrams(all_levels.rows, all_levels.rows, all_levels.totals), 0
    unigrams, level = _mine_unigrams(documents, recurrence.min_df)
    levels = [level]
    previous_size = math.inf
    n_copied = n_joined = 0
    while level.total("occurrences") and len(levels) != recurrence.max_n:
        n = len(levels)
        size = level.total("occurrences")
        first_index = sum(earlier.total("count") for earlier in levels)
        is_small = size < finish_below * (_STALLED_FACTOR if n > 2 and size > _STALLED_SHARE * previous_size else 1)
        if is_small or n_joined >= documents.workspace.max_joins:
            miner = replace(recurrence, max_long_ngrams=recurrence.max_long_ngrams - n_copied)
            levels.append(
                _finish_in_one_task(documents.with_frame(_explode_occurrences(level.rows.frame)), n, first_index, miner)
            )
            break
        level = _next_level(level, n, first_index, recurrence.min_df)
        levels.append(level)
        previous_size = size
        n_joined += 1
        if n >= LONG_NGRAM_TOKENS:
            n_copied += level.total("occurrences")
        progress.stage(f"Joined level {n}: {plural(level.total('count'), f'recurring {n + 1}-gram')}")
        if n_copied > recurrence.max_long_ngrams:
            most_copied = (
                _explode_occurrences(level.rows.frame)
                .groupBy("doc")
                .count()
                .sort(F.desc("count"), "doc")
                .take(MAX_REPORTED_DOCS)
            )
            raise TooMuchCopiedError([row["doc"] for row in most_copied])
    first, *later = (level.rows for level in levels)
    totals = [total for level in levels for total in level.totals]
    return MinedNgrams(unigrams.union(*later), first.union(*later), totals), n_joined


def _mine_unigrams(documents: SparkRows, min_df: int) -> tuple[SparkRows, _MinedLevel]:
    """Return the rows of the recurring tokens, and the level of their occurrences.

    Distinct tokens are few and some are very common, so each batch counts its own and the driver assigns the indices.
    """
    by_token = documents.map(_count_tokens, _TOKEN_COUNTS_SCHEMA, _DOCUMENTS_PER_BATCH).frame.groupBy("token")
    sums = by_token.agg(
        F.sum("df").alias("df"), F.sum("occurrences").alias("occurrences"), F.min("doc_position").alias("doc_position")
    )
    recurring = to_arrow(sums.where(F.col("df") >= min_df)).sort_by("token")
    index = np.arange(len(recurring))
    tokens = recurring["token"].combine_chunks()
    counts = recurring["occurrences"].to_numpy()
    doc, position = unpack(recurring["doc_position"].to_numpy())
    ones = np.ones_like(index)
    columns = [index, ones, -ones, index, recurring["df"].to_numpy(), doc, position, tokens]
    unigrams = pa.Table.from_batches(ngram_rows(pa.record_batch(columns, schema=NGRAMS_SCHEMA), counts), MINED_SCHEMA)
    rows = documents.map(partial(_index_tokens, tokens), MINED_SCHEMA, _DOCUMENTS_PER_BATCH)
    n_partitions = documents.workspace.partitions
    bounds = np.cumsum(counts).searchsorted(counts.sum() * np.arange(1, n_partitions) / n_partitions)
    level = _MinedLevel(rows, unigrams.select(TOTAL_COLUMNS).to_pylist(), bounds.tolist())
    return documents.with_frame(documents.workspace.to_dataframe(unigrams)), level


def _next_level(level: _MinedLevel, n: int, first_index: int, min_df: int) -> _MinedLevel:
    """Compute level n+1 from level n.

    The self-join gives every (n+1)-gram whose first and last n tokens both recur, and the frequency filter then keeps
    those that recur themselves.
    """
    workspace = level.rows.workspace
    n_partitions = len(level.bounds) + 1
    waves = math.ceil(level.total("occurrences") / _ROWS_PER_JOIN / workspace.cores)
    occurrences = _explode_occurrences(level.rows.frame, waves * workspace.cores)
    leading = occurrences.select("doc", "position", _high_half("index_and_last").alias("index"))
    following = occurrences.select(
        "doc", (F.col("position") - 1).alias("position"), _low_half("index_and_last").alias("last")
    )
    joined = leading.join(following.hint("shuffle_hash"), ["doc", "position"], "inner")
    candidates = joined.select(_pack("doc", "position").alias("doc_position"), _pack("index", "last").alias("key"))

    # Each partition ranks its own range of keys. Its offset follows from the counts of the partitions before it.
    if n_partitions > _MAX_RANGES_BY_PREFIX:
        ranges = candidates.repartitionByRange(n_partitions, "key")
    else:
        partition_id = sum(((_high_half("key") >= bound).cast("int") for bound in level.bounds), F.lit(0))
        ranges = repartition_by_id(candidates, n_partitions, partition_id)
    filtered = (
        level.rows.with_frame(ranges).map_partitions(partial(_filter_by_frequency, n + 1, min_df), MINED_SCHEMA).frame
    )
    checkpointed = workspace.checkpoint(filtered.withColumn("part", F.spark_partition_id()))
    totals = _collect_totals(checkpointed, "part")
    counts = np.bincount([total["part"] for total in totals], [total["count"] for total in totals], n_partitions)
    *offsets, end = accumulate(map(int, counts), initial=first_index)
    if end > MAX_NGRAMS:
        raise InputError("There are more n-grams than a vector has room for. Raise --min-df, or set --max-n.")
    shifted = checkpointed.withColumn("offset", F.lit(offsets)[F.col("part")]).drop("part")
    return _MinedLevel(level.rows.with_frame(shifted), totals, offsets[1:])


def _explode_occurrences(level: DataFrame, n_partitions: int = 0) -> DataFrame:
    """Explode a level into rows of (doc, position, index_and_last), which packs the n-gram's index and last token.

    They are packed because the two sides of the join share one shuffle only if they read the same columns.
    """
    lists = level.where(F.col("doc").isNotNull()).select("doc", "offset", "position", "index", "last")
    lists = lists.repartition(n_partitions, "doc") if n_partitions else lists
    flat = lists.select("*", F.posexplode("index").alias("row", "gram"))
    index_and_last = (
        F.shiftleft((F.col("offset") + F.col("gram")).cast("long"), HALF_BITS) + F.col("last")[F.col("row")]
    )
    return flat.select("doc", F.col("position")[F.col("row")].alias("position"), index_and_last.alias("index_and_last"))


def _finish_in_one_task(rows: SparkRows, n: int, first_index: int, recurrence: Recurrence) -> _MinedLevel:
    """Mine every level above n in one task, given the occurrences of level n. For n = 0, the rows are the documents."""
    task = partial(_mine_remaining_levels, n, first_index, recurrence)
    mined = rows.with_frame(rows.frame.repartition(1)).map_partitions(task, MINED_SCHEMA).persist()
    totals = _collect_totals(mined.frame, "index")
    if copied_docs := [total["index"] for total in totals if total["n"] == _TOO_MUCH_COPIED]:
        raise TooMuchCopiedError(copied_docs[0])  # type: ignore[arg-type]
    return _MinedLevel(mined, totals, [])


def _collect_totals(mined: DataFrame, extra_column: str) -> Totals:
    return [row.asDict() for row in mined.where(F.col("n").isNotNull()).select(*TOTAL_COLUMNS, extra_column).collect()]


def _count_tokens(documents: pa.RecordBatch) -> pa.RecordBatch:
    ngrams, occurrence_counts, _ = frequency_filter(unigram_candidates(pa.table(documents)), 0, 1)
    first_occurrence = pack(ngrams["doc"].to_numpy(), ngrams["position"].to_numpy())
    return pa.RecordBatch.from_arrays(
        [ngrams["token"], ngrams["df"], occurrence_counts, first_occurrence], schema=_TOKEN_COUNTS_SCHEMA
    )


def _index_tokens(tokens: pa.Array, documents: pa.RecordBatch) -> pa.RecordBatch:
    lists = split_tokens(documents["tokens"])
    indices = pc.index_in(lists.flatten(), tokens)
    doc_position = pack_doc_positions(documents["doc"].to_numpy(), lists.value_lengths().to_numpy())[
        np.asarray(indices.is_valid())
    ]
    index = indices.drop_null().to_numpy()
    return pa.concat_batches([mined_batch(doc=[]), *_level_rows(Level(doc_position, index, index))])


def _filter_by_frequency(n: int, min_df: int, candidates: pa.Table) -> Iterator[pa.RecordBatch]:
    doc_position, key = (column.to_numpy() for column in candidates.columns)
    order = np.argsort(doc_position)
    ngrams, occurrence_counts, level = frequency_filter(Candidates(n, doc_position[order], key[order]), 0, min_df)
    yield from ngram_rows(ngrams, occurrence_counts)
    yield from _level_rows(level)


def _level_rows(level: Level) -> Iterator[pa.RecordBatch]:
    doc, position = unpack(level.doc_position)
    return document_rows(doc, index=level.gram, position=position, last=level.last)


def _mine_remaining_levels(
    n: int, first_index: int, recurrence: Recurrence, rows: pa.Table
) -> Iterator[pa.RecordBatch]:
    if n:
        doc_position = pack(rows["doc"].to_numpy(), rows["position"].to_numpy())
        order = np.argsort(doc_position)
        index, last = unpack(rows["index_and_last"].to_numpy()[order])
        candidates = self_join(Level(doc_position[order], index, last), n)
    else:
        candidates = unigram_candidates(rows)
    try:
        yield from mined_rows(recurrence.levels(candidates, first_index))
    except TooMuchCopiedError as error:
        yield mined_batch(n=[_TOO_MUCH_COPIED], index=[error.docs])


def _pack(high: str, low: str) -> Column:
    return F.shiftleft(F.col(high).cast("long"), HALF_BITS) + F.col(low)


def _high_half(packed: str) -> Column:
    return F.shiftright(packed, HALF_BITS).cast("int")


def _low_half(packed: str) -> Column:
    return F.col(packed).bitwiseAND(LOW_MASK).cast("int")
