"""Parquet."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.parquet as pq

from nli_spark.corpus.files import ReadOptions, Record
from nli_spark.errors import DAMAGED_PARQUET, InputError


def parse(data: bytes, options: ReadOptions) -> Iterable[Record]:
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        table = file.read(options.columns.resolve(file.schema_arrow.names).needed)
    except (pa.ArrowException, OSError):
        raise InputError(DAMAGED_PARQUET) from None
    return enumerate(table.to_pylist(), start=1)
