"""Finds the n-grams that occur in at least `min_df` documents (Bykh & Meurers 2012, sections 4 and 5).

Level n is a frame of occurrences: (doc, position, index, last). Both halves of a recurring n-gram
recur, so level n+1 is level n joined to itself at the next position, filtered by document frequency.

An n-gram's index is its rank by length and then by its tokens. That depends on the data alone, so a
lost partition is rebuilt the same, and the n-grams of any subset of the documents keep their order.
"""

from dataclasses import dataclass
from functools import reduce
from itertools import accumulate

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from nli_spark import progress
from nli_spark.errors import InputError, plural
from nli_spark.ngrams.finish import FINISHED, NGRAM_COLUMNS, Finish
from nli_spark.ngrams.keys import HALF, LOW, MOST_NGRAMS
from nli_spark.workspace import Workspace

# Ranks are taken within this many ranges of keys, so that no task has to sort a whole level.
KEY_RANGES = 1024


@dataclass(frozen=True)
class Mined:
    tokens: DataFrame  # index, token: the recurring unigrams
    ngrams: DataFrame  # NGRAM_COLUMNS; `doc` and `position` are the first occurrence
    postings: DataFrame  # doc, indices: the n-grams of a document, in any number of disjoint rows
    counts: list[int]  # how many n-grams have length 1, 2, ...


@dataclass(frozen=True)
class _Recurring:
    ngrams: DataFrame  # key, index, df, place
    count: int
    occurrences: int


def mine(workspace: Workspace, documents: DataFrame, *, min_df: int, max_n: int | None, finish_below: int) -> Mined:
    """Mine (doc, tokens). Once a level has fewer than `finish_below` occurrences, one task does the rest."""
    candidates = documents.select("doc", F.posexplode("tokens").alias("position", "key"))
    found = _recurring(workspace, candidates, F.substring("key", 1, 1), 0, min_df)
    tokens = found.ngrams.select("index", F.col("key").alias("token"))
    prefix, last = F.lit(-1), F.col("index")
    ngrams, levels, counts = [], [], []
    while True:
        n = len(counts) + 1
        ngrams.append(_describe(found.ngrams, n, prefix, last))
        survivors = candidates.join(found.ngrams.select("key", "index").hint("shuffle_hash"), "key", "inner")
        levels.append(workspace.cut(survivors.select("doc", "position", "index", last.alias("last"))))
        if not found.count:
            break
        counts.append(found.count)
        progress.stage(f"Mined length {n}: {plural(found.count, 'recurring n-gram')}")
        if n == max_n or found.occurrences < finish_below:
            break
        candidates = workspace.cut(_extend(levels[-1], workspace.partitions))
        prefix, last = _high("key"), _low("key")
        key_range = F.floor((prefix - sum(counts[:-1])) / (1 + found.count // KEY_RANGES))
        found = _recurring(workspace, candidates, key_range, sum(counts), min_df)

    postings = _union(levels).groupBy("doc").agg(F.collect_set("index").alias("indices"))
    if found.count and n != max_n:
        finish = Finish(n, sum(counts), min_df, max_n)
        rest = workspace.cut(levels[-1].coalesce(1).mapInArrow(finish, from_arrow_schema(FINISHED)))
        ngrams.append(rest.where(F.col("index").isNotNull()).select(NGRAM_COLUMNS))
        postings = postings.unionByName(rest.where(F.col("index").isNull()).select("doc", "indices"))
        counts += [row["count"] for row in sorted(ngrams[-1].groupBy("n").count().collect())]
        progress.stage(f"Mined up to length {len(counts)}: {plural(sum(counts), 'recurring n-gram')} in all")
    return Mined(tokens, _union(ngrams), postings, counts)


def _extend(level: DataFrame, partitions: int) -> DataFrame:
    """The self-join: every (n+1)-gram whose first and last n tokens both recur."""
    level = level.repartition(partitions, "doc")
    following = level.select("doc", (F.col("position") - 1).alias("position"), "last")
    joined = level.drop("last").join(following, ["doc", "position"], "inner")
    return joined.select("doc", "position", _pack("index", "last").alias("key"))


def _recurring(
    workspace: Workspace, candidates: DataFrame, key_range: Column, first_index: int, min_df: int
) -> _Recurring:
    """The document-frequency filter, and an index for each key that passes it."""
    counted = candidates.groupBy("key").agg(
        F.count_distinct("doc").alias("df"),
        F.count("*").alias("occurrences"),
        F.min(_pack("doc", "position")).alias("place"),
    )
    kept = workspace.cut(counted.where(F.col("df") >= min_df).withColumn("range", key_range))
    sizes = sorted(kept.groupBy("range").agg(F.count("*").alias("keys"), F.sum("occurrences").alias("all")).collect())
    *starts, end = accumulate((size["keys"] for size in sizes), initial=first_index)
    if end > MOST_NGRAMS:
        raise InputError("There are more n-grams than a vector has room for. Raise --min-df, or set --max-n.")
    range_type = pa.string() if first_index == 0 else pa.int64()
    ranges = {
        "range": pa.array([size["range"] for size in sizes], range_type),
        "start": pa.array(starts, pa.int32()),
    }
    rank = F.row_number().over(Window.partitionBy("range").orderBy("key")) - 1
    numbered = kept.join(F.broadcast(workspace.spark.createDataFrame(pa.table(ranges))), "range", "inner").select(
        "key", (F.col("start") + rank).alias("index"), "df", "place"
    )
    return _Recurring(workspace.cut(numbered), end - first_index, sum(size["all"] for size in sizes))


def _describe(ngrams: DataFrame, n: int, prefix: Column, last: Column) -> DataFrame:
    columns = [F.col("index"), F.lit(n), prefix, last, F.col("df").cast("int"), _high("place"), _low("place")]
    return ngrams.select(columns).toDF(*NGRAM_COLUMNS)


def _union(frames: list[DataFrame]) -> DataFrame:
    return reduce(DataFrame.unionByName, frames)


def _pack(high: str, low: str) -> Column:
    return F.shiftleft(F.col(high).cast("long"), HALF) + F.col(low)


def _high(packed: str) -> Column:
    return F.shiftright(packed, HALF).cast("int")


def _low(packed: str) -> Column:
    return F.col(packed).bitwiseAND(LOW).cast("int")
