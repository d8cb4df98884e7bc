"""The catalog: each document's metadata, length and hashes, but not its text, held in memory on the driver."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from nli_spark.corpus.strings import Strings
from nli_spark.feedback.journal import Journal
from nli_spark.readers.schema import METADATA_FIELDS


@dataclass(frozen=True)
class Catalog:
    """A table with one row for each document. Each column is `Strings` or a NumPy array.

    Besides the metadata fields, it has these columns:

    source             the input corpus that the document came from
    is_test            whether that source was given with --test
    key                the document's key in the source's rows
    author_id, person  the author's id without variant spellings, and that id made unique across L1s and sources
    checksum, digest   hashes of the text and of its words
    duplicate_cluster  the id that a text shares with its copies and near-duplicates
    second_*           the same for the second text, if two short texts were merged into this document (pairs.py)
    """

    columns: dict[str, Any]

    @staticmethod
    def from_table(table: pa.Table) -> Catalog:
        def convert(column: pa.ChunkedArray) -> Strings | np.ndarray:
            return Strings.from_values(column) if pa.types.is_string(column.type) else column.to_numpy()

        return Catalog({name: convert(table[name]) for name in table.column_names})

    @staticmethod
    def concatenate(catalogs: list[Catalog]) -> Catalog:
        def concatenate_column(parts: list[Any]) -> Strings | np.ndarray:
            return Strings.concatenate(parts) if isinstance(parts[0], Strings) else np.concatenate(parts)

        return Catalog({name: concatenate_column([part[name] for part in catalogs]) for name in catalogs[0].columns})

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, name: str) -> Any:
        return self.columns[name]

    def with_columns(self, **values: Any) -> Catalog:
        """Return a copy with these columns set, each to a whole column or to a constant."""

        def column(value: Any) -> Strings | np.ndarray:
            if isinstance(value, Strings):
                return value
            return Strings.from_constant(value, len(self)) if isinstance(value, str) else np.full(len(self), value)

        return Catalog(self.columns | {name: column(value) for name, value in values.items()})

    def take(self, rows: np.ndarray) -> Catalog:
        return Catalog({name: values[rows] for name, values in self.columns.items()})

    def drop(self, is_dropped: np.ndarray, reason: str, journal: Journal) -> Catalog:
        journal.drop(reason, int(is_dropped.sum()))
        return self.take(~is_dropped)

    def has_values(self, name: str) -> bool:
        """Return whether any document has a value in this column."""
        return bool((self[name] != "").any())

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
        codes = self.column_for_both_texts(name).codes.reshape(2, -1)
        first, second = np.isin(codes, codes[:, rows]) & (codes > 0)
        return first | second

    def column_for_both_texts(self, name: str) -> Strings:
        """Return this column followed by `second_<name>`, its values for the second texts of merged documents."""
        return Strings.concatenate([self[name], self[f"second_{name}"]])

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
        order = np.lexsort([_sortable(with_own_ids[name]) for name in reversed(names)])
        columns = [
            map(bool, with_own_ids[name][order]) if name == "is_test" else with_own_ids[name][order] for name in names
        ]
        fingerprint = hashlib.sha256()
        for row in zip(*columns, strict=True):
            fingerprint.update(json.dumps(row).encode())
        description = {"fingerprint": fingerprint.hexdigest()} | self._size()
        if self["is_test"].any():
            sides = {"training": ~self["is_test"], "test": self["is_test"]}
            description["corpora"] = {name: self.take(rows)._size() for name, rows in sides.items()}
        return description

    def _size(self) -> dict[str, Any]:
        return {"documents": len(self), "tokens": int(self["length"].sum()), "labels": self.counts("l1")}


def factorize(*columns: Strings | np.ndarray) -> np.ndarray:
    """Return a code for each row: the rank, from 0, of its combination of values."""
    codes, *others = (np.unique(_sortable(column), return_inverse=True)[1] for column in columns)
    for other in others:
        codes = np.unique(codes * len(other) + other, return_inverse=True)[1]
    return codes


def first_indices(codes: np.ndarray) -> np.ndarray:
    """Return the index of the first occurrence of each distinct code, in sorted order of the codes."""
    return np.unique(codes, return_index=True)[1]


def renumber_by_appearance(codes: np.ndarray) -> np.ndarray:
    """Renumber the groups from 0, in order of first appearance."""
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]


def _sortable(column: Strings | np.ndarray) -> np.ndarray:
    return column.codes if isinstance(column, Strings) else column
