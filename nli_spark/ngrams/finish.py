"""The miner's recurrence in NumPy, for the many small levels that are not worth a Spark job each."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nli_spark.ngrams.keys import pack, unpack

NGRAM_COLUMNS = ["index", "n", "prefix", "last", "df", "doc", "position"]

# One task gives two kinds of row: an n-gram, or (`doc`, `indices`) for the n-grams of one level in it.
FINISHED = pa.schema([*((name, pa.int32()) for name in NGRAM_COLUMNS), ("indices", pa.list_(pa.int32()))])


@dataclass(frozen=True)
class Finish:
    """Mines every level above `n`, given all of level `n`."""

    n: int
    next_index: int
    min_df: int
    max_n: int | None

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        level = pa.Table.from_batches(list(batches))
        place = pack(level["doc"].to_numpy(), level["position"].to_numpy())
        order = np.argsort(place)
        place, gram, last = place[order], level["index"].to_numpy()[order], level["last"].to_numpy()[order]
        n, next_index = self.n, self.next_index
        while n != self.max_n:
            n += 1
            joined = np.flatnonzero(place[1:] == place[:-1] + 1)
            place, key, last = place[joined], pack(gram[joined], last[joined + 1]), last[joined + 1]

            # A stable sort leaves each n-gram's occurrences in document order.
            order = np.argsort(key, kind="stable")
            key, (doc, position) = key[order], unpack(place[order])
            starts_ngram = _changes(key)
            starts_document = starts_ngram | _changes(doc)
            candidate = np.cumsum(starts_ngram) - 1
            df = np.bincount(candidate[starts_document])
            recurs = df >= self.min_df
            if not recurs.any():
                return

            index = (next_index - 1 + np.cumsum(recurs)).astype(np.int32)
            first = np.flatnonzero(starts_ngram)[recurs]
            prefix, last_token = unpack(key[first])
            yield _batch(
                index=index[recurs], n=np.full(len(first), n), prefix=prefix, last=last_token,
                df=df[recurs], doc=doc[first], position=position[first],
            )  # fmt: skip
            posted = starts_document & recurs[candidate]
            yield _postings(doc[posted], index[candidate[posted]])

            gram = np.empty(len(place), np.int32)
            gram[order] = np.where(recurs, index, -1)[candidate]
            survives = gram >= 0
            place, gram, last = place[survives], gram[survives], last[survives]
            next_index += len(first)


def _changes(values: np.ndarray) -> np.ndarray:
    return np.diff(values, prepend=-1) != 0


def _postings(doc: np.ndarray, index: np.ndarray) -> pa.RecordBatch:
    doc, index = unpack(np.sort(pack(doc, index)))
    starts = np.flatnonzero(_changes(doc))
    offsets = np.append(starts, len(doc)).astype(np.int32)
    return _batch(doc=doc[starts], indices=pa.ListArray.from_arrays(offsets, index))


def _batch(**columns: np.ndarray) -> pa.RecordBatch:
    rows = len(columns["doc"])
    arrays = [columns.get(field.name, pa.nulls(rows, field.type)) for field in FINISHED]
    return pa.RecordBatch.from_arrays(arrays, schema=FINISHED)
