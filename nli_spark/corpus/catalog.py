"""The catalog: a few small integers for each document, which encode its metadata, length, id and hashes."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from nli_spark.corpus.strings import Strings
from nli_spark.feedback.journal import Journal
from nli_spark.readers.schema import METADATA_FIELDS
from nli_spark.runners.columns import SERIALIZED_SCHEMA, deserialize, serialize
from nli_spark.runners.interface import BatchFunction, Rows

_ROWS_PER_BATCH = 100_000

Column = Strings | np.ndarray


class _LazyColumn:
    """Some rows of a column, which are copied only when they are first read. Most selections need few columns."""

    def __init__(self, column: Column, rows: np.ndarray | None = None) -> None:
        self.source = column, rows

    def read(self) -> Column:
        column, rows = self.source
        if rows is not None:
            column = _take(column, rows)
            self.source = column, None
        return column


class Catalog:
    """A table with one row for each document. Each column is `Strings` or a NumPy array.

    Besides the metadata fields, it has these columns:

    source             the input corpus that the document came from
    is_test            whether that source was given with --test
    key                the number that identifies the document among the source's rows
    author_id, person  the author's id without variant spellings, and that id made unique across L1s and sources
    checksum, digest   hashes of the text and of its words
    duplicate_cluster  the id that a text shares with its copies and near-duplicates
    second_*           the same for the second text, if two short texts were merged into this document (pairs.py)
    """

    def __init__(self, columns: Mapping[str, Column | _LazyColumn]) -> None:
        self._columns = {
            name: column if isinstance(column, _LazyColumn) else _LazyColumn(column) for name, column in columns.items()
        }

    @staticmethod
    def collect(rows: Rows, prepare: BatchFunction = lambda batch: batch) -> Catalog:
        """Collect the rows, which go through `prepare` and are encoded before they reach the driver.

        Without rows there are no columns.
        """
        chunks = (
            rows.map(partial(_serialize_columns, prepare), SERIALIZED_SCHEMA, _ROWS_PER_BATCH)
            .collect()["serialized"]
            .chunks
        )
        parts: list[dict[str, Column]] = []
        while chunks:  # each chunk is freed once it has been read
            parts += deserialize(chunks.pop(0))
        names = list(parts[0]) if parts else []
        return Catalog({name: _concatenate([part.pop(name) for part in parts]) for name in names})

    @staticmethod
    def concatenate(catalogs: Sequence[Catalog]) -> Catalog:
        first, *others = catalogs
        if not others:
            return first
        return Catalog({name: _concatenate([part[name] for part in catalogs]) for name in first._columns})

    def __len__(self) -> int:
        for lazy in self._columns.values():
            column, rows = lazy.source
            return len(column if rows is None else rows)
        return 0

    def __getitem__(self, name: str) -> Any:
        return self._columns[name].read()

    def __contains__(self, name: str) -> bool:
        return name in self._columns

    def with_columns(self, **values: Any) -> Catalog:
        """Return a copy with these columns set, each to a whole column or to a constant."""

        def column(value: Any) -> Column:
            if isinstance(value, str):
                return Strings.from_constant(value, len(self))
            return value if isinstance(value, Strings) else np.broadcast_to(value, len(self))

        return Catalog(self._columns | {name: column(value) for name, value in values.items()})

    def take(self, rows: np.ndarray) -> Catalog:
        """Return the rows that a mask or an array of indices selects."""
        if rows.dtype == bool and rows.all():
            return self
        indices = (np.flatnonzero(rows) if rows.dtype == bool else rows).astype(np.int32)
        composed = {id(None): indices}  # columns that were selected together share one array of indices
        columns = {}
        for name, lazy in self._columns.items():
            column, earlier = lazy.source
            if earlier is not None and id(earlier) not in composed:
                composed[id(earlier)] = earlier[indices]
            columns[name] = _LazyColumn(column, composed[id(earlier)])
        return Catalog(columns)

    def drop(self, is_dropped: np.ndarray, reason: str, journal: Journal) -> Catalog:
        journal.drop(reason, int(is_dropped.sum()))
        return self.take(~is_dropped)

    def has_values(self, name: str) -> bool:
        """Return whether any document has a value in this column."""
        return bool(_sortable(self[name]).any())

    def isin(self, name: str, values: Any) -> np.ndarray:
        return self[name].isin(values)

    def is_copy_of(self, rows: np.ndarray) -> np.ndarray:
        """Return a mask of the documents that are copies, of any length, or near-duplicates of these rows."""
        return self.shares_value("digest", rows) | self.is_near_duplicate_of(rows)

    def is_near_duplicate_of(self, rows: np.ndarray) -> np.ndarray:
        """Return a mask of the documents in the near-duplicate cluster of any of these rows. Short texts have none."""
        return self.shares_value("duplicate_cluster", rows)

    def shares_value(self, name: str, rows: np.ndarray) -> np.ndarray:
        """Return a mask of the documents that share a value in this column with any of these rows."""
        column = self.column_for_both_texts(name)
        codes = column.codes.reshape(2, -1)
        is_shared = as_mask(codes[:, rows], len(column.distinct))
        is_shared[0] = False
        return is_shared[codes].any(axis=0)

    def column_for_both_texts(self, name: str) -> Any:
        """Return this column followed by `second_<name>`, its values for the second texts of merged documents."""
        return _concatenate([self[name], self[f"second_{name}"]])

    def codes(self, *names: str) -> np.ndarray:
        """Return a code for each row: the rank, from 0, of its combination of these columns' values."""
        return factorize(*(self[name] for name in names))

    def first_rows(self, *names: str) -> Catalog:
        """Return the first row with each combination of these columns' values."""
        return self.take(first_indices(self.codes(*names)))

    def id_columns(self) -> list[str]:
        """Return the names of the columns that identify these documents in an output."""
        return ["id", "source"] if len(self.counts("source")) > 1 else ["id"]

    def to_table(self, *names: str) -> pa.Table:
        """Return these string columns as an Arrow table, with null for a missing value."""
        return pa.table({name: self[name].to_arrow() for name in names})

    def counts(self, name: str) -> dict[str, int]:
        return self[name].counts()

    def describe(self) -> dict[str, Any]:
        """Return the size of the data, and a fingerprint that is independent of row order, file format and path."""
        with_own_ids = self.with_columns(id=self["id"].where(self["has_own_id"], ""))
        names = ["id", "is_test", *METADATA_FIELDS, "checksum"]
        ordered = with_own_ids.take(np.lexsort([_sortable(with_own_ids[name]) for name in reversed(names)]))
        columns = [map(bool, ordered[name]) if name == "is_test" else ordered[name] for name in names]
        fingerprint = hashlib.sha256()
        for row in zip(*columns, strict=True):
            fingerprint.update(json.dumps(row).encode())
        return {"fingerprint": fingerprint.hexdigest()} | self.sizes()

    def id_checksum(self) -> str:
        """Return a checksum of which text has which id. Unlike the fingerprint, it changes if rows are renumbered."""
        texts_in_id_order = self.codes("checksum")[np.argsort(self.codes("source", "id"), kind="stable")]
        return hashlib.sha256(texts_in_id_order.astype("<i8").tobytes()).hexdigest()

    def sizes(self) -> dict[str, Any]:
        """Return the numbers of documents, words and documents by label, in all and apart from any test corpus."""
        if not self["is_test"].any():
            return self._size()
        sides = {"training": ~self["is_test"], "test": self["is_test"]}
        return self._size() | {"corpora": {name: self.take(rows)._size() for name, rows in sides.items()}}

    def _size(self) -> dict[str, Any]:
        return {"documents": len(self), "tokens": int(self["length"].sum()), "labels": self.counts("l1")}


def factorize(*columns: Column) -> np.ndarray:
    """Return a code for each row: the rank, from 0, of its combination of values."""
    codes = _dense_ranks(_sortable(columns[0]))
    for column in columns[1:]:
        ranks = _dense_ranks(_sortable(column))
        codes *= ranks.max(initial=0) + 1
        codes += ranks
        del ranks
        codes = _dense_ranks(codes)
    return codes


def first_indices(codes: np.ndarray) -> np.ndarray:
    """Return the index of the first occurrence of each distinct code, in sorted order of the codes."""
    ranks = _dense_ranks(codes)
    first = np.full(ranks.max(initial=-1) + 1, len(codes))
    np.minimum.at(first, ranks, np.arange(len(codes)))
    return first


def renumber_by_appearance(codes: np.ndarray) -> np.ndarray:
    """Renumber the groups from 0, in order of first appearance."""
    return _dense_ranks(first_indices(codes))[_dense_ranks(codes)]


def as_mask(indices: np.ndarray, length: int) -> np.ndarray:
    """Return a mask of this length that is true at these indices."""
    mask = np.zeros(length, bool)
    mask[indices] = True
    return mask


def _dense_ranks(values: np.ndarray) -> np.ndarray:
    """Rank the values from 0. Small integers need no sort, which would take five times the memory."""
    if values.dtype.kind in "iu" and len(values) and values.min() >= 0 and values.max() < 2 * len(values):
        return (np.cumsum(as_mask(values, int(values.max()) + 1)) - 1)[values]
    return np.unique(values).searchsorted(values)


def _sortable(column: Column) -> np.ndarray:
    return column.codes if isinstance(column, Strings) else column


def _take(column: Column, rows: np.ndarray) -> Column:
    if isinstance(column, Strings):
        return Strings(column.distinct, np.asarray(_take(column.codes, rows)))
    is_constant = column.strides == (0,) and len(column)  # it takes no memory, and stays so
    return np.broadcast_to(column[0], len(rows)) if is_constant else column[rows]


def _concatenate(parts: list[Any]) -> Column:
    return Strings.concatenate(parts) if isinstance(parts[0], Strings) else np.concatenate(parts)


def _serialize_columns(prepare: BatchFunction, batch: pa.RecordBatch) -> pa.RecordBatch:
    batch = prepare(batch)
    columns = {
        name: Strings.from_values(column) if pa.types.is_string(column.type) else np.asarray(column)
        for name, column in zip(batch.column_names, batch.columns, strict=True)
    }
    return pa.record_batch([[serialize(columns)]], SERIALIZED_SCHEMA)
