"""Finds the texts that share a passage, to keep one writer's texts together and for the audit.

Hashing is safe here, as it is not in the miner: a rare collision could only keep two more texts together.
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
from nli_spark.corpus.shingles import hashed_words, shingles, with_first_holder
from nli_spark.errors import plural
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal

PASSAGE = 40
# Texts with no known author are kept together if they share this many words in a row, unless over so many texts do.
_REUSED_PASSAGE, _MOST_TEXTS_OF_A_WRITER = 20, 20
_SHINGLE = 5
# A larger corpus is judged on a sample of its passages, chosen by hash and so the same in every text.
MOST_PASSAGES = 5_000_000
_SKETCHED = pa.schema([("doc", pa.int32()), ("passages", pa.list_(pa.int64()))])


@dataclass(frozen=True)
class Overlap:
    """Pairs of catalog rows. A text is paired with the first that it overlaps, not with all."""

    identical: np.ndarray
    near: np.ndarray
    passages: np.ndarray


def find_overlap(corpus: Corpus) -> Overlap:
    catalog = corpus.catalog
    rows = np.arange(len(catalog))
    text, lineage = catalog.numbers("digest"), catalog.numbers("lineage")
    worded = rows[catalog["length"] > 0]
    identical = with_first_holder(worded, text[worded])
    long = np.setdiff1d(rows[catalog["lineage"] != ""], identical[:, 1])

    holders, hashes = _passages(corpus, long, PASSAGE)
    in_order = np.sort(hashes)
    is_shared = np.isin(hashes, in_order[1:][np.diff(in_order) == 0])
    passages = with_first_holder(holders[is_shared], hashes[is_shared])
    are_related = lineage[passages[:, 0]] == lineage[passages[:, 1]]
    return Overlap(identical, with_first_holder(long, lineage[long]), passages[~are_related])


def with_shared_passages(corpus: Corpus, journal: Journal) -> Corpus:
    """Give a few texts with no known author one `lineage` if they share a passage, since one writer may reuse it."""
    catalog = corpus.catalog
    anonymous = np.flatnonzero((catalog["person"] == "") & (catalog["lineage"] != ""))
    if len(anonymous) < 2:
        return corpus
    progress.detail("Looking for reused passages")
    most = min(_MOST_TEXTS_OF_A_WRITER, max(MOST_JOINED, len(catalog) // 4))
    lineage = catalog.numbers("lineage")
    holders, hashes = _passages(corpus, anonymous, _REUSED_PASSAGE)
    _, passage, uses = np.unique(hashes, return_inverse=True, return_counts=True)
    is_repeated = uses[passage] > 1
    places, holders, passage = np.flatnonzero(is_repeated), holders[is_repeated], passage[is_repeated]
    texts = np.bincount(passage[firsts(numbered(passage, lineage[holders]))], minlength=len(uses))[passage]

    # The end of a quoted prompt and the next word would pass for a rare passage, so its neighbours do not count.
    places += _REUSED_PASSAGE * np.cumsum(np.diff(holders, prepend=-1) != 0)
    common = places[texts > most]
    is_near_common = common.searchsorted(places + _REUSED_PASSAGE) > common.searchsorted(places - _REUSED_PASSAGE)
    pairs = with_first_holder(lineage[holders[~is_near_common]], passage[~is_near_common])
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
    return corpus.only(catalog.with_columns(lineage=linked))


def _passages(corpus: Corpus, rows: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and the hash of each passage of so many words in these rows, in the order of each text."""
    lengths = corpus.catalog["length"]
    one_in = 1 + int(lengths.sum()) // MOST_PASSAGES
    could_share = pc.field("doc").isin(pa.array(rows[lengths[rows] >= length], pa.int32()))
    sketch = pa.concat_tables(
        source.select("key", "words")
        .lookup(corpus.halves(name).filter(could_share), "key")
        .map(partial(_sketch, length, one_in), _SKETCHED)
        .collect()
        for name, source in corpus.rows.items()
    )
    holders = np.repeat(sketch["doc"].to_numpy(), pc.list_value_length(sketch["passages"]).to_numpy())
    return holders, pc.list_flatten(sketch["passages"]).to_numpy()


def _sketch(length: int, one_in: int, documents: pa.RecordBatch) -> pa.RecordBatch:
    passages = []
    for words in hashed_words(documents["words"]):
        hashes = shingles(shingles(words, range(_SHINGLE)), range(0, length, _SHINGLE))
        passages.append(hashes[(hashes >> np.uint64(40)) % np.uint64(one_in) == 0].view(np.int64))
    return pa.RecordBatch.from_arrays([documents["doc"], passages], schema=_SKETCHED)
