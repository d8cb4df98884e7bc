"""Parquet, and Arrow's own files as Hugging Face saves them."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from nli_spark.errors import DAMAGED_PARQUET_MESSAGE, InputError
from nli_spark.readers.files import ReadOptions, Record


def parse(data: bytes, options: ReadOptions) -> Iterable[Record]:
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        column_names = _columns_to_read(file.schema_arrow, options)
        return _records(
            file.read(list(dict.fromkeys(_top_level_column(name, file.schema_arrow) for name in column_names))),
            column_names,
        )
    except (pa.ArrowException, OSError):
        raise InputError(DAMAGED_PARQUET_MESSAGE) from None


def parse_arrow(data: bytes, options: ReadOptions) -> Iterable[Record]:
    try:
        reader = pa.ipc.open_file(data) if data.startswith(b"ARROW1") else pa.ipc.open_stream(data)
        table = reader.read_all()
    except (pa.ArrowException, OSError):
        raise InputError("this is not a whole Arrow file. Export or copy it again.") from None
    return table_records(table, options)


def table_records(table: pa.Table, options: ReadOptions) -> Iterable[Record]:
    return _records(table, _columns_to_read(table.schema, options))


def _columns_to_read(schema: pa.Schema, options: ReadOptions) -> list[str]:
    flat_schema = schema.empty_table().flatten().schema
    type_checks = [pa.types.is_integer, pa.types.is_floating, pa.types.is_dictionary]
    type_checks += [pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view]
    simple_columns = [column.name for column in flat_schema if any(is_type(column.type) for is_type in type_checks)]
    return options.columns.resolve(dotted_names(schema)).columns_to_read(simple_columns)


def dotted_names(fields: Iterable[pa.Field]) -> list[str]:
    """Return the names of these fields, and of the members of nested structs as `struct.member`."""
    names = []
    for field in fields:
        names.append(field.name)
        if pa.types.is_struct(field.type):
            names += [f"{field.name}.{member}" for member in dotted_names(field.type)]
    return names


def class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """Return each column's class names from the schema metadata, since Hugging Face stores classes as integers."""
    with suppress(TypeError, KeyError, ValueError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {
            name: feature["names"]
            for name, feature in features.items()
            if isinstance(feature, dict) and "names" in feature
        }
    return {}


def _records(table: pa.Table, column_names: list[str]) -> Iterable[Record]:
    classes = class_names(table.schema)
    columns: dict[str, list[Any]] = {}
    while not columns.keys() >= set(column_names):
        columns |= {name: table[name].to_pylist() for name in column_names if name in table.column_names}
        table = table.flatten()
    for name in classes.keys() & columns.keys():
        names = dict(enumerate(classes[name]))
        columns[name] = [names.get(value, value) for value in columns[name]]
    return enumerate((dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)), start=1)


def _top_level_column(name: str, schema: pa.Schema) -> str:
    return name if name in schema.names else next(top for top in schema.names if name.startswith(f"{top}."))
