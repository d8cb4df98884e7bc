"""Runs the parsers on the executors, for a corpus that the driver should not hold."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from itertools import groupby
from operator import itemgetter
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from nli_spark.corpus.conform import conform, needed_columns, reading
from nli_spark.corpus.formats import json_lines, parquet
from nli_spark.corpus.parts import Layout, Part, ReadOptions, Record
from nli_spark.corpus.schema import DOCUMENTS
from nli_spark.errors import InputError
from nli_spark.workspace import Workspace

# Given a file's name and Spark's rows from it, gives its records.
ToRecords = Callable[[str, Iterable[dict[str, Any]]], Iterable[Record]]


def read_on_executors(workspace: Workspace, layout: Layout, options: ReadOptions) -> DataFrame:
    readers = {parquet.parse: _read_parquet, json_lines.parse: _read_lines}
    frames = [
        read(workspace, layout, parts, options)
        for parser, read in readers.items()
        if (parts := [part for part in layout.parts if part.parse is parser])
    ]
    return reduce(DataFrame.unionByName, frames)


def conform_frame(frame: DataFrame, origin: str, options: ReadOptions) -> DataFrame:
    """A caller's DataFrame in the document schema. Its rows have no place, so `row` is 0."""
    with reading(origin):
        cells = _cells(frame, options)
    rows = frame.select(F.lit("").alias("file"), F.lit(0).alias("row"), cells)
    return _to_documents(rows, lambda _: origin, _records_in_cells, options, lambda _: "")


def _cells(frame: DataFrame, options: ReadOptions) -> Column:
    quoted = ("`" + name.replace("`", "``") + "`" for name in needed_columns(frame.columns, options))
    return F.struct(*quoted).alias("cells")


def _records_in_cells(file: str, rows: Iterable[dict[str, Any]]) -> Iterable[Record]:
    return ((row["row"], row["cells"]) for row in rows)


def _read_parquet(workspace: Workspace, layout: Layout, parts: list[Part], options: ReadOptions) -> DataFrame:
    origin = layout.root / parts[0].name if len(parts) == 1 else layout.root
    with reading(str(origin)):
        try:
            frame = workspace.spark.read.parquet(*_patterns(layout, parts), mergeSchema=True)
        except Exception as error:
            if "CANNOT_READ_FILE_FOOTER" in str(error):
                raise InputError(parquet.DAMAGED) from None
            raise
        cells = _cells(frame, options)
    place = F.col("_metadata.file_path").alias("file"), (F.col("_metadata.row_index") + 1).alias("row")
    rows = frame.select(*place, cells)
    return _files_to_documents(rows, layout, parts, _records_in_cells, options)


def _read_lines(workspace: Workspace, layout: Layout, parts: list[Part], options: ReadOptions) -> DataFrame:
    lines = workspace.spark.read.text(_patterns(layout, parts)).select(
        F.col("_metadata.file_path").alias("file"),
        F.col("_metadata.file_block_start").alias("block"),
        # Used only to order the lines of one block, which holds on recomputation too.
        F.monotonically_increasing_id().alias("order"),
        F.col("value").cast("binary").alias("line"),
    )
    number = F.row_number().over(Window.partitionBy("file").orderBy("block", "order"))
    rows = (
        lines.select("file", number.alias("row"), "line")
        .repartition(workspace.cores * (1 + sum(part.size for part in parts) // 2**27), "file", "row")
        .sortWithinPartitions("file", "row")
    )
    return _files_to_documents(
        rows,
        layout,
        parts,
        lambda _, found: json_lines.parse_lines(map(itemgetter("row", "line"), found)),
        options,
    )


def _patterns(layout: Layout, parts: list[Part]) -> list[str]:
    return [(layout.root / part.name).pattern for part in parts]


def _files_to_documents(
    rows: DataFrame, layout: Layout, parts: list[Part], to_records: ToRecords, options: ReadOptions
) -> DataFrame:
    names = {_path_of((layout.root / part.name).uri): part.name for part in parts}
    root = str(layout.root)
    return _to_documents(
        rows, lambda name: f"{root}/{name}", to_records, options, lambda uri: names[unquote(_path_of(uri))]
    )


def _path_of(uri: str) -> str:
    path = uri.partition(":")[2]
    return "/" + path[2:].partition("/")[2] if path.startswith("//") else path


def _to_documents(
    rows: DataFrame,
    describe: Callable[[str], str],
    to_records: ToRecords,
    options: ReadOptions,
    name_of: Callable[[str], str],
) -> DataFrame:
    def convert(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            documents: list[dict[str, Any]] = []
            for uri, found in groupby(batch.to_pylist(), itemgetter("file")):
                name = name_of(uri)
                with reading(describe(name)):
                    documents.extend(conform(name, to_records(name, found), options))
            yield pa.RecordBatch.from_pylist(documents, DOCUMENTS)

    return rows.mapInArrow(convert, from_arrow_schema(DOCUMENTS))
