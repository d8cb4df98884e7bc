"""The miner's recurrence in NumPy, for levels too small to be worth a round of Spark jobs each."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.ngrams.copies import LONG, certain_to_come, heaviest
from nli_spark.ngrams.keys import pack, unpack

NGRAM_COLUMNS = ["index", "n", "prefix", "last", "df", "doc", "position"]

# The task gives two kinds of row: an n-gram, with `token` if n is 1, or a document with its `indices`.
FINISHED = pa.schema(
    [*((name, pa.int32()) for name in NGRAM_COLUMNS), ("token", pa.string()), ("indices", pa.list_(pa.int32()))]
)
# The `n` of rows that name, in the order of `index`, the documents that passed the limit on copied text.
REFUSED = -1
_FORECAST_AT = (4, 8, 16, LONG)


@dataclass(frozen=True)
class Finish:
    """Mines every level above `n`, given all of level `n`. Level 0 is (doc, tokens)."""

    n: int
    next_index: int
    min_df: int
    max_n: int | None
    copied_limit: int

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        level = pa.Table.from_batches(list(batches))
        tokens = None
        if self.n == 0:
            tokens, place, key = _unigram_candidates(level)
        else:
            level = level.sort_by([("doc", "ascending"), ("position", "ascending")])
            doc, position, index, last = (level[name].to_numpy() for name in ("doc", "position", "index", "last"))
            place, key = _extend(pack(doc, position), index, last)
        del level

        n, next_index, postings = self.n + 1, self.next_index, []
        copied, before, uses_before = 0, next_index, np.zeros(0, int)
        while len(key):
            order = _stable_order(key)
            sorted_key, doc = key[order], unpack(place)[0][order]
            starts_ngram = _changes(sorted_key)
            starts_document = starts_ngram | _changes(doc)
            candidate = np.cumsum(starts_ngram, dtype=np.int32) - 1
            df = np.bincount(candidate[starts_document])
            recurs = df >= self.min_df
            if not recurs.any():
                break
            index = np.where(recurs, next_index - 1 + np.cumsum(recurs), -1).astype(np.int32)
            first = order[starts_ngram][recurs]
            gram = np.empty(len(key), np.int32)
            gram[order] = index[candidate]
            survives, uses = gram >= 0, np.bincount(candidate)[recurs]

            copied += int(uses.sum()) if n > LONG else 0
            culprits = heaviest(unpack(place[survives])[0]) if copied > self.copied_limit else []
            if n in _FORECAST_AT and len(uses_before):
                is_forced = uses == uses_before[unpack(key[first])[0] - before]
                starts, coming = certain_to_come(place[survives], is_forced[gram[survives] - next_index], n, self.max_n)
                culprits = heaviest(unpack(starts)[0], coming) if coming.sum() > self.copied_limit else []
            if culprits:
                yield _batch(
                    {"doc": np.array(culprits), "index": np.arange(len(culprits)), "n": np.full(len(culprits), REFUSED)}
                )
                return

            yield _ngrams(n, index[recurs], key[first], df[recurs], place[first], tokens)
            posted = starts_document & recurs[candidate]
            postings.append(pack(doc[posted], index[candidate[posted]]))
            if n == self.max_n:
                break

            last = gram if n == 1 else unpack(key)[1]
            place, key = _extend(place[survives], gram[survives], last[survives])
            before, uses_before = next_index, uses
            n, next_index, tokens = n + 1, next_index + len(first), None
        if postings:
            yield from _documents(np.concatenate(postings))


def _unigram_candidates(documents: pa.Table) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """The distinct tokens in order, and each occurrence's place and token."""
    documents = documents.sort_by("doc")
    lists = pc.split_pattern(documents["tokens"].cast(pa.large_string()).combine_chunks(), " ")
    encoded = lists.flatten().dictionary_encode()
    lengths = lists.value_lengths().to_numpy()
    position = np.arange(len(encoded)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    order = pc.sort_indices(encoded.dictionary).to_numpy()
    key = np.argsort(order)[encoded.indices.to_numpy()]
    return encoded.dictionary.take(order), pack(np.repeat(documents["doc"].to_numpy(), lengths), position), key


def _extend(place: np.ndarray, index: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The self-join. In order of place, an occurrence's partner can only be the next row."""
    joined = np.flatnonzero(place[1:] == place[:-1] + 1)
    return place[joined], pack(index[joined], last[joined + 1])


def _stable_order(key: np.ndarray) -> np.ndarray:
    """Sorts by key, leaving each n-gram's occurrences in order of place.

    Two plain sorts of (half a key, row) are several times as fast as NumPy's stable argsort.
    """
    high, low = unpack(key)
    rows = np.arange(len(key))
    order = unpack(np.sort(pack(low, rows)))[1]
    return order[unpack(np.sort(pack(high[order], rows)))[1]] if high.any() else order


def _changes(values: np.ndarray) -> np.ndarray:
    return np.append(True, values[1:] != values[:-1])


def _ngrams(
    n: int, index: np.ndarray, key: np.ndarray, df: np.ndarray, place: np.ndarray, tokens: pa.Array | None
) -> pa.RecordBatch:
    prefix, last = unpack(key) if tokens is None else (np.full(len(key), -1), index)
    values = index, np.full(len(key), n), prefix, last, df, *unpack(place)
    return _batch(
        dict(zip(NGRAM_COLUMNS, values, strict=True)) | ({} if tokens is None else {"token": tokens.take(key)})
    )


def _documents(postings: np.ndarray) -> Iterator[pa.RecordBatch]:
    postings.sort()
    doc, index = unpack(postings)
    starts = np.flatnonzero(_changes(doc))
    indices = pa.ListArray.from_arrays(np.append(starts, len(doc)).astype(np.int32), index)
    batch = _batch({"doc": doc[starts], "indices": indices})
    yield from pa.Table.from_batches([batch]).to_batches(1000)


def _batch(columns: dict[str, np.ndarray]) -> pa.RecordBatch:
    rows = len(columns["doc"])
    arrays = [columns.get(field.name, pa.nulls(rows, field.type)) for field in FINISHED]
    return pa.RecordBatch.from_arrays(arrays, schema=FINISHED)
