"""Finds near copies and shared passages, by hashing each run of a few words (a shingle).

Hashing is safe here, as it is not in the miner: a rare collision could only add to a warning.
"""

from dataclasses import dataclass
from functools import partial
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.corpus.loading import Corpus

SHINGLE = 5
PASSAGE = 40
# Texts are near copies when each has this share of its shingles in the other.
NEAR = 0.5
# A larger corpus is judged on a sample of its shingles, chosen by hash and so the same in every text.
MOST_SHINGLES = 5_000_000

_HASHES = pa.list_(pa.int64())
_SKETCHED = pa.schema([("doc", pa.int32()), ("shingles", _HASHES), ("passages", _HASHES)])
_MIX = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Overlap:
    """Pairs of catalog rows. A text is paired with the first that it overlaps, not with all."""

    identical: np.ndarray
    near: np.ndarray
    passages: np.ndarray


def find_overlap(corpus: Corpus) -> Overlap:
    catalog = corpus.catalog
    rows = np.arange(len(catalog))
    _, first, inverse = np.unique(catalog["digest"], return_index=True, return_inverse=True)
    original = np.where(catalog["length"] > 0, first[inverse], rows)
    identical = np.column_stack([original, rows])[original != rows]

    one_in = 1 + int(catalog["length"].sum()) // MOST_SHINGLES
    sketches = [
        source.select("key", "words").lookup(corpus.halves(name), "key").map(partial(_sketch, one_in), _SKETCHED)
        for name, source in corpus.rows.items()
    ]
    sketch = pa.concat_tables(part.collect() for part in sketches)
    doc = sketch["doc"].to_numpy()
    sketch = sketch.filter(original[doc] == doc)

    pairs, shared, sizes = _shared(sketch, "shingles", len(catalog))
    near = pairs[shared >= NEAR * sizes[pairs].max(axis=1, initial=0)]
    passages = set(map(tuple, _shared(sketch, "passages", len(catalog))[0])) - set(map(tuple, near))
    return Overlap(identical, near, np.array(sorted(passages), int).reshape(-1, 2))


def _sketch(one_in: int, documents: pa.RecordBatch) -> pa.RecordBatch:
    lists = pc.split_pattern(documents["words"], " ")
    encoded = lists.flatten().dictionary_encode()
    words = np.array([crc32(word.encode()) for word in encoded.dictionary.to_pylist()], np.uint64)
    shingles: list[np.ndarray] = []
    passages: list[np.ndarray] = []
    for text in np.split(words[encoded.indices.to_numpy()], np.cumsum(lists.value_lengths().to_numpy())[:-1]):
        short = _runs(text, SHINGLE, 1)
        for found, hashes in ((shingles, short), (passages, _runs(short, PASSAGE // SHINGLE, SHINGLE))):
            found.append(hashes[(hashes >> np.uint64(40)) % np.uint64(one_in) == 0].view(np.int64))
    return pa.RecordBatch.from_arrays([documents["doc"], shingles, passages], schema=_SKETCHED)


def _runs(values: np.ndarray, count: int, step: int) -> np.ndarray:
    """A hash of `count` values, `step` apart, at each position."""
    hashes = np.zeros(max(len(values) - (count - 1) * step, 0), np.uint64)
    for offset in range(0, count * step, step):
        hashes = (hashes ^ (hashes >> np.uint64(29)) ^ values[offset : offset + len(hashes)]) * _MIX
    return hashes


def _shared(sketch: pa.Table, column: str, documents: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pairs of documents, how many hashes each pair shares, and how many each document has."""
    bits = documents.bit_length()
    doc = np.repeat(sketch["doc"].to_numpy(), pc.list_value_length(sketch[column]).to_numpy())
    # The document's number takes the place of the hash's lowest bits, so that one plain sort orders both.
    packed = np.sort((pc.list_flatten(sketch[column]).to_numpy() >> bits << bits) | doc)
    packed = packed[np.diff(packed, prepend=packed[:1] - 1) != 0]
    holder = packed & ((1 << bits) - 1)
    hashes = packed >> bits
    is_first = np.diff(hashes, prepend=hashes[:1] - 1) != 0
    first = holder[is_first][np.cumsum(is_first) - 1]
    codes, shared = np.unique((first * documents + holder)[~is_first], return_counts=True)
    return np.column_stack(np.divmod(codes, documents)), shared, np.bincount(holder, minlength=documents)
