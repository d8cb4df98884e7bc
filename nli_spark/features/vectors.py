"""Sparse vectors: assembled in Spark, and handed on to Spark ML or SciPy."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy import sparse

from nli_spark.errors import InputError
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.rows import SparkRows
from nli_spark.storage import Location

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


class Vectors(NamedTuple):
    matrix: sparse.csr_array
    ids: list[str]
    labels: list[str | None]


class Part(NamedTuple):
    """Sources side by side, as (doc, indices), and `counts` unless all are 1. A document with nothing may be absent."""

    frame: DataFrame
    widths: dict[str, int]


def assemble(postings: DataFrame) -> DataFrame:
    """One row of (doc, sorted indices) for each document that has any n-gram."""
    from pyspark.sql import functions as F

    # Each row is sorted and no two overlap, so it is enough to put the rows in order.
    return postings.groupBy("doc").agg(F.flatten(F.sort_array(F.collect_list("indices"))).alias("indices"))


def find_in(
    documents: DataFrame, vocabulary: Vocabulary, tokens: Callable[[pa.RecordBatch], pa.ListArray], *, counted: bool
) -> DataFrame:
    """One row of (doc, sorted indices) for each document, and with `counted` their `counts`."""
    shared = documents.sparkSession.sparkContext.broadcast(vocabulary)
    names = ["indices", "counts"] if counted else ["indices"]
    schema = pa.schema([("doc", pa.int32()), *((name, pa.list_(pa.int32())) for name in names)])

    def find(batch: pa.RecordBatch) -> pa.RecordBatch:
        found = shared.value.find(tokens(batch))
        lists = [pa.ListArray.from_arrays(found.indptr, one) for one in (found.indices, found.data)[: len(names)]]
        return pa.RecordBatch.from_arrays([batch["doc"], *lists], schema=schema)

    return SparkRows(documents).map(find, schema).frame


def split_tokens(separator: str, documents: pa.RecordBatch) -> pa.ListArray:
    return pc.split_pattern(documents["tokens"], separator)


def collect_matrix(vectors: DataFrame, shape: tuple[int, int]) -> sparse.csr_array:
    """From a part's frame."""
    table = vectors.toArrow()
    row_of = np.full(shape[0], -1)
    row_of[table["doc"].to_numpy()] = np.arange(len(table))
    table = table.drop_columns("doc").take(pa.array(row_of, mask=row_of < 0))
    return as_matrix(shape[1], *(column.combine_chunks() for column in table.columns))


def as_matrix(width: int, indices: pa.ListArray, counts: pa.ListArray | None = None) -> sparse.csr_array:
    """A null list is an empty row."""
    flat, lengths = np.array(indices.flatten()), indices.value_lengths().fill_null(0).to_numpy()
    values = np.ones(len(flat), np.int8) if counts is None else np.array(counts.flatten())
    # LIBLINEAR takes 32-bit indices only.
    starts = np.append(0, np.cumsum(lengths)).astype(np.int32)
    return sparse.csr_array((values, flat, starts), (len(lengths), width))


def by_source(matrix: sparse.csr_array, widths: dict[str, int]) -> dict[str, sparse.csr_array]:
    if len(widths) == 1:
        return dict.fromkeys(widths, matrix)
    ends = np.cumsum([*widths.values()])
    return {name: matrix[:, end - width : end] for (name, width), end in zip(widths.items(), ends, strict=True)}


def as_ml_vectors(matrix: sparse.csr_array) -> pa.StructArray:
    """In the layout of Spark ML's vector type, where the type 0 means sparse."""
    rows, starts = matrix.shape[0], matrix.indptr.astype(np.int32)
    lists = (pa.ListArray.from_arrays(starts, one) for one in (matrix.indices, matrix.data.astype(float)))
    fields = [np.zeros(rows, np.int8), np.full(rows, matrix.shape[1], np.int32), *lists]
    return pa.StructArray.from_arrays(fields, ["type", "size", "indices", "values"])


def with_ml_vectors(rows: DataFrame, size: int) -> DataFrame:
    """Replace the column `indices`, where null means none, by `features`, a Spark ML vector."""
    from pyspark.ml.linalg import VectorUDT
    from pyspark.sql.types import StructField, StructType

    def convert(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            vectors = as_ml_vectors(as_matrix(size, batch["indices"]))
            yield batch.drop_columns("indices").append_column("features", vectors)

    # SQL cannot cast a struct to the vector type, but a batch that comes back from Python is taken as one.
    typed = StructType([*rows.drop("indices").schema.fields, StructField("features", VectorUDT())])
    return rows.mapInArrow(convert, typed)


def read_vectors(folder: Location) -> Vectors:
    names = [name for name in folder.files() if name.startswith("part-") and name.endswith(".parquet")]
    try:
        tables = [pq.read_table(pa.BufferReader((folder / name).read_bytes())) for name in names]
        table = pa.concat_tables(tables)
        vectors = table["features"].combine_chunks()
    except (pa.ArrowException, KeyError):
        raise InputError(f"There are no vectors at {folder}. Give a folder that `ngrams` wrote.") from None
    matrix = as_matrix(vectors.field("size")[0].as_py(), vectors.field("indices")).astype(np.float64)
    return Vectors(matrix, table["id"].to_pylist(), table["l1"].to_pylist())
