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

from nli_spark.corpus.catalog import firsts, numbered
from nli_spark.corpus.groups import MOST_JOINED
from nli_spark.corpus.loading import Corpus
from nli_spark.corpus.shingles import hashed_words, pair_with_first_match, shingles
from nli_spark.errors import plural
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal

PASSAGE = 40
# Anonymous texts that share a passage of this length are kept together, unless more than this many texts share it.
_REUSED_PASSAGE, _MOST_TEXTS_OF_A_WRITER = 20, 20
_SHINGLE = 5
# In a larger corpus, passages are sampled by hash, so that every text samples the same ones.
MOST_PASSAGES = 5_000_000
_PASSAGE_HASHES = pa.schema([("doc", pa.int32()), ("passages", pa.list_(pa.int64()))])


@dataclass(frozen=True)
class Overlap:
    """Pairs of catalog rows that are identical, are near-duplicates, or share a passage.

    A text is paired only with the first text that it overlaps, not with all of them.
    """

    identical: np.ndarray
    near: np.ndarray
    passages: np.ndarray


def find_overlap(corpus: Corpus) -> Overlap:
    catalog = corpus.catalog
    rows = np.arange(len(catalog))
    text, lineage = catalog.numbers("digest"), catalog.numbers("lineage")
    non_empty = rows[catalog["length"] > 0]
    identical = pair_with_first_match(non_empty, text[non_empty])
    long = np.setdiff1d(rows[catalog["lineage"] != ""], identical[:, 1])

    text_rows, hashes = _passages(corpus, long, PASSAGE)
    in_order = np.sort(hashes)
    is_shared = np.isin(hashes, in_order[1:][np.diff(in_order) == 0])
    passages = pair_with_first_match(text_rows[is_shared], hashes[is_shared])
    are_related = lineage[passages[:, 0]] == lineage[passages[:, 1]]
    return Overlap(identical, pair_with_first_match(long, lineage[long]), passages[~are_related])


def with_shared_passages(corpus: Corpus, journal: Journal) -> Corpus:
    """Put small groups of anonymous texts that share a passage into one near-duplicate cluster (`lineage`).

    They may be by one writer who reused the passage.
    """
    catalog = corpus.catalog
    anonymous = np.flatnonzero((catalog["person"] == "") & (catalog["lineage"] != ""))
    if len(anonymous) < 2:
        return corpus
    progress.detail("Looking for reused passages")
    most = min(_MOST_TEXTS_OF_A_WRITER, max(MOST_JOINED, len(catalog) // 4))
    lineage = catalog.numbers("lineage")
    text_rows, hashes = _passages(corpus, anonymous, _REUSED_PASSAGE)
    _, passage, uses = np.unique(hashes, return_inverse=True, return_counts=True)
    is_repeated = uses[passage] > 1
    places, text_rows, passage = np.flatnonzero(is_repeated), text_rows[is_repeated], passage[is_repeated]
    texts = np.bincount(passage[firsts(numbered(passage, lineage[text_rows]))], minlength=len(uses))[passage]

    # Ignore passages that overlap a common one: the end of a quoted prompt plus the next word would look rare.
    places += _REUSED_PASSAGE * np.cumsum(np.diff(text_rows, prepend=-1) != 0)
    common = places[texts > most]
    is_near_common = common.searchsorted(places + _REUSED_PASSAGE) > common.searchsorted(places - _REUSED_PASSAGE)
    pairs = pair_with_first_match(lineage[text_rows[~is_near_common]], passage[~is_near_common])
    graph = sparse.coo_array((np.ones(len(pairs)), (pairs[:, 0], pairs[:, 1])), (len(catalog), len(catalog)))
    cluster = connected_components(graph, directed=False)[1]
    sizes = np.bincount(cluster)[cluster[lineage]]
    is_linked = (sizes > 1) & (sizes <= most)
    if not is_linked.any():
        return corpus
    journal.note(
        f"{plural(int(is_linked.sum()), 'text')} with no known author share a passage of {_REUSED_PASSAGE} words or "
        "more with a few others. Each such group may be by one writer, and stays on one side of every split."
    )
    number = numbered(cluster[lineage])
    linked = catalog["lineage"][np.where(is_linked, firsts(number)[number], np.arange(len(catalog)))]
    # The second half of a merged pair may be a near-duplicate of a text that has just been linked.
    new_of = dict(zip(catalog["lineage"][is_linked], linked[is_linked], strict=True))
    second = catalog["second_lineage"].renamed(lambda old: new_of.get(old, old))
    return corpus.only(catalog.with_columns(lineage=linked, second_lineage=second))


def _passages(corpus: Corpus, rows: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and the hash of each passage of `length` words in these rows, in text order."""
    lengths = corpus.catalog["length"]
    one_in = 1 + int(lengths.sum()) // MOST_PASSAGES
    could_share = pc.field("doc").isin(pa.array(rows[lengths[rows] >= length], pa.int32()))
    hashed = pa.concat_tables(
        source.select("key", "words")
        .lookup(corpus.halves(name).filter(could_share), "key")
        .map(partial(_hash_passages, length, one_in), _PASSAGE_HASHES)
        .collect()
        for name, source in corpus.rows.items()
    )
    text_rows = np.repeat(hashed["doc"].to_numpy(), pc.list_value_length(hashed["passages"]).to_numpy())
    return text_rows, pc.list_flatten(hashed["passages"]).to_numpy()


def _hash_passages(length: int, one_in: int, documents: pa.RecordBatch) -> pa.RecordBatch:
    passages = []
    for words in hashed_words(documents["words"]):
        hashes = shingles(shingles(words, range(_SHINGLE)), range(0, length, _SHINGLE))
        passages.append(hashes[(hashes >> np.uint64(40)) % np.uint64(one_in) == 0].view(np.int64))
    return pa.RecordBatch.from_arrays([documents["doc"], passages], schema=_PASSAGE_HASHES)
