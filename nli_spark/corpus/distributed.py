"""Runs the parsers on the executors, for a corpus that the driver should not hold.

Spark splits Parquet and JSON Lines files among tasks. Any other file is parsed whole by one task.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from nli_spark.cluster import require_shared
from nli_spark.corpus.conform import Document, conform, conform_part, read_part
from nli_spark.corpus.formats import json_text, parquet
from nli_spark.corpus.parts import Layout, Listing, Part, ReadOptions, reading
from nli_spark.corpus.schema import DOCUMENTS
from nli_spark.errors import InputError
from nli_spark.rows import DOCUMENTS_PER_CALL
from nli_spark.workspace import Workspace

BYTES_PER_TASK = 2**26
# JSON spends up to 12 bytes on a character, and a line has other cells besides its text.
LINE_BYTES_PER_CHARACTER = 16

SparkRow = dict[str, Any]


def read_on_executors(workspace: Workspace, files: Listing, layout: Layout, options: ReadOptions) -> DataFrame:
    require_shared(workspace.spark, files.root / layout.parts[0].name, "the corpus")
    groups: dict[tuple[Callable[[_Files], DataFrame], str], list[Part]] = defaultdict(list)
    for part in layout.parts:
        is_lines = part.parse is json_text.parse and part.name.lower().endswith((".jsonl", ".ndjson"))
        if part.parse is parquet.parse:
            groups[_Files.parquet, _dataset(part.name)].append(part)
        else:
            groups[_Files.lines if is_lines and options.file.encoding == "utf-8" else _Files.whole, ""].append(part)
    frames = [read(_Files(workspace, files, parts, options)) for (read, _), parts in groups.items()]
    return reduce(DataFrame.unionByName, frames)


def _dataset(name: str) -> str:
    """Parquet files are taken to share their columns only where they are the parts of one table."""
    *folders, file = name.split("/")
    return "/".join(folder for folder in folders if "=" not in folder) if file.startswith("part-") else name


def conform_frame(frame: DataFrame, origin: str, options: ReadOptions) -> DataFrame:
    """A caller's DataFrame in the document schema. Its rows have no place, so `row` is 0."""
    with reading(origin):
        if "id" not in options.columns.resolve(frame.columns).fields:
            raise InputError("there is no column 'id', and a DataFrame's rows have no fixed order. Add one.")

    def convert(rows: list[SparkRow]) -> Iterator[Document]:
        with reading(origin):
            yield from conform("", ((0, row["cells"]) for row in rows), options)

    return _map_rows(frame.select(_cells(frame, options)), convert)


@dataclass(frozen=True)
class _Files:
    workspace: Workspace
    listing: Listing
    parts: list[Part]
    options: ReadOptions

    def parquet(self) -> DataFrame:
        root, options = self.listing.root, self.options
        with reading(str(root / self.parts[0].name if len(self.parts) == 1 else root)):
            try:
                frame = self.workspace.spark.read.parquet(*self._patterns(), mergeSchema=True)
            except Exception as error:
                if "CANNOT_READ_FILE_FOOTER" in str(error):
                    raise InputError(parquet.DAMAGED) from None
                if "CANNOT_MERGE" in str(error):
                    raise InputError("a column has different types in different parts. Write them again.") from None
                raise
            cells = _cells(frame, options.for_part(self.parts[0]))
        rows = frame.select(_file_column(), (F.col("_metadata.row_index") + 1).alias("row"), cells)
        return self._convert(
            rows, lambda part, found: conform_part(part, map(itemgetter("row", "cells"), found), options)
        )

    def lines(self) -> DataFrame:
        options, line = self.options, F.col("value").cast("binary")
        longest = LINE_BYTES_PER_CHARACTER * options.limits.text_chars
        lines = self.workspace.spark.read.text(self._patterns()).select(
            _file_column(),
            F.col("_metadata.file_block_start").alias("block"),
            # Used only to order the lines of one block, which holds on recomputation too.
            F.monotonically_increasing_id().alias("order"),
            F.when(F.octet_length("value") <= longest, line).alias("line"),
        )
        number = F.row_number().over(Window.partitionBy("file").orderBy("block", "order"))
        rows = lines.select("file", number.alias("row"), "line").repartition(self._tasks(), "file", "row")

        def convert(part: Part, found: Iterable[SparkRow]) -> Iterator[Document]:
            return conform_part(part, json_text.parse_lines(map(itemgetter("row", "line"), found), options), options)

        return self._convert(rows.sortWithinPartitions("file", "row"), convert)

    def whole(self) -> DataFrame:
        spark, options = self.workspace.spark, self.options
        if self.listing.root.is_local:
            # Hadoop takes far longer to list and open small local files than Python does.
            paths = [self._path(part) for part in self.parts]
            uris = pa.table({"file": ["file:" + path.replace("%", "%25") for path in paths], "path": paths})
            rows = spark.createDataFrame(uris).repartition(self._tasks(), "file")
        else:
            rows = spark.read.format("binaryFile").load(self._patterns()).select(_file_column(), "content")

        def convert(part: Part, found: Iterable[SparkRow]) -> Iterator[Document]:
            (row,) = found
            return read_part(part, row["content"] if "content" in row else Path(row["path"]).read_bytes(), options)

        return self._convert(rows, convert)

    def _tasks(self) -> int:
        cores = self.workspace.cores
        return cores * (1 + sum(self.listing.sizes[part.name] for part in self.parts) // (BYTES_PER_TASK * cores))

    def _patterns(self) -> list[str]:
        if hidden := [part.name for part in self.parts if part.name.rpartition("/")[2].startswith("_")]:
            raise InputError(f"Spark passes over {hidden[0]}, as its name starts with '_'. Rename it.")
        return [(self.listing.root / part.name).pattern for part in self.parts]

    def _path(self, part: Part) -> str:
        return _path_of((self.listing.root / part.name).uri)

    def _convert(self, rows: DataFrame, convert: Callable[[Part, Iterable[SparkRow]], Iterable[Document]]) -> DataFrame:
        parts = self.workspace.spark.sparkContext.broadcast({self._path(part): part for part in self.parts})
        root, encoding = str(self.listing.root), self.options.file.encoding

        def by_file(rows: list[SparkRow]) -> Iterator[Document]:
            for uri, found in groupby(rows, itemgetter("file")):
                part = parts.value[unquote(_path_of(uri))]
                with reading(f"{root}/{part.name}", encoding):
                    yield from convert(part, found)

        return _map_rows(rows, by_file)


def _file_column() -> Column:
    return F.col("_metadata.file_path").alias("file")


def _cells(frame: DataFrame, options: ReadOptions) -> Column:
    quoted = ("`" + name.replace("`", "``") + "`" for name in options.columns.resolve(frame.columns).needed)
    return F.struct(*quoted).alias("cells")


def _path_of(uri: str) -> str:
    path = uri.partition(":")[2]
    return "/" + path[2:].partition("/")[2] if path.startswith("//") else path


def _map_rows(rows: DataFrame, convert: Callable[[list[SparkRow]], Iterator[Document]]) -> DataFrame:
    def convert_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            documents = convert(batch.to_pylist())
            while some := list(islice(documents, DOCUMENTS_PER_CALL)):
                yield pa.RecordBatch.from_pylist(some, DOCUMENTS)

    return rows.mapInArrow(convert_batches, from_arrow_schema(DOCUMENTS))
