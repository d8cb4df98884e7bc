"""Finds clusters of near-duplicate texts, such as drafts of one essay. docs/independence.md gives the method.

Each text's MinHash signature (minhash.py) selects a few candidates, and only those are aligned with it.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz.distance import LCSseq
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nli_spark.corpus.catalog import Catalog, factorize, first_indices
from nli_spark.corpus.groups import MAX_LINKED_AUTHORS
from nli_spark.corpus.loading import Corpus
from nli_spark.corpus.minhash import candidate_pairs, positions_within_runs
from nli_spark.corpus.strings import Strings
from nli_spark.errors import plural
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.runners.interface import Rows, to_record_batches

# Similarity thresholds, as fractions of two texts' words that align or of their trigrams that match.
_MIN_ALIGNED = 0.55
_MIN_ALIGNED_OUTSIDE_PASSAGE = 0.4
_HIGH_SIMILARITY = 2 / 3  # required instead if the match is a single passage, or is reordered
_NEAR_IDENTICAL_SIMILARITY = 0.9
_MIN_CONTAINMENT = 0.8
_MIN_MARGIN = 0.15
_MAX_WORDS_ALIGNED = 10_000
_MAX_DRAFTS = 20

_PAIR_MEMBER_SCHEMA = pa.schema([("pair", pa.int32()), ("text", pa.int32()), ("words", pa.string())])
_SIMILARITY_NAMES = ["aligned_fraction", "aligned_outside_passage", "overlap_longer", "overlap_shorter"]
_SIMILARITY_SCHEMA = pa.schema({"pair": pa.int32()} | dict.fromkeys(_SIMILARITY_NAMES, pa.float64()))


def with_near_duplicates(corpus: Corpus, journal: Journal, *, link_assigned_texts: bool = False) -> Corpus:
    """Give near-duplicates the same cluster id (the column `duplicate_cluster`), as identical copies have already.

    A cluster with too many writers is taken for an assigned text, such as a translation task. Its texts are not
    linked unless `link_assigned_texts` is set.
    """
    catalog = corpus.catalog
    # A merged document has two texts, and a short text has no near-duplicate cluster.
    long_rows = np.flatnonzero(catalog.column_for_both_texts("duplicate_cluster") != "")
    texts = Catalog(
        {name: catalog.column_for_both_texts(name)[long_rows] for name in ("duplicate_cluster", "key", "person")}
    ).with_columns(source=catalog["source"][long_rows % len(catalog)])
    distinct_index = texts.codes("duplicate_cluster")
    first = first_indices(distinct_index)
    distinct = texts.take(first)
    if len(distinct) < 2:
        return corpus
    progress.detail("Looking for near-duplicates")
    cluster_ids = _find_clusters(corpus, distinct)
    first_in_cluster = first_indices(cluster_ids)[cluster_ids]
    is_assigned_text = _are_assigned_texts(cluster_ids, distinct["person"])[cluster_ids] & (not link_assigned_texts)
    if n_assigned_texts := int(is_assigned_text[distinct_index].sum()):
        journal.note(
            f"Found {plural(n_assigned_texts, 'text')} with nearly the same wording as many others, as happens when a "
            "class translates one passage or fills in one form. There are too many to be one writer's "
            "near-duplicates, so they were treated as independent texts."
        )
    is_linked = ~is_assigned_text[distinct_index]
    clusters = catalog.column_for_both_texts("duplicate_cluster")
    clusters.codes[long_rows[is_linked]] = distinct["duplicate_cluster"].codes[
        first_in_cluster[distinct_index[is_linked]]
    ]
    return corpus.with_catalog(
        catalog.with_columns(
            duplicate_cluster=clusters[: len(catalog)], second_duplicate_cluster=clusters[len(catalog) :]
        )
    )


def _find_clusters(corpus: Corpus, distinct: Catalog) -> np.ndarray:
    """Return the number of each text's near-duplicate cluster."""
    n_texts = len(distinct)
    texts = distinct.with_columns(text=np.arange(n_texts, dtype=np.int32))
    pairs = _near_duplicate_pairs(corpus, texts)
    graph = sparse.coo_array((np.ones(len(pairs)), (pairs[:, 0], pairs[:, 1])), (n_texts, n_texts))
    return connected_components(graph, directed=False)[1]


def _are_assigned_texts(cluster_ids: np.ndarray, persons: Strings) -> np.ndarray:
    """Return a mask of the clusters that have too many authors or anonymous texts to be one author's drafts."""
    first_rows = first_indices(factorize(cluster_ids, persons))
    n_authors = np.bincount(cluster_ids[first_rows], persons[first_rows] != "")
    n_anonymous = np.bincount(cluster_ids, persons == "")
    fills_the_corpus = (n_anonymous > MAX_LINKED_AUTHORS) & (n_anonymous > len(cluster_ids) / 4)
    return (n_authors > MAX_LINKED_AUTHORS) | (n_anonymous > _MAX_DRAFTS) | fills_the_corpus


def _near_duplicate_pairs(corpus: Corpus, texts: Catalog) -> np.ndarray:
    """Return the pairs of text numbers that are near-duplicates."""
    pairs, share_rare_wording = candidate_pairs(_look_up_words(corpus, texts), len(texts), corpus.runner)
    if not len(pairs):
        return pairs
    similarities = _pair_similarities(corpus, texts, pairs)
    aligned_fraction = similarities["aligned_fraction"].to_numpy()
    are_similar_throughout = (aligned_fraction >= _MIN_ALIGNED) & (
        similarities["aligned_outside_passage"].to_numpy() >= _MIN_ALIGNED_OUTSIDE_PASSAGE
    )
    # Texts that fill in one template are also similar throughout, but no more to each other than to other texts.
    stand_out = (aligned_fraction >= _runner_up_similarities(pairs, aligned_fraction) + _MIN_MARGIN) | (
        aligned_fraction >= _NEAR_IDENTICAL_SIMILARITY
    )
    are_aligned = (share_rare_wording | stand_out) & (are_similar_throughout | (aligned_fraction >= _HIGH_SIMILARITY))
    overlap_longer, overlap_shorter = (
        similarities["overlap_longer"].to_numpy(),
        similarities["overlap_shorter"].to_numpy(),
    )
    are_reordered = overlap_longer >= np.where(share_rare_wording, _HIGH_SIMILARITY, _NEAR_IDENTICAL_SIMILARITY)
    is_contained = share_rare_wording & (overlap_shorter >= _MIN_CONTAINMENT)
    return pairs[are_aligned | are_reordered | is_contained]


def _runner_up_similarities(pairs: np.ndarray, similarities: np.ndarray) -> np.ndarray:
    """Return, for each pair, the lower of its two texts' similarities to their second-closest candidates."""
    texts, text_similarities = pairs.ravel(), np.repeat(similarities, 2)
    order = np.lexsort((-text_similarities, texts))
    is_second = positions_within_runs(texts[order]) == 1
    runner_up = np.zeros(texts.max() + 1)
    runner_up[texts[order][is_second]] = text_similarities[order][is_second]
    return runner_up[pairs].min(axis=1)


def _look_up_words(corpus: Corpus, texts: Catalog, **columns: pa.Array) -> Rows:
    """Return the number and the words of each text, with any other columns that are given."""
    table = pa.table({"key": texts["key"], "text": texts["text"]} | columns)
    return corpus.runner.union(
        [
            rows.select("key", "words").join(table.filter(texts["source"] == source), "key")
            for source, rows in corpus.rows.items()
        ]
    )


def _pair_similarities(corpus: Corpus, texts: Catalog, pairs: np.ndarray) -> pa.Table:
    order = np.argsort(pairs, axis=None, kind="stable")
    paired_texts, starts = np.unique(pairs.ravel()[order], return_index=True)
    pairs_by_text = pa.ListArray.from_arrays(np.append(starts, len(order)), (order // 2).astype(np.int32))
    pair_members = _look_up_words(corpus, texts.take(paired_texts), pairs=pairs_by_text).map(
        _explode_pairs, _PAIR_MEMBER_SCHEMA
    )
    return pair_members.map_ranges("pair", len(pairs), _compare_pairs, _SIMILARITY_SCHEMA).collect().sort_by("pair")


def _explode_pairs(texts: pa.RecordBatch) -> pa.RecordBatch:
    repeated = texts.take(pc.list_parent_indices(texts["pairs"]))
    return pa.record_batch([texts["pairs"].flatten(), repeated["text"], repeated["words"]], _PAIR_MEMBER_SCHEMA)


def _compare_pairs(pair_members: pa.Table) -> Iterator[pa.RecordBatch]:
    batches = pair_members.sort_by([("pair", "ascending"), ("text", "ascending")]).to_batches(1000)
    rows = (row for batch in batches for row in batch.to_pylist())
    # Each pair has two rows.
    similarities = ({"pair": row["pair"]} | _text_similarities(row["words"], next(rows)["words"]) for row in rows)
    return to_record_batches(similarities, _SIMILARITY_SCHEMA)


def _text_similarities(first_words: str, second_words: str) -> dict[str, float]:
    """Return the similarities of two texts that `_SIMILARITY_NAMES` names.

    They are the fraction of words that align, overall and outside the longest common passage, and the fraction of word
    trigrams that the other text also has, for the longer text and for the shorter.
    """
    first, second = (words.split(" ", _MAX_WORDS_ALIGNED) for words in (first_words, second_words))
    mean_length = (len(first) + len(second)) / 2
    n_aligned = LCSseq.similarity(first, second)
    outside_passage = 0.0
    if n_aligned >= _MIN_ALIGNED * mean_length:
        longest_passage = max(block.size for block in LCSseq.editops(first, second).as_matching_blocks())
        outside_passage = (n_aligned - longest_passage) / max(mean_length - longest_passage, 1)
    smaller_set, larger_set = sorted(
        (set(zip(words, words[1:], words[2:], strict=False)) for words in (first, second)), key=len
    )
    n_common = len(smaller_set & larger_set)
    return dict(
        zip(
            _SIMILARITY_NAMES,
            [n_aligned / mean_length, outside_passage, n_common / len(larger_set), n_common / len(smaller_set)],
            strict=True,
        )
    )
