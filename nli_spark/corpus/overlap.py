"""Finds the texts that share a passage, for the audit and to keep one writer's texts together.

Unlike in the n-gram miner, hashing is safe here: a rare collision could only keep two more texts together.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nli_spark.corpus.catalog import as_mask, factorize, first_indices
from nli_spark.corpus.groups import MAX_LINKED_AUTHORS
from nli_spark.corpus.loading import Corpus
from nli_spark.corpus.shingles import HashedWords, pair_with_first_match
from nli_spark.errors import plural
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal

PASSAGE_WORDS = 40
# Anonymous texts that share a passage of this length are kept together, unless more than this many texts share it.
_REUSED_PASSAGE_WORDS, _MAX_TEXTS_PER_WRITER = 20, 20
_SHINGLE_WORDS = 5
# In a larger corpus, passages are sampled by hash, so that every text samples the same ones.
MAX_PASSAGES = 5_000_000
_PASSAGE_HASH_SCHEMA = pa.schema([("doc", pa.int32()), ("passages", pa.list_(pa.int64()))])


@dataclass(frozen=True)
class Overlap:
    """Pairs of catalog rows that are identical, are near-duplicates, or share a passage.

    A text is paired only with the first text that it overlaps, not with all of them.
    """

    identical: np.ndarray
    near_duplicates: np.ndarray
    passages: np.ndarray


def find_overlap(corpus: Corpus) -> Overlap:
    catalog = corpus.catalog
    digest_codes, cluster_ids = catalog["digest"].codes, catalog["duplicate_cluster"].codes
    repeated = np.flatnonzero((np.bincount(digest_codes) > 1)[digest_codes] & (catalog["length"] > 0))
    identical = pair_with_first_match(repeated, digest_codes[repeated])
    long_rows = np.flatnonzero((cluster_ids > 0) & ~as_mask(identical[:, 1], len(catalog)))
    text_rows, hashes = _collect_passage_hashes(corpus, long_rows, PASSAGE_WORDS)
    sorted_hashes = np.sort(hashes)
    is_repeated = np.isin(hashes, sorted_hashes[1:][np.diff(sorted_hashes) == 0])
    passages = pair_with_first_match(text_rows[is_repeated], hashes[is_repeated])
    in_same_cluster = cluster_ids[passages[:, 0]] == cluster_ids[passages[:, 1]]
    return Overlap(identical, pair_with_first_match(long_rows, cluster_ids[long_rows]), passages[~in_same_cluster])


def with_shared_passages(corpus: Corpus, journal: Journal) -> Corpus:
    """Put small groups of anonymous texts that share a passage into one near-duplicate cluster (`duplicate_cluster`).

    They may be by one writer who reused the passage.
    """
    catalog = corpus.catalog
    anonymous = np.flatnonzero((catalog["person"] == "") & (catalog["duplicate_cluster"] != ""))
    if len(anonymous) < 2:
        return corpus
    progress.detail("Looking for reused passages")
    max_texts = min(_MAX_TEXTS_PER_WRITER, max(MAX_LINKED_AUTHORS, len(catalog) // 4))
    cluster_ids = catalog.codes("duplicate_cluster")
    text_rows, hashes = _collect_passage_hashes(corpus, anonymous, _REUSED_PASSAGE_WORDS)
    _, hash_codes, frequencies = np.unique(hashes, return_inverse=True, return_counts=True)
    is_repeated = frequencies[hash_codes] > 1
    positions, text_rows, hash_codes = (np.flatnonzero(is_repeated), text_rows[is_repeated], hash_codes[is_repeated])
    n_texts = np.bincount(
        hash_codes[first_indices(factorize(hash_codes, cluster_ids[text_rows]))], minlength=len(frequencies)
    )[hash_codes]

    # Ignore passages that overlap a common one: the end of a quoted prompt plus the next word would look rare.
    positions += _REUSED_PASSAGE_WORDS * np.cumsum(np.diff(text_rows, prepend=-1) != 0)
    common = positions[n_texts > max_texts]
    is_near_common = common.searchsorted(positions + _REUSED_PASSAGE_WORDS) > common.searchsorted(
        positions - _REUSED_PASSAGE_WORDS
    )
    pairs = pair_with_first_match(cluster_ids[text_rows[~is_near_common]], hash_codes[~is_near_common])
    graph = sparse.coo_array((np.ones(len(pairs)), (pairs[:, 0], pairs[:, 1])), (len(catalog), len(catalog)))
    component_ids = connected_components(graph, directed=False)[1]
    sizes = np.bincount(component_ids)[component_ids[cluster_ids]]
    is_linked = (sizes > 1) & (sizes <= max_texts)
    if not is_linked.any():
        return corpus
    journal.note(
        f"{plural(int(is_linked.sum()), 'text')} with no known author share a passage of at least "
        f"{_REUSED_PASSAGE_WORDS} words with a few others. Texts that share a passage may be by the same writer, so "
        "they are never divided between training and testing."
    )
    component_codes = factorize(component_ids[cluster_ids])
    linked_clusters = catalog["duplicate_cluster"][
        np.where(is_linked, first_indices(component_codes)[component_codes], np.arange(len(catalog)))
    ]
    # The second half of a merged pair may be a near-duplicate of a text that has just been linked.
    new_cluster_by_old = dict(zip(catalog["duplicate_cluster"][is_linked], linked_clusters[is_linked], strict=True))
    second_clusters = catalog["second_duplicate_cluster"].map_values(lambda old: new_cluster_by_old.get(old, old))
    return corpus.with_catalog(
        catalog.with_columns(duplicate_cluster=linked_clusters, second_duplicate_cluster=second_clusters)
    )


def _collect_passage_hashes(corpus: Corpus, rows: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and the hash of each passage of `length` words in these rows, in text order."""
    lengths = corpus.catalog["length"]
    sample_step = 1 + int(lengths.sum()) // MAX_PASSAGES
    could_share = pc.field("doc").isin(pa.array(rows[lengths[rows] >= length], pa.int32()))
    hashed = pa.concat_tables(
        source.select("key", "words")
        .join(corpus.text_keys(name).filter(could_share), "key")
        .map(partial(_hash_passages, length, sample_step), _PASSAGE_HASH_SCHEMA)
        .collect()
        for name, source in corpus.rows.items()
    )
    text_rows = np.repeat(hashed["doc"].to_numpy(), pc.list_value_length(hashed["passages"]).to_numpy())
    return text_rows, pc.list_flatten(hashed["passages"]).to_numpy()


def _hash_passages(length: int, sample_step: int, documents: pa.RecordBatch) -> pa.RecordBatch:
    words = HashedWords.from_texts(documents["words"])
    rows, hashes = words.shingles(range(_SHINGLE_WORDS)).shingles(range(0, length, _SHINGLE_WORDS))
    is_kept = (hashes >> np.uint64(40)) % np.uint64(sample_step) == 0
    offsets = rows[is_kept].searchsorted(np.arange(len(documents) + 1)).astype(np.int32)
    passages = pa.ListArray.from_arrays(offsets, hashes[is_kept].view(np.int64))
    return pa.RecordBatch.from_arrays([documents["doc"], passages], schema=_PASSAGE_HASH_SCHEMA)
