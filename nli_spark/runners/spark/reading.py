"""Runs a parser on the executors, for files that the driver should not hold.

Spark splits Parquet and JSON Lines files among tasks. Any other file is parsed whole by one task.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.types import DoubleType, FloatType, IntegralType, StringType, StructType

from nli_spark.errors import DAMAGED_PARQUET_MESSAGE, InputError
from nli_spark.runners.interface import Parser, to_record_batches
from nli_spark.runners.spark.cluster import require_visible_to_executors
from nli_spark.runners.spark.rows import SparkRows
from nli_spark.runners.spark.versions import from_arrow
from nli_spark.runners.spark.workspace import Workspace
from nli_spark.storage.locations import Location

BYTES_PER_TASK = 2**26
Row = dict[str, Any]


def read_on_executors(workspace: Workspace, root: Location, sizes: dict[str, int], parser: Parser) -> SparkRows:
    require_visible_to_executors(workspace.spark, root / next(iter(sizes)), "the corpus")
    readers = {"parquet rows": _FileGroup.read_parquet, "lines": _FileGroup.read_lines, None: _FileGroup.read_whole}
    groups: dict[tuple[Callable[[_FileGroup], SparkRows], str], dict[str, int]] = defaultdict(dict)
    for name, size in sizes.items():
        read = readers[parser.split_unit(name)]
        groups[read, _table_name(name) if read is _FileGroup.read_parquet else ""][name] = size
    first, *others = (read(_FileGroup(workspace, root, files, parser)) for (read, _), files in groups.items())
    return first.union(*others) if others else first


def dotted_columns(fields: StructType, path: tuple[str, ...] = ()) -> dict[str, Column]:
    """Return every column and every nested struct field, keyed by its dotted name."""
    columns = {}
    for field in fields:
        field_path = (*path, field.name)
        columns[".".join(field_path)] = F.col(".".join("`" + name.replace("`", "``") + "`" for name in field_path))
        if isinstance(field.dataType, StructType):
            columns |= dotted_columns(field.dataType, field_path)
    return columns


def simple_column_flags(fields: StructType, prefix: str = "") -> dict[str, bool]:
    """Map each name of `dotted_columns` to whether it holds plain strings or numbers and is unambiguous."""
    # Spark cannot select a column whose name is duplicated.
    name_counts = Counter(field.name.lower() for field in fields)
    is_simple_by_name = {}
    for field in fields:
        is_simple = isinstance(field.dataType, StringType | IntegralType | FloatType | DoubleType)
        is_simple_by_name[prefix + field.name] = is_simple and name_counts[field.name.lower()] == 1
        if isinstance(field.dataType, StructType):
            is_simple_by_name |= simple_column_flags(field.dataType, f"{prefix}{field.name}.")
    return is_simple_by_name


def cells_struct(frame: DataFrame, names: list[str]) -> Column:
    """Return a struct column named `cells` that holds the columns with these dotted names."""
    columns = dotted_columns(frame.schema)
    return F.struct(*(columns[name].alias(name) for name in names)).alias("cells")


def _table_name(name: str) -> str:
    """Return the name of the table that a Parquet file belongs to. Only parts of one table are read together."""
    *folders, file = name.split("/")
    return "/".join(folder for folder in folders if "=" not in folder) if file.startswith("part-") else name


@dataclass(frozen=True)
class _FileGroup:
    """Files that Spark reads together and in the same way."""

    workspace: Workspace
    root: Location
    sizes: dict[str, int]
    parser: Parser

    def read_parquet(self) -> SparkRows:
        parser = self.parser
        first_file = next(iter(self.sizes))
        with parser.error_context(first_file if len(self.sizes) == 1 else _table_name(first_file)):
            try:
                frame = self.workspace.spark.read.parquet(*self._glob_patterns(), mergeSchema=True)
            except Exception as error:
                if "CANNOT_READ_FILE_FOOTER" in str(error):
                    raise InputError(DAMAGED_PARQUET_MESSAGE) from None
                if "CANNOT_MERGE" in str(error):
                    raise InputError(
                        "a column has different types in different Parquet files. Write the files again with the same "
                        "column types."
                    ) from None
                raise
            needed_cells = cells_struct(frame, parser.needed_columns(first_file, simple_column_flags(frame.schema)))
        rows = frame.select(_file_column(), (F.col("_metadata.row_index") + 1).alias("row"), needed_cells)
        return self._parse(
            rows, lambda name, file_rows: parser.parse_rows(name, map(itemgetter("row", "cells"), file_rows))
        )

    def read_lines(self) -> SparkRows:
        parser = self.parser
        lines = self.workspace.spark.read.text(self._glob_patterns()).select(
            _file_column(),
            F.col("_metadata.file_block_start").alias("block"),
            # Used only to order the lines within one block, and that order is the same if they are recomputed.
            F.monotonically_increasing_id().alias("order"),
            F.when(F.octet_length("value") <= parser.max_line_bytes, F.col("value").cast("binary")).alias("line"),
        )
        line_number = F.row_number().over(Window.partitionBy("file").orderBy("block", "order"))
        rows = lines.select("file", line_number.alias("row"), "line").repartition(self._task_count(), "file", "row")
        return self._parse(
            rows.sortWithinPartitions("file", "row"),
            lambda name, file_rows: parser.parse_lines(name, map(itemgetter("row", "line"), file_rows)),
        )

    def read_whole(self) -> SparkRows:
        parser = self.parser
        if self.root.is_local:
            # Hadoop takes far longer to list and open small local files than Python does.
            paths = list(map(self._path, self.sizes))
            uris = pa.table({"file": ["file:" + path.replace("%", "%25") for path in paths], "path": paths})
            rows = from_arrow(self.workspace.spark, uris).repartition(self._task_count(), "file")
        else:
            files = self.workspace.spark.read.format("binaryFile").load(self._glob_patterns())
            rows = files.select(_file_column(), "content")

        def parse(name: str, file_rows: Iterable[Row]) -> Iterable[Row]:
            (row,) = file_rows
            return parser.parse_file(name, row["content"] if "content" in row else Path(row["path"]).read_bytes())

        return self._parse(rows, parse)

    def _task_count(self) -> int:
        cores = self.workspace.cores
        return cores * (1 + sum(self.sizes.values()) // (BYTES_PER_TASK * cores))

    def _glob_patterns(self) -> list[str]:
        if hidden := [name for name in self.sizes if name.rpartition("/")[2].startswith("_")]:
            raise InputError(f"Spark skips {hidden[0]}, as its name starts with '_'. Rename it.")
        return [(self.root / name).glob_pattern for name in self.sizes]

    def _path(self, name: str) -> str:
        return _uri_to_path((self.root / name).uri)

    def _parse(self, rows: DataFrame, parse: Callable[[str, Iterable[Row]], Iterable[Row]]) -> SparkRows:
        parser = self.parser  # `self` holds the session, which cannot be pickled for a task
        name_by_path = {self._path(name): name for name in self.sizes}

        def parse_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[Row]:
            for batch in batches:
                for uri, file_rows in groupby(batch.to_pylist(), itemgetter("file")):
                    name = name_by_path[unquote(_uri_to_path(uri))]
                    with parser.error_context(name):
                        yield from parse(name, file_rows)

        schema = parser.schema
        return SparkRows(self.workspace, rows).with_step(
            lambda batches: to_record_batches(parse_batches(batches), schema), schema
        )


def _file_column() -> Column:
    return F.col("_metadata.file_path").alias("file")


def _uri_to_path(uri: str) -> str:
    path = uri.partition(":")[2]
    return "/" + path[2:].partition("/")[2] if path.startswith("//") else path
