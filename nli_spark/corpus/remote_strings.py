"""String columns with a different value in nearly every row, such as ids and hashes.

In a large corpus the strings stay with the runner, and the driver holds only each one's rank. That is enough to sort
and compare them, and a join fetches those that an output needs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.corpus.strings import STRING_TYPE, Strings
from nli_spark.runners.interface import Rows, Runner, partition_count_for

# Up to this many rows, collecting the strings is quicker than sorting them on the runner, and takes a few megabytes.
MAX_COLLECTED_ROWS = 50_000
_RUNS_SCHEMA = pa.schema([("place", pa.int32()), ("is_new", pa.bool_())])


@dataclass(frozen=True)
class _RemoteDictionary:
    """A `Dictionary` whose strings are a column on the runner. It can be read only until the run ends."""

    rows: Rows  # of (place, value)
    places: np.ndarray  # for each code, the place of a row that has its string; -1 for the empty string

    def __len__(self) -> int:
        return len(self.places)

    def take(self, codes: np.ndarray, /) -> pa.Array:
        places = self.places[codes]
        if not codes.any():
            return pa.repeat(pa.scalar("", STRING_TYPE), len(codes))
        found = self.rows.join(pa.table({"place": np.unique(places)}), "place").collect()
        values = found["value"].cast(STRING_TYPE).take(pc.index_in(places, found["place"]))
        return values.fill_null("").combine_chunks()


def rank_strings(parts: Sequence[Rows], names: Sequence[str], n_places: int, runner: Runner) -> dict[str, Strings]:
    """Return these columns of the rows in all `parts`, ordered by their column `place`, a number below `n_places`.

    No string may be empty.
    """
    if n_places <= MAX_COLLECTED_ROWS:
        table = pa.concat_tables(part.collect() for part in parts)
        table = table.take(np.unique(table["place"], return_index=True)[1])
        return {name: Strings.from_values(table[name]) for name in names}
    rows = runner.union(parts).persist()
    return {name: _ranked(rows.select("place", value=name), n_places) for name in names}


def _ranked(rows: Rows, n_places: int) -> Strings:
    runs = rows.map_ranges("value", None, _sort_into_runs, _RUNS_SCHEMA, partition_count_for(n_places)).collect()
    places, is_new = (column.to_numpy() for column in runs.columns)
    codes = np.zeros(n_places, np.uint32)
    codes[places] = np.cumsum(is_new, dtype=np.uint32)
    return Strings(_RemoteDictionary(rows, np.insert(places[is_new], 0, -1)), codes)


def _sort_into_runs(rows: pa.Table) -> Iterator[pa.RecordBatch]:
    """Yield the places in the order of their values, and mark the first place with each value."""
    codes = Strings.from_values(rows["value"]).codes
    order = np.argsort(codes)
    yield pa.record_batch([rows["place"].to_numpy()[order], np.diff(codes[order], prepend=0) > 0], _RUNS_SCHEMA)
