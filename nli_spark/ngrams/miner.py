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
from nli_spark.ngrams.copies import LONG, MOST_NAMED, TooMuchCopiedError
from nli_spark.ngrams.finish import FINISHED, NGRAM_COLUMNS, REFUSED, Finish
from nli_spark.ngrams.keys import HALF, LOW, MOST_NGRAMS
from nli_spark.workspace import Workspace

# Ranks are taken within this many ranges of keys, so that no task has to sort a whole level.
KEY_RANGES = 1024


@dataclass(frozen=True)
class Mined:
    ngrams: DataFrame  # NGRAM_COLUMNS, where `doc` and `position` are the first occurrence; `token` if n is 1
    postings: DataFrame  # doc, indices: a document's n-grams, sorted, in a row for each span of lengths
    counts: list[int]  # how many n-grams have length 1, 2, ...
    entries: int  # the sum of their document frequencies


@dataclass(frozen=True)
class _Recurring:
    ngrams: DataFrame  # key, index, df, place
    count: int
    occurrences: int
    entries: int


def mine(
    workspace: Workspace,
    documents: DataFrame,
    length: int,
    *,
    min_df: int,
    max_n: int | None,
    finish_below: int,
    copied_limit: int,
) -> Mined:
    """Mine (doc, tokens), where `tokens` are joined by single spaces and number about `length` in all.

    Once a level has fewer than `finish_below` occurrences, one task does the rest.
    """
    level, occurrences, copied, entries = documents.where(F.col("tokens") != ""), length, 0, 0
    ngrams: list[DataFrame] = []
    postings: list[DataFrame] = []
    counts: list[int] = []
    workspace.size_for(length)
    while not counts or (occurrences and len(counts) != max_n):
        n = len(counts) + 1
        if 0 < occurrences < finish_below:
            finish = Finish(len(counts), sum(counts), min_df, max_n, copied_limit - copied)
            rest = workspace.cut(level.repartition(1).mapInArrow(finish, from_arrow_schema(FINISHED)))
            ngrams.append(rest.where(F.col("index").isNotNull()).drop("indices"))
            postings.append(rest.where(F.col("index").isNull()).select("doc", "indices"))
            levels = ngrams[-1].groupBy("n").agg(F.count("*"), F.sum("df")).collect()
            sizes = {length: count for length, count, _ in levels}
            if REFUSED in sizes:
                raise TooMuchCopiedError(
                    [row["doc"] for row in rest.where(F.col("n") == REFUSED).sort("index").collect()]
                )
            counts += [sizes[length] for length in sorted(sizes)]
            entries += sum(df for *_, df in levels)
            break
        if n == 1:
            spread = level.repartition(workspace.partitions, "doc")
            candidates = spread.select("doc", F.posexplode(F.split("tokens", " ")).alias("position", "key"))
            # Tokens are few, so each partition of documents counts its own before the shuffle.
            to_count, prefix, last, key_range = candidates, F.lit(-1), F.col("index"), F.substring("key", 1, 1)
        else:
            candidates = workspace.cut(_extend(level, workspace.partitions))
            to_count, prefix, last = candidates.repartition(workspace.partitions, "key"), _high("key"), _low("key")
            key_range = F.floor((prefix - sum(counts[:-1])) / (1 + counts[-1] // KEY_RANGES))
        found = _recurring(workspace, to_count, key_range, sum(counts), min_df)
        survivors = candidates.join(found.ngrams.select("key", "index").hint("shuffle_hash"), "key", "inner")
        level = workspace.cut(survivors.select("doc", "position", "index", last.alias("last")))
        ngrams.append(_describe(found.ngrams, n, prefix, last))
        postings.append(level.groupBy("doc").agg(F.sort_array(F.collect_set("index")).alias("indices")))
        counts.append(found.count)
        occurrences, entries = found.occurrences, entries + found.entries
        copied += occurrences if n > LONG else 0
        if copied > copied_limit:
            most = level.groupBy("doc").count().sort(F.desc("count"), "doc").take(MOST_NAMED)
            raise TooMuchCopiedError([row["doc"] for row in most])
        progress.stage(f"Joined level {n}: {plural(found.count, 'recurring n-gram')}")
    counts = [count for count in counts if count]
    progress.stage(f"Mined {plural(sum(counts), 'recurring n-gram')}, the longest of {plural(len(counts), 'token')}")
    return Mined(_union(ngrams), _union(postings), counts, entries)


def _extend(level: DataFrame, partitions: int) -> DataFrame:
    """The self-join: every (n+1)-gram whose first and last n tokens both recur."""
    # Only if both sides read the same columns do they share one shuffle.
    level = level.select("doc", "position", _pack("index", "last").alias("both")).repartition(partitions, "doc")
    leading = level.select("doc", "position", _high("both").alias("index"))
    following = level.select("doc", (F.col("position") - 1).alias("position"), _low("both").alias("last"))
    joined = leading.join(following.hint("shuffle_hash"), ["doc", "position"], "inner")
    return joined.select("doc", "position", _pack("index", "last").alias("key"))


def _recurring(
    workspace: Workspace, candidates: DataFrame, key_range: Column, first_index: int, min_df: int
) -> _Recurring:
    """The document-frequency filter, and an index for each key that passes it."""
    in_documents = candidates.groupBy("key", "doc").agg(F.count("*").alias("uses"), F.min("position").alias("first"))
    counted = in_documents.groupBy("key").agg(
        F.count("*").alias("df"), F.sum("uses").alias("occurrences"), F.min(_pack("doc", "first")).alias("place")
    )
    kept = workspace.cut(counted.where(F.col("df") >= min_df).withColumn("range", key_range))
    totals = [F.count("*").alias("keys"), *(F.sum(name).alias(name) for name in ("occurrences", "df"))]
    sizes = sorted(kept.groupBy("range").agg(*totals).collect())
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
    return _Recurring(
        workspace.cut(numbered),
        end - first_index,
        *(sum(size[name] for size in sizes) for name in ("occurrences", "df")),
    )


def _describe(ngrams: DataFrame, n: int, prefix: Column, last: Column) -> DataFrame:
    columns = [F.col("index"), F.lit(n), prefix, last, F.col("df").cast("int"), _high("place"), _low("place")]
    token = F.col("key") if n == 1 else F.lit(None).cast("string")
    return ngrams.select(*columns, token).toDF(*NGRAM_COLUMNS, "token")


def _union(frames: list[DataFrame]) -> DataFrame:
    return reduce(DataFrame.unionByName, frames)


def _pack(high: str, low: str) -> Column:
    return F.shiftleft(F.col(high).cast("long"), HALF) + F.col(low)


def _high(packed: str) -> Column:
    return F.shiftright(packed, HALF).cast("int")


def _low(packed: str) -> Column:
    return F.col(packed).bitwiseAND(LOW).cast("int")
