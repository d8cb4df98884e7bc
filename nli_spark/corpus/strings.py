"""A dictionary-encoded string column, with a small integer per row where a Python string takes about 60 bytes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

STRING_TYPE = pa.large_string()
# Decoding a batch may take a Spark job, so batches are large. Far fewer values at a time become Python strings.
_ROWS_PER_BATCH, _ROWS_PER_LIST = 250_000, 10_000


class Dictionary(Protocol):
    """Distinct strings in sorted order. The first is always the empty string, which marks a missing value.

    It is an Arrow array, unless the strings are left with the runner (remote_strings.py).
    """

    def __len__(self) -> int: ...

    def take(self, codes: np.ndarray, /) -> pa.Array: ...


@dataclass(frozen=True, eq=False)
class Strings:
    """A string column that is indexed and compared like a NumPy array. A selection of rows shares its `distinct`."""

    distinct: Dictionary
    codes: np.ndarray  # each row's index into `distinct`

    @staticmethod
    def from_values(values: Any) -> Strings:
        """Build a column from an Arrow array, a NumPy array or a list."""
        column = values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values, STRING_TYPE)
        filled = column.cast(STRING_TYPE).fill_null("")
        distinct = pa.concat_arrays([pa.array([""], STRING_TYPE), filled.unique()]).unique().sort()
        return Strings(distinct, np.asarray(pc.index_in(filled, distinct)).astype(np.min_scalar_type(len(distinct))))

    @staticmethod
    def from_constant(value: str, n_rows: int) -> Strings:
        single_row = Strings.from_values([value])
        return Strings(single_row.distinct, np.broadcast_to(single_row.codes, n_rows))

    @staticmethod
    def concatenate(parts: Sequence[Strings]) -> Strings:
        largest_dictionary = max((part.distinct for part in parts), key=len)
        if all(part.distinct is largest_dictionary or len(part.distinct) == 1 for part in parts):
            return Strings(largest_dictionary, np.concatenate([part.codes for part in parts]))
        dictionaries, codes = zip(*(part._used_values() for part in parts), strict=True)
        merged = Strings.from_values(pa.chunked_array(dictionaries))
        new_codes = np.split(merged.codes, np.cumsum(list(map(len, dictionaries)))[:-1])
        return Strings(merged.distinct, np.concatenate(list(map(np.take, new_codes, codes))))

    @staticmethod
    def concat_ws(separator: str, *parts: Strings) -> Strings:
        """Join the columns row by row, with `separator` between the values."""
        return Strings.from_values(
            pc.binary_join_element_wise(*(part.decode() for part in parts), pa.scalar(separator, STRING_TYPE))
        )

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Any:
        codes = self.codes[rows]
        return Strings(self.distinct, codes) if np.ndim(codes) else self.distinct.take(codes[None])[0].as_py()

    def __iter__(self) -> Iterator[str]:
        for batch in self._batches():
            for start in range(0, len(batch), _ROWS_PER_LIST):
                yield from batch[start : start + _ROWS_PER_LIST].to_pylist()

    def __eq__(self, other: object) -> Any:
        if isinstance(other, str):
            return self.isin([other]) if other else self.codes == 0
        others = other if isinstance(other, Strings) else Strings.from_values(other)
        if others.distinct is self.distinct:
            return self.codes == others.codes
        return np.concatenate(list(map(pc.equal, self._batches(), others._batches())))

    def __ne__(self, other: object) -> Any:
        return ~self.__eq__(other)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        values, inverse = self.unique_inverse()
        return np.array(values, dtype or object)[inverse]

    def tolist(self) -> list[str]:
        return np.asarray(self).tolist()

    def decode(self) -> pa.Array:
        """Decode to an Arrow array, with the empty string for a missing value."""
        return self.distinct.take(self.codes)

    def to_arrow(self) -> pa.ChunkedArray:
        """Decode to an Arrow column, with null for a missing value."""
        chunks = (pc.if_else(pc.equal(batch, ""), None, batch).cast(pa.string()) for batch in self._batches())
        return pa.chunked_array(chunks, pa.string())

    def to_dictionary(self) -> pa.DictionaryArray:
        """Return a dictionary-encoded Arrow array, with null for a missing value."""
        is_local = isinstance(self.distinct, pa.Array)
        values = self.distinct if is_local else pa.concat_arrays(list(self._all_values()._batches()))
        return pa.DictionaryArray.from_arrays(pa.array(self.codes, mask=self.codes == 0), values, safe=False)

    def unique_inverse(self) -> tuple[list[str], np.ndarray]:
        """Return the sorted values that occur in some row, and each row's index into them."""
        values, inverse = self._used_values()
        return values.to_pylist(), inverse.astype(int)

    def counts(self) -> dict[str, int]:
        """Count the rows with each value, in sorted order and without the missing value."""
        sizes = np.bincount(self.codes, minlength=1)
        used_codes = 1 + np.flatnonzero(sizes[1:])
        return dict(zip(Strings(self.distinct, used_codes), sizes[used_codes].tolist(), strict=True))

    def isin(self, values: Iterable[str | None]) -> np.ndarray:
        """Return a mask of the rows whose value is in `values`."""
        wanted = pa.array(list(values), STRING_TYPE)
        return np.concatenate([pc.is_in(batch, wanted) for batch in self._all_values()._batches()])[self.codes]

    def where(self, is_kept: np.ndarray, other: Strings | str) -> Strings:
        """Keep the values where `is_kept` is true, and take the rest from `other`."""
        if is_kept.all():
            return self
        others = Strings.from_constant(other, len(self)) if isinstance(other, str) else other
        both = Strings.concatenate([self, others])
        return Strings(both.distinct, np.where(is_kept, both.codes[: len(self)], both.codes[len(self) :]))

    def map_values(self, function: Callable[[str], str]) -> Strings:
        """Map the values through `function`, which is called once for each distinct value."""
        values, inverse = self._used_values()
        return Strings.from_values(list(map(function, values.to_pylist())))[inverse]

    def _used_values(self) -> tuple[pa.Array, np.ndarray]:
        is_used = np.zeros(len(self.distinct), bool)
        is_used[self.codes] = True
        new_codes = (np.cumsum(is_used) - 1).astype(self.codes.dtype)
        return self.distinct.take(np.flatnonzero(is_used)), new_codes[self.codes]

    def _all_values(self) -> Strings:
        return Strings(self.distinct, np.arange(len(self.distinct), dtype=np.uint32))

    def _batches(self) -> Iterator[pa.Array]:
        """Decode the rows in batches, of which there is at least one."""
        return (self[start : start + _ROWS_PER_BATCH].decode() for start in range(0, len(self) or 1, _ROWS_PER_BATCH))
