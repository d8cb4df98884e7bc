"""What the driver knows of each document: everything but its text."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from nli_spark.corpus.schema import METADATA
from nli_spark.feedback.journal import Journal


@dataclass(frozen=True)
class Catalog:
    """Columns of equal length, one row for each document. A missing value is the empty string."""

    columns: dict[str, np.ndarray]

    @staticmethod
    def from_table(table: pa.Table) -> Catalog:
        def values(column: pa.ChunkedArray) -> np.ndarray:
            return (column.fill_null("") if pa.types.is_string(column.type) else column).to_numpy()

        return Catalog({name: values(table[name]) for name in table.column_names})

    @staticmethod
    def concatenate(catalogs: list[Catalog]) -> Catalog:
        return Catalog({name: np.concatenate([part[name] for part in catalogs]) for name in catalogs[0].columns})

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    def with_columns(self, **values: Any) -> Catalog:
        """Set columns, each to an array or to one value throughout."""
        kinds = {name: object if isinstance(value, str) else None for name, value in values.items()}
        return Catalog(self.columns | {name: np.full(len(self), values[name], kinds[name]) for name in values})

    def take(self, rows: np.ndarray) -> Catalog:
        return Catalog({name: values[rows] for name, values in self.columns.items()})

    def drop(self, unwanted: np.ndarray, reason: str, journal: Journal) -> Catalog:
        journal.drop(reason, int(unwanted.sum()))
        return self.take(~unwanted)

    def has(self, name: str) -> bool:
        return bool((self[name] != "").any())

    def among(self, name: str, values: Any) -> np.ndarray:
        """Which rows have one of these values. `np.isin` is quadratic on strings held as objects."""
        wanted = set(values)
        return np.fromiter((value in wanted for value in self[name]), bool, len(self))

    def copies_of(self, rows: np.ndarray) -> np.ndarray:
        """Which documents have a text of one of these rows, however short, or a draft of it."""
        return self._sharing("digest", rows) | self.drafts_of(rows)

    def drafts_of(self, rows: np.ndarray) -> np.ndarray:
        """Which documents have a long text of one of these rows, or a draft of it."""
        return self._sharing("lineage", rows)

    def _sharing(self, name: str, rows: np.ndarray) -> np.ndarray:
        values = {*self[name][rows], *self[f"second_{name}"][rows]} - {""}
        return self.among(name, values) | self.among(f"second_{name}", values)

    def numbers(self, name: str) -> np.ndarray:
        """A number from 0 for each value of a text column, in order of appearance. `np.unique` is far slower."""
        return pa.array(self[name], pa.large_string()).dictionary_encode().indices.to_numpy().astype(np.int64)

    def names(self) -> list[str]:
        """The columns that tell these documents apart in an output."""
        return ["id", "source"] if len(self.counts("source")) > 1 else ["id"]

    def to_table(self, *names: str) -> pa.Table:
        """These text columns, with null for a missing value."""
        return pa.table({name: pa.array(self[name], pa.string(), mask=self[name] == "") for name in names})

    def counts(self, name: str) -> dict[str, int]:
        return dict(sorted(Counter(value for value in self[name] if value).items()))

    def describe(self) -> dict[str, Any]:
        """The size of the data, and a fingerprint that no order of rows, file format or path changes."""
        fingerprint = hashlib.sha256()
        own_ids = np.where(self["has_own_id"], self["id"], "")
        columns = [own_ids, *(self[name] for name in ["is_test", *METADATA, "checksum"])]
        for row in sorted(zip(*(column.tolist() for column in columns), strict=True)):
            fingerprint.update(json.dumps(row).encode())
        described = {"fingerprint": fingerprint.hexdigest()} | self._size()
        if self["is_test"].any():
            sides = {"training": ~self["is_test"], "test": self["is_test"]}
            described["corpora"] = {name: self.take(rows)._size() for name, rows in sides.items()}
        return described

    def _size(self) -> dict[str, Any]:
        return {"documents": len(self), "tokens": int(self["length"].sum()), "labels": self.counts("l1")}
