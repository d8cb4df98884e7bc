"""Everything that the runner does differently from one version of Spark to another."""

from collections.abc import Callable
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyspark
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from nli_spark.runners.spark.installed import major_minor

RECORDS_PER_BATCH = "spark.sql.execution.arrow.maxRecordsPerBatch"
_SPARK_HASH_SEED = 42
_session_versions: WeakKeyDictionary[SparkSession, tuple[int, ...]] = WeakKeyDictionary()


def is_before(spark: SparkSession, *version: int) -> bool:
    """Return whether the client or the server is older than `version`. Under Spark Connect, the two may differ."""
    if spark not in _session_versions:
        _session_versions[spark] = min(major_minor(spark.version), major_minor(pyspark.__version__))
    return _session_versions[spark] < version


def can_limit_batch_bytes(spark: SparkSession) -> bool:
    """Return whether this Spark can limit the size of an Arrow batch in bytes."""
    return not is_before(spark, 4, 0)


def batch_limits(spark: SparkSession) -> dict[str, str]:
    """Return the SQL settings that limit the size of Arrow batches on this version of Spark."""
    if can_limit_batch_bytes(spark):
        return {RECORDS_PER_BATCH: "100000", "spark.sql.execution.arrow.maxBytesPerBatch": "16m"}
    return {RECORDS_PER_BATCH: "10000"}


def to_arrow(frame: DataFrame) -> pa.Table:
    if not is_before(frame.sparkSession, 4, 0):
        return frame.toArrow()
    batches = frame._collect_as_arrow()  # type: ignore[operator]
    return pa.Table.from_batches(batches) if batches else to_arrow_schema(frame.schema).empty_table()


def from_arrow(spark: SparkSession, table: pa.Table) -> DataFrame:
    if not len(table):
        return spark.createDataFrame([], from_arrow_schema(table.schema))
    if not is_before(spark, 4, 0):
        return spark.createDataFrame(table)
    # Spark 3.5 takes Arrow only by way of pandas, which changes nulls and types. So call its internals directly.
    from pyspark.sql.pandas.serializers import ArrowStreamSerializer

    jvm: Any = spark._jvm
    sql_utils = jvm.PythonSQLUtils
    batches = spark.sparkContext._serialize_to_jvm(
        table.to_batches(), ArrowStreamSerializer(), sql_utils.readArrowStreamFromFile, jvm.ArrowIteratorServer
    )
    return DataFrame(
        sql_utils.toDataFrame(batches, from_arrow_schema(table.schema).json(), spark._jsparkSession), spark
    )


def repartition_by_id(frame: DataFrame, n_partitions: int, partition_id: Column) -> DataFrame:
    """Repartition into `n_partitions`, sending each row to the partition that its `partition_id` names."""
    if is_before(frame.sparkSession, 4, 1):
        return frame.repartition(n_partitions, F.lit(_partition_keys(n_partitions))[partition_id % n_partitions])
    return frame.repartitionById(n_partitions, partition_id)


@cache
def _partition_keys(n_partitions: int) -> list[int]:
    """Return, for each partition, an integer that Spark's hash partitioner sends to it."""
    from sklearn.utils import murmurhash3_32

    hashes = murmurhash3_32(np.arange(64 * n_partitions, dtype=np.int32), _SPARK_HASH_SEED)
    partition_ids, keys = np.unique(hashes % n_partitions, return_index=True)
    assert len(partition_ids) == n_partitions
    return keys.tolist()


def in_callers_job_group(spark: SparkSession, function: Callable[..., None]) -> Callable[..., None]:
    """Wrap a function so that one other thread can run it in this thread's Spark job group.

    Without pinned threads, there is no group to copy.
    """
    if is_before(spark, 4, 0):
        return pyspark.inheritable_thread_target(function)
    decorator: Any = pyspark.inheritable_thread_target(spark)
    return decorator(function) if callable(decorator) else function
