"""A dictionary-encoded string column, with a small integer per row where a Python string takes about 60 bytes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_STRING_TYPE = pa.large_string()
_BATCH_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class Strings:
    """A string column that is indexed and compared like a NumPy array. A selection of rows shares its `distinct`."""

    distinct: pa.Array  # sorted, so the first is always the empty string, which marks a missing value
    codes: np.ndarray  # each row's index into `distinct`

    @staticmethod
    def from_values(values: Any) -> Strings:
        """Build a column from an Arrow array, a NumPy array or a list."""
        column = values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values, _STRING_TYPE)
        filled = column.cast(_STRING_TYPE).fill_null("")
        chunks = filled.chunks if isinstance(filled, pa.ChunkedArray) else [filled]
        encoded = pa.concat_arrays([pa.array([""], _STRING_TYPE), *chunks]).dictionary_encode()
        order = pc.sort_indices(encoded.dictionary).to_numpy()
        ranks = np.argsort(order).astype(np.min_scalar_type(len(order)))
        return Strings(encoded.dictionary.take(order), ranks[encoded.indices.to_numpy()[1:]])

    @staticmethod
    def from_constant(value: str, n_rows: int) -> Strings:
        single_row = Strings.from_values([value])
        return Strings(single_row.distinct, np.repeat(single_row.codes, n_rows))

    @staticmethod
    def concatenate(parts: Sequence[Strings]) -> Strings:
        largest_dictionary = max((part.distinct for part in parts), key=len)
        if all(part.distinct is largest_dictionary or len(part.distinct) == 1 for part in parts):
            return Strings(largest_dictionary, np.concatenate([part.codes for part in parts]))
        return Strings.from_values(pa.chunked_array([part.decode() for part in parts]))

    @staticmethod
    def concat_ws(separator: str, *parts: Strings) -> Strings:
        """Join the columns row by row, with `separator` between the values."""
        return Strings.from_values(
            pc.binary_join_element_wise(*(part.decode() for part in parts), pa.scalar(separator, _STRING_TYPE))
        )

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Any:
        codes = self.codes[rows]
        return Strings(self.distinct, codes) if np.ndim(codes) else self.distinct[int(codes)].as_py()

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self), _BATCH_ROWS):
            yield from self[start : start + _BATCH_ROWS].tolist()

    def __eq__(self, other: object) -> Any:
        if isinstance(other, str):
            return self.isin([other]) if other else self.codes == 0
        codes = Strings.concatenate([self, other if isinstance(other, Strings) else Strings.from_values(other)]).codes
        return codes[: len(self)] == codes[len(self) :]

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

    def to_arrow(self) -> pa.Array:
        """Decode to an Arrow array, with null for a missing value."""
        return self.distinct.take(pa.array(self.codes, mask=self.codes == 0)).cast(pa.string())

    def to_dictionary(self) -> pa.DictionaryArray:
        """Return a dictionary-encoded Arrow array, with null for a missing value."""
        return pa.DictionaryArray.from_arrays(pa.array(self.codes, mask=self.codes == 0), self.distinct, safe=False)

    def unique_inverse(self) -> tuple[list[str], np.ndarray]:
        """Return the sorted values that occur in some row, and each row's index into them."""
        used_codes, inverse = np.unique(self.codes, return_inverse=True)
        return self.distinct.take(used_codes).to_pylist(), inverse

    def counts(self) -> dict[str, int]:
        """Count the rows with each value, in sorted order and without the missing value."""
        sizes = np.bincount(self.codes, minlength=1)
        used_codes = 1 + np.flatnonzero(sizes[1:])
        return dict(zip(self.distinct.take(used_codes).to_pylist(), sizes[used_codes].tolist(), strict=True))

    def isin(self, values: Iterable[str | None]) -> np.ndarray:
        """Return a mask of the rows whose value is in `values`."""
        is_member = pc.is_in(self.distinct, pa.array(list(values), _STRING_TYPE))
        return is_member.to_numpy(zero_copy_only=False)[self.codes]

    def where(self, is_kept: np.ndarray, other: Strings | str) -> Strings:
        """Keep the values where `is_kept` is true, and take the rest from `other`."""
        others = Strings.from_constant(other, len(self)) if isinstance(other, str) else other
        return Strings.concatenate([self, others])[np.arange(len(self)) + len(self) * ~is_kept]

    def map_values(self, function: Callable[[str], str]) -> Strings:
        """Map the values through `function`, which is called once for each distinct value."""
        values, inverse = self.unique_inverse()
        return Strings.from_values(list(map(function, values)))[inverse]
