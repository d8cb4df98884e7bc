"""Finds, for each text, the few others that share the most hashes of its MinHash signature.

The signatures stay with the runner, and are joined in two shuffles. The first groups them by hash, which gives each
hash's texts. The second sends those lists to each range of texts that they mention, where shared hashes are counted.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from nli_spark.corpus.shingles import HashedWords
from nli_spark.runners.columns import deserialize, serialize
from nli_spark.runners.interface import Rows, Runner, slices_by_size

# Word offsets of the shingles. The second still matches if every third word is changed, which a trigram would not.
_SHINGLE_SHAPES = [(0, 1), (0, 1, 3)]
_HASHES_PER_SHAPE, _MIN_HASHES = 32, 32
_CANDIDATES_PER_TEXT = 3
_MIN_COMMON_HASHES = 4
# The budget of pairs. Each hash pairs all the texts that have it, rarest hash first, until the budget is spent.
_PAIRINGS_PER_TEXT, _MIN_PAIRINGS = 200, 5_000_000
# A hash that occurs in more texts than this is stock wording, such as a quoted prompt.
_MAX_RARE_FREQUENCY = 5
_MIN_COMMON_RARE_HASHES, _MIN_COMMON_RARE_FRACTION = 8, 0.25
TEXTS_PER_BUCKET = 50_000
_TEXTS_PER_BATCH = 10_000

_BUCKET_SCHEMA = pa.schema([("bucket", pa.int32()), ("serialized", pa.binary())])
_HISTOGRAM_SCHEMA = pa.schema([("frequency", pa.int64()), ("n_hashes", pa.int64())])


class _Postings(NamedTuple):
    """What one bucket of hashes says about one range of texts."""

    texts_by_hash: sparse.csr_array  # hashes × all texts, for the shared hashes that some text in the range has
    rare_hash_texts: np.ndarray  # each text in the range, once for each of its rare hashes


def candidate_pairs(texts: Rows, n_texts: int, runner: Runner) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs that may be near-duplicates, and a mask of those that share wording which few others have.

    `texts` has the columns `text`, a number below `n_texts`, and `words`.
    """
    n_buckets = 1 + n_texts // TEXTS_PER_BUCKET
    bucket_size = math.ceil(n_texts / n_buckets)

    def map_buckets(rows: Rows, function: Any, schema: pa.Schema) -> Rows:
        return rows.map_ranges("bucket", n_buckets, partial(_for_each_bucket, function), schema, n_buckets)

    by_hash = texts.map(partial(_bucket_signatures, n_buckets), _BUCKET_SCHEMA, _TEXTS_PER_BATCH)
    # One bucket is a single task's work, which is quicker here than after two shuffles.
    by_hash = by_hash.persist() if n_buckets > 1 else runner.from_arrow(by_hash.collect())
    histogram = map_buckets(by_hash, _frequency_histogram, _HISTOGRAM_SCHEMA).sum_by("frequency", "n_hashes")
    frequency_limit = _frequency_limit(histogram, n_texts)
    by_text = map_buckets(
        by_hash, partial(_postings_by_text_range, n_texts, bucket_size, frequency_limit), _BUCKET_SCHEMA
    )
    neighbours = map_buckets(
        by_text, partial(_nearest_neighbours, bucket_size, frequency_limit), _BUCKET_SCHEMA
    ).collect()

    n_rare = np.zeros(n_buckets * bucket_size, np.uint8)
    triples = [np.zeros((0, 3), np.int32)]
    for bucket, (rows, counts) in zip(
        neighbours["bucket"].to_pylist(), deserialize(neighbours["serialized"]), strict=True
    ):
        n_rare[bucket * bucket_size :][: len(counts)] = counts
        triples.append(rows)
    unique_triples = np.unique(np.vstack(triples), axis=0)
    pairs, n_common_rare = unique_triples[:, :2], unique_triples[:, 2]
    min_common = np.maximum(_MIN_COMMON_RARE_FRACTION * n_rare[pairs].min(axis=1), _MIN_COMMON_RARE_HASHES)
    return pairs, n_common_rare >= min_common


def positions_within_runs(sorted_values: np.ndarray) -> np.ndarray:
    """Return each value's index within its run of equal values in a sorted array."""
    return np.arange(len(sorted_values)) - sorted_values.searchsorted(sorted_values)


def _for_each_bucket(function: Any, rows: pa.Table) -> Iterator[pa.RecordBatch]:
    buckets = rows["bucket"].to_numpy()
    for bucket in np.unique(buckets).tolist():
        yield function(bucket, list(deserialize(rows["serialized"].filter(buckets == bucket))))


def _bucket_batch(values_by_bucket: dict[int, Any]) -> pa.RecordBatch:
    return pa.record_batch([list(values_by_bucket), list(map(serialize, values_by_bucket.values()))], _BUCKET_SCHEMA)


def _group_indices(buckets: np.ndarray) -> dict[int, np.ndarray]:
    order = np.argsort(buckets, kind="stable")
    distinct, starts = np.unique(buckets[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts[1:]), strict=False))


def _signatures(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and the value of each hash in the texts' signatures: the smallest hashes of each shingle shape.

    The high 32 bits of those hashes are all small, so the low 32 bits are kept.
    """
    words = HashedWords.from_texts(texts)
    all_rows, all_hashes = [], []
    for shape in _SHINGLE_SHAPES:
        rows, hashes = words.shingles(shape)
        order = np.argsort(hashes)
        order = order[np.argsort(rows[order].astype(np.uint16), kind="stable")]  # a radix sort
        rows, hashes = rows[order], hashes[order]
        is_new = (np.diff(rows, prepend=-1) != 0) | (hashes != np.roll(hashes, 1))
        is_smallest = positions_within_runs(rows[is_new]) < _HASHES_PER_SHAPE
        all_rows.append(rows[is_new][is_smallest])
        all_hashes.append(hashes[is_new][is_smallest])
    rows, hashes = np.concatenate(all_rows), np.concatenate(all_hashes)
    has_enough = np.bincount(rows)[rows] >= _MIN_HASHES  # unlike a few words over and over
    return rows[has_enough], (hashes ^ (hashes >> np.uint64(29))).astype(np.uint32)[has_enough]


def _bucket_signatures(n_buckets: int, texts: pa.RecordBatch) -> pa.RecordBatch:
    rows, hashes = _signatures(texts["words"])
    text_ids = texts["text"].to_numpy()[rows]
    groups = _group_indices(hashes % n_buckets)
    return _bucket_batch({bucket: (hashes[indices], text_ids[indices]) for bucket, indices in groups.items()})


def _frequency_histogram(_: int, pieces: list[tuple[np.ndarray, np.ndarray]]) -> pa.RecordBatch:
    frequencies = np.unique(np.concatenate([hashes for hashes, _ in pieces]), return_counts=True)[1]
    return pa.record_batch(list(np.unique(frequencies, return_counts=True)), _HISTOGRAM_SCHEMA)


def _frequency_limit(histogram: pa.Table, n_texts: int) -> int:
    """Return the lowest frequency of a hash at which the budget of pairs is spent."""
    frequencies, n_hashes = (column.to_numpy() for column in histogram.sort_by("frequency").columns)
    pairings = np.cumsum(n_hashes * frequencies.astype(float) ** 2 * (frequencies > 1))
    return int(np.append(frequencies, n_texts + 1)[pairings.searchsorted(_MIN_PAIRINGS + _PAIRINGS_PER_TEXT * n_texts)])


def _postings_by_text_range(
    n_texts: int, bucket_size: int, frequency_limit: int, _: int, pieces: list[tuple[np.ndarray, np.ndarray]]
) -> pa.RecordBatch:
    hashes, texts = map(np.concatenate, zip(*pieces, strict=True))
    codes, frequencies = np.unique(hashes, return_inverse=True, return_counts=True)[1:]
    is_rare = frequencies[codes] <= _MAX_RARE_FREQUENCY
    is_sent = (frequencies[codes] > 1) & (is_rare | (frequencies[codes] < frequency_limit))
    entries = np.ones(is_sent.sum(), np.int8), (codes[is_sent].astype(np.int32), texts[is_sent])
    texts_by_hash = sparse.csr_array(entries, (len(frequencies), n_texts))
    return _bucket_batch(
        {
            bucket: _Postings(
                texts_by_hash[np.unique(codes[indices[is_sent[indices]]])], texts[indices[is_rare[indices]]]
            )
            for bucket, indices in _group_indices(texts // bucket_size).items()
        }
    )


def _nearest_neighbours(bucket_size: int, frequency_limit: int, bucket: int, pieces: list[_Postings]) -> pa.RecordBatch:
    """Return rows of (lower text, higher text, rare hashes in common) for a range, and each text's rare hash count."""
    start = bucket * bucket_size
    texts_by_hash = sparse.vstack([piece.texts_by_hash for piece in pieces], format="csr")
    frequencies = np.diff(texts_by_hash.indptr)
    used, rare = texts_by_hash[frequencies < frequency_limit], texts_by_hash[frequencies <= _MAX_RARE_FREQUENCY]
    own_used, own_rare = (matrix[:, start : start + bucket_size].T.tocsr() for matrix in (used, rare))
    triples = []
    for rows in slices_by_size(own_used @ np.diff(used.indptr), _MIN_PAIRINGS):
        common = (own_used[rows] @ used).tocoo()
        first_text = start + rows.start
        is_kept = (common.data >= _MIN_COMMON_HASHES) & (first_text + common.row != common.col)
        order = np.lexsort((common.col[is_kept], -common.data[is_kept], common.row[is_kept]))
        row, partner = common.row[is_kept][order], common.col[is_kept][order]
        is_nearest = positions_within_runs(row) < _CANDIDATES_PER_TEXT
        row, partner = row[is_nearest], partner[is_nearest]
        if len(row):
            pairs = np.sort(np.column_stack([first_text + row, partner]), axis=1)
            triples.append(np.column_stack([pairs, (own_rare[rows] @ rare)[row, partner]]))
    n_rare = np.bincount(np.concatenate([piece.rare_hash_texts for piece in pieces]) - start).astype(np.uint8)
    return _bucket_batch({bucket: (np.vstack([np.zeros((0, 3)), *triples]).astype(np.int32), n_rare)})
