"""Corpora that a caller holds in memory: pandas, anything that exports Arrow, or plain lists."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from nli_spark.errors import InputError, NotTextsError
from nli_spark.readers.conform import conform
from nli_spark.readers.files import ReadOptions, Record, translate_read_errors
from nli_spark.readers.formats import parquet
from nli_spark.readers.reading import Input
from nli_spark.readers.schema import DOCUMENT_SCHEMA
from nli_spark.runners.interface import Runner, to_record_batches

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class InMemoryTable:
    """A pandas or Arrow table that the caller passed as a corpus."""

    cells: pd.DataFrame | pa.Table
    options: ReadOptions
    origin: str = "the table"

    @cached_property
    def documents(self) -> pa.Table:
        is_arrow = isinstance(self.cells, pa.Table)
        with translate_read_errors(self.origin):
            records = parquet.table_records(self.cells, self.options) if is_arrow else self._frame_records()
            return pa.Table.from_batches(
                to_record_batches(conform("", records, self.options), DOCUMENT_SCHEMA), DOCUMENT_SCHEMA
            )

    @cached_property
    def position_by_id(self) -> dict[str, int]:
        """Map each kept document's id, whether given or generated, to its zero-based row in the table."""
        rows = self.documents.select(["id", "row", "excluded"]).to_pylist()
        return {row["id"] or f"row-{row['row']}": row["row"] - 1 for row in rows if not row["excluded"]}

    @property
    def integer_ids(self) -> pd.Series | None:
        """Return the caller's own ids, by row position, if they are integers."""
        import pandas as pd

        name = json.loads(self.documents["columns"][0].as_py()).get("id") if len(self.documents) else None
        if isinstance(self.cells, pa.Table):
            ids = self.cells[name].to_pandas() if name in self.cells.column_names else None
        else:
            frame = (
                self.cells.reset_index() if name in set(self.cells.index.names) - {None, *self.cells} else self.cells
            )
            ids = frame[name].infer_objects() if name in frame else None
        return (
            ids
            if ids is not None and pd.api.types.is_integer_dtype(ids) and ids.is_unique and not ids.hasnans
            else None
        )

    @property
    def index(self) -> pd.Index:
        import pandas as pd

        return pd.RangeIndex(len(self.cells)) if isinstance(self.cells, pa.Table) else self.cells.index

    def read(self, runner: Runner, name: str, *, is_test: bool) -> Input:
        rows = runner.from_arrow(self.documents)
        size = self.documents["text"].nbytes
        return Input(
            name, self.origin, rows, self.options.limits, is_test, text_bytes=size, cleaning=self.options.cleaning
        )

    def _frame_records(self) -> Iterator[Record]:
        """Yield a pandas frame's records without using Arrow, which rejects mixed columns and lone surrogates."""
        frame = self.cells
        index_names = [name for name in frame.index.names if isinstance(name, str) and name not in frame.columns]
        columns = [*((name, frame.index.get_level_values(name)) for name in index_names), *frame.items()]
        names = [str(name) for name, _ in columns]
        if len(set(names)) < len(names):
            raise InputError(f"there are several columns named {max(names, key=names.count)!r}. Rename one.")
        rows = zip(*(map(_to_python, column.tolist()) for _, column in columns), strict=True)
        return enumerate((dict(zip(names, row, strict=True)) for row in rows), start=1)


def as_table(data: Any) -> pd.DataFrame | pa.Table:
    """Convert in-memory data to a pandas or Arrow table. A plain sequence of texts becomes the column `text`."""
    import pandas as pd

    if isinstance(data, pd.DataFrame | pa.Table):
        return data
    data = _materialised(data)
    if hasattr(data, "with_format") and hasattr(data, "num_rows") and not isinstance(data, Mapping):
        return data.with_format("arrow")[:]  # a Hugging Face dataset, unless it is an iterable one
    if hasattr(data, "columns") and hasattr(data, "__arrow_c_stream__"):
        return pa.table(data)
    if hasattr(data, "__arrow_c_stream__") and not isinstance(data, pd.Series):
        column = pa.chunked_array(data)
        is_table = pa.types.is_struct(column.type)
        return pa.Table.from_struct_array(column) if is_table else pa.table({"text": column})
    if isinstance(data, Mapping):
        if not all(isinstance(cells, list | tuple | np.ndarray | pd.Series) for cells in data.values()):
            raise InputError(
                "A dict must hold a list for each column. If you have a dict of tables, pass just one of the tables."
            )
        if len(set(map(len, data.values()))) > 1:
            raise InputError("The lists in this dict differ in length. Give each a value for every text.")
        return pd.DataFrame(data)
    if isinstance(data, Iterable) and not isinstance(data, str | bytes | pd.Series):
        data = list(data)
        if data and all(isinstance(row, Mapping) for row in data):
            return pd.DataFrame(data, dtype=object)
    return pd.DataFrame({"text": as_texts(data)}, data.index if isinstance(data, pd.Series) else None)


def _materialised(data: Any) -> Any:
    """Collect a polars LazyFrame, and flatten an array with a single column. Return anything else as it is."""
    if hasattr(data, "collect_schema") and hasattr(data, "collect"):
        return data.collect()
    return data[:, 0] if isinstance(data, np.ndarray) and data.shape[1:] == (1,) else data


def as_texts(texts: Any) -> list[str]:
    """Validate an iterable of texts and return it as a list of strings. A missing value becomes an empty string."""
    texts = _materialised(texts)
    if isinstance(texts, str | bytes):
        raise NotTextsError("This takes a list of texts, and was given one text. Put it in [...].")
    if isinstance(texts, Mapping) or hasattr(texts, "columns") or hasattr(texts, "column_names"):
        raise NotTextsError("This takes a list of texts, and was given a table. Give one column, as in frame['text'].")
    if not isinstance(texts, Iterable):
        raise NotTextsError(f"Expected texts, and got {type(texts).__name__}. Give a path, a table or a list of texts.")
    strings = []
    for index, text in enumerate(map(_to_python, texts)):
        if not isinstance(text, str | bytes | None):
            raise NotTextsError(f"Item {index} is {text!r:.40}, which is not a text. Give a string for each essay.")
        with translate_read_errors(f"Item {index}"):
            strings.append(text.decode() if isinstance(text, bytes) else (text or "").encode(errors="replace").decode())
    return strings


def _to_python(value: Any) -> Any:
    """Convert a value to a built-in Python type, with None for every kind of missing value."""
    if isinstance(value, str):
        return value
    if isinstance(value, pa.Scalar):
        value = value.as_py()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    is_missing = math.isnan(value) if isinstance(value, float) else type(value).__name__ in ("NAType", "NaTType")
    return None if is_missing else list(value) if isinstance(value, tuple) else value


def table_of_texts(texts: Iterable[str | None]) -> pa.Table:
    """Return a table whose only column, `text`, holds these texts."""
    return pa.table({"text": pa.array(as_texts(texts), pa.large_string())})
