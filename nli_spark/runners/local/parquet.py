"""Reads and writes Parquet folders in Spark's layout, so that either runner can read what the other wrote."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nli_spark.runners.columns import ML_VECTOR
from nli_spark.storage.locations import Location

_SPARK_SCHEMA_KEY = "org.apache.spark.sql.parquet.row.metadata"
_SPARK_TYPES = {pa.string(): "string", pa.int8(): "byte", pa.int32(): "integer", pa.float64(): "double"}
_VECTOR_CLASSES = {"class": "org.apache.spark.ml.linalg.VectorUDT", "pyClass": "pyspark.ml.linalg.VectorUDT"}


def write_folder(table: pa.Table, folder: Location, bytes_per_group: int = 2**25) -> None:
    if ML_VECTOR in table.schema.types:  # Spark needs this metadata to tell a vector from a plain struct
        table = table.replace_schema_metadata({_SPARK_SCHEMA_KEY: json.dumps(_as_spark_type(pa.struct(table.schema)))})
    file = pa.BufferOutputStream()
    rows_per_group = 1 + len(table) * bytes_per_group // (1 + table.nbytes)
    pq.write_table(table, file, row_group_size=rows_per_group, use_dictionary=["features.values.list.element"])
    (folder / "part-00000.parquet").write_bytes(file.getvalue())
    (folder / "_SUCCESS").write_bytes(b"")


def read_folder(folder: Location, columns: list[str] | None = None) -> Iterator[pa.Table]:
    for name in filter(is_part_file, folder.file_sizes()):
        yield pq.ParquetFile(pa.BufferReader((folder / name).read_bytes())).read(columns)


def read_row_groups(file: Location, schema: pa.Schema, keys: pa.Table) -> Iterator[pa.Table]:
    """Yield the rows that have these keys, reading only the row groups that contain them.

    Unreadable data is skipped. All exceptions are suppressed, because a damaged file can raise nearly any.
    """
    (key,) = keys.column_names
    with suppress(Exception), file.open() as data:
        parquet = pq.ParquetFile(data)
        is_wanted = pc.is_in(parquet.read([key])[key], keys[key].combine_chunks()).to_numpy()
        end = 0
        for group in range(parquet.num_row_groups):
            start, end = end, end + parquet.metadata.row_group(group).num_rows
            if is_wanted[start:end].any():
                with suppress(Exception):
                    rows = parquet.read_row_group(group, schema.names).cast(schema)
                    rows.validate(full=True)
                    yield rows.filter(is_wanted[start:end])


def is_part_file(name: str) -> bool:
    """Return whether the name is that of a Parquet part file."""
    return name.startswith("part-") and name.endswith(".parquet")


def _as_spark_type(arrow_type: pa.DataType, *, is_vector: bool = True) -> Any:
    if arrow_type == ML_VECTOR and is_vector:
        return {"type": "udt", **_VECTOR_CLASSES, "sqlType": _as_spark_type(arrow_type, is_vector=False)}
    if pa.types.is_struct(arrow_type):
        fields = [
            {"name": field.name, "type": _as_spark_type(field.type), "nullable": field.nullable, "metadata": {}}
            for field in arrow_type
        ]
        return {"type": "struct", "fields": fields}
    if pa.types.is_list(arrow_type):
        return {"type": "array", "elementType": _as_spark_type(arrow_type.value_type), "containsNull": False}
    return _SPARK_TYPES[arrow_type]
