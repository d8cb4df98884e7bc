"""Finds clusters of near-duplicate texts, such as drafts of one essay. docs/independence.md gives the method.

Each text's MinHash signature selects a few candidates, and only those are aligned with it, so the work is linear.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz.distance import LCSseq
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nli_spark.corpus.catalog import Catalog, firsts, numbered
from nli_spark.corpus.groups import MOST_JOINED
from nli_spark.corpus.loading import Corpus
from nli_spark.corpus.shingles import hashed_words, shingles
from nli_spark.corpus.strings import Strings
from nli_spark.errors import plural
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.runners.interface import Rows, in_batches, slices_by_size

# Word offsets of the shingles. The second still matches if every third word is changed, which a trigram would not.
_SHAPES = [(0, 1), (0, 1, 3)]
_HASHES_PER_SHAPE, _FEWEST_HASHES = 32, 32
_CANDIDATES_PER_TEXT = 3
_FEWEST_SHARED = 4
# The budget of pairs. Each hash pairs all the texts that have it, rarest hash first, until the budget is spent.
_PAIRINGS_PER_TEXT, _LEAST_PAIRINGS = 200, 5_000_000
# A hash that occurs in more texts than this is stock wording, such as a quoted prompt.
_MAX_RARE_FREQUENCY = 5
_FEWEST_RARE_SHARED, _LEAST_RARE_SHARED = 8, 0.25
# Similarity thresholds, as fractions of two texts' words that align or of their trigrams that match.
_ALIKE = 0.55
_ALIKE_BESIDE_A_PASSAGE = 0.4
_ALIKE_IN_ONE_PASSAGE = 2 / 3
_NEARLY_THE_SAME = 0.9
_MOSTLY_CONTAINED = 0.8
_MIN_MARGIN = 0.15
_WORDS_ALIGNED = 10_000
_MOST_DRAFTS = 20

_SIGNATURES = pa.schema([("text", pa.int32()), ("hashes", pa.list_(pa.int32()))])
_SIDES = pa.schema([("pair", pa.int32()), ("text", pa.int32()), ("words", pa.string())])
_SHARES = ["whole", "beside_a_passage", "of_longer", "of_shorter"]
_SIMILARITIES = pa.schema({"pair": pa.int32()} | dict.fromkeys(_SHARES, pa.float64()))


def with_near_duplicates(corpus: Corpus, journal: Journal, *, however_many: bool = False) -> Corpus:
    """Give all the texts of a near-duplicate cluster the same `lineage`, as identical copies have already.

    A cluster with too many writers is taken for a set text, such as a translation task, and its texts are not linked
    unless `however_many` is set.
    """
    catalog = corpus.catalog
    # A merged document has two texts, and a short text has no lineage.
    halves = Catalog({name: catalog.of_both_halves(name) for name in ("lineage", "key", "person")})
    halves = halves.with_columns(source=Strings.concatenate([catalog["source"]] * 2))
    long = np.flatnonzero(halves["lineage"] != "")
    _, first, number_of_long = np.unique(halves["lineage"].codes[long], return_index=True, return_inverse=True)
    distinct = halves.take(long[first])
    if len(distinct) < 2:
        return corpus
    progress.detail("Looking for drafts")
    family = _cluster_numbers(corpus, distinct)
    first_in_cluster = np.unique(family, return_index=True)[1][family]
    is_set_text = _are_set_texts(family, distinct["person"])[family] & (not however_many)
    if count := int(is_set_text[number_of_long].sum()):
        journal.note(
            f"{plural(count, 'text')} are nearly the same as too many others to be drafts, as in a translation or a "
            "form. They were taken for independent texts."
        )
    heads = np.arange(len(halves))
    heads[long] = np.where(is_set_text[number_of_long], long, long[first[first_in_cluster[number_of_long]]])
    lineages = halves["lineage"][heads]
    return corpus.only(catalog.with_columns(lineage=lineages[: len(catalog)], second_lineage=lineages[len(catalog) :]))


def _cluster_numbers(corpus: Corpus, distinct: Catalog) -> np.ndarray:
    """Return the number of each text's near-duplicate cluster."""
    count = len(distinct)
    texts = distinct.to_table("source", "key").append_column("text", pa.array(np.arange(count, dtype=np.int32)))
    pairs = _near_duplicate_pairs(corpus, texts)
    graph = sparse.coo_array((np.ones(len(pairs)), (pairs[:, 0], pairs[:, 1])), (count, count))
    return connected_components(graph, directed=False)[1]


def _are_set_texts(family: np.ndarray, persons: Strings) -> np.ndarray:
    """Return a mask of the clusters that have too many authors or anonymous texts to be one author's drafts."""
    each_once = firsts(numbered(family, persons))
    people = np.bincount(family[each_once], persons[each_once] != "")
    anonymous = np.bincount(family, persons == "")
    fills_the_corpus = (anonymous > MOST_JOINED) & (anonymous > len(family) / 4)
    return (people > MOST_JOINED) | (anonymous > _MOST_DRAFTS) | fills_the_corpus


def _near_duplicate_pairs(corpus: Corpus, texts: pa.Table) -> np.ndarray:
    """Return the pairs of text numbers that are near-duplicates."""
    sketches = _words_of(corpus, texts).map(_minhash_signatures, _SIGNATURES).collect().sort_by("text")["hashes"]
    pairs, share_rare_wording = _candidate_pairs(sketches.combine_chunks())
    if not len(pairs):
        return pairs
    likeness = _pair_similarities(corpus, texts, pairs)
    whole = likeness["whole"].to_numpy()
    are_alike_throughout = (whole >= _ALIKE) & (likeness["beside_a_passage"].to_numpy() >= _ALIKE_BESIDE_A_PASSAGE)
    # Texts that fill in one template are also similar throughout, but no more to each other than to other texts.
    stand_out = (whole >= _runners_up(pairs, whole) + _MIN_MARGIN) | (whole >= _NEARLY_THE_SAME)
    are_aligned = (share_rare_wording | stand_out) & (are_alike_throughout | (whole >= _ALIKE_IN_ONE_PASSAGE))
    of_longer, of_shorter = likeness["of_longer"].to_numpy(), likeness["of_shorter"].to_numpy()
    are_reordered = of_longer >= np.where(share_rare_wording, _ALIKE_IN_ONE_PASSAGE, _NEARLY_THE_SAME)
    is_part = share_rare_wording & (of_shorter >= _MOSTLY_CONTAINED)
    return pairs[are_aligned | are_reordered | is_part]


def _runners_up(pairs: np.ndarray, likeness: np.ndarray) -> np.ndarray:
    """Return, for each pair, the lower of its two texts' similarities to their second-closest candidates."""
    texts, of_each = pairs.ravel(), np.repeat(likeness, 2)
    order = np.lexsort((-of_each, texts))
    is_second = _places(texts[order]) == 1
    second = np.zeros(texts.max() + 1)
    second[texts[order][is_second]] = of_each[order][is_second]
    return second[pairs].min(axis=1)


def _places(in_order: np.ndarray) -> np.ndarray:
    """Return each value's index within its run of equal values in a sorted array."""
    return np.arange(len(in_order)) - in_order.searchsorted(in_order)


def _words_of(corpus: Corpus, texts: pa.Table) -> Rows:
    first, *others = (
        rows.select("key", "words").lookup(texts.filter(pc.field("source") == source).drop_columns("source"), "key")
        for source, rows in corpus.rows.items()
    )
    return corpus.runner.spread(first).union(*map(corpus.runner.spread, others)) if others else first


def _minhash_signatures(texts: pa.RecordBatch) -> pa.RecordBatch:
    """Compute each text's MinHash signature: the smallest hashes for each shingle shape.

    The high 32 bits of those hashes are all small, so the low 32 bits are kept.
    """
    sketches = []
    for words in hashed_words(texts["words"]):
        least = np.concatenate([np.unique(shingles(words, shape))[:_HASHES_PER_SHAPE] for shape in _SHAPES])
        if len(least) < _FEWEST_HASHES:  # a few words over and over
            least = least[:0]
        sketches.append((least ^ (least >> np.uint64(29))).astype(np.int32))
    return pa.record_batch([texts["text"], sketches], _SIGNATURES)


def _candidate_pairs(sketches: pa.ListArray) -> tuple[np.ndarray, np.ndarray]:
    """Return the candidate pairs to align, and a mask of those that share wording which few other texts have."""
    hashes, column = np.unique(sketches.flatten().to_numpy(), return_inverse=True)
    starts = sketches.offsets.to_numpy()
    holds = sparse.csr_array((np.ones(len(column), np.int8), column, starts), (len(sketches), len(hashes)))
    holders = np.bincount(column)
    pairs = np.unique(np.sort(np.vstack(list(_closest(holds, holders))), axis=1), axis=0)
    rare = holds[:, holders <= _MAX_RARE_FREQUENCY]
    shared = rare[pairs[:, 0]].multiply(rare[pairs[:, 1]]).sum(axis=1)
    fewer = np.diff(rare.indptr)[pairs].min(axis=1)
    return pairs, shared >= np.maximum(_LEAST_RARE_SHARED * fewer, _FEWEST_RARE_SHARED)


def _closest(holds: sparse.csr_array, holders: np.ndarray) -> Iterator[np.ndarray]:
    """Yield pairs of each text with the few texts that share the most hashes of its signature."""
    by_size = np.bincount(holders[holders > 1], minlength=1)
    pairings = np.cumsum(by_size * np.arange(len(by_size), dtype=float) ** 2)
    budget = _LEAST_PAIRINGS + _PAIRINGS_PER_TEXT * holds.shape[0]
    is_used = (holders > 1) & (holders < pairings.searchsorted(budget))
    holds = holds[:, is_used]
    texts_by_hash = holds.T.tocsr()
    for rows in slices_by_size(holds @ holders[is_used], _LEAST_PAIRINGS):
        shared = (holds[rows] @ texts_by_hash).tocoo()
        is_kept = (shared.data >= _FEWEST_SHARED) & (shared.row + rows.start != shared.col)
        text, partner = shared.row[is_kept] + rows.start, shared.col[is_kept]
        order = np.lexsort((partner, -shared.data[is_kept], text))
        text, partner = text[order], partner[order]
        yield np.column_stack([text, partner])[_places(text) < _CANDIDATES_PER_TEXT]


def _pair_similarities(corpus: Corpus, texts: pa.Table, pairs: np.ndarray) -> pa.Table:
    order = np.argsort(pairs, axis=None, kind="stable")
    paired, starts = np.unique(pairs.ravel()[order], return_index=True)
    pairs_of = pa.ListArray.from_arrays(np.append(starts, len(order)), (order // 2).astype(np.int32))
    sides = _words_of(corpus, texts.take(paired).append_column("pairs", pairs_of)).map(_once_for_each_pair, _SIDES)
    return sides.map_ranges("pair", len(pairs), _compare_pairs, _SIMILARITIES).collect().sort_by("pair")


def _once_for_each_pair(texts: pa.RecordBatch) -> pa.RecordBatch:
    repeated = texts.take(pc.list_parent_indices(texts["pairs"]))
    return pa.record_batch([texts["pairs"].flatten(), repeated["text"], repeated["words"]], _SIDES)


def _compare_pairs(sides: pa.Table) -> Iterator[pa.RecordBatch]:
    batches = sides.sort_by([("pair", "ascending"), ("text", "ascending")]).to_batches(1000)
    rows = (row for batch in batches for row in batch.to_pylist())
    # Each pair has two rows.
    found = ({"pair": row["pair"]} | _shares(row["words"], next(rows)["words"]) for row in rows)
    return in_batches(found, _SIMILARITIES)


def _shares(first_words: str, second_words: str) -> dict[str, float]:
    """Return the similarities of two texts that `_SHARES` names.

    They are the fraction of words that align, overall and outside the longest common passage, and the fraction of word
    trigrams that the other text also has, for the longer text and for the shorter.
    """
    first, second = (words.split(" ", _WORDS_ALIGNED) for words in (first_words, second_words))
    length = (len(first) + len(second)) / 2
    aligned = LCSseq.similarity(first, second)
    beside_a_passage = 0.0
    if aligned >= _ALIKE * length:
        passage = max(block.size for block in LCSseq.editops(first, second).as_matching_blocks())
        beside_a_passage = (aligned - passage) / max(length - passage, 1)
    fewer, more = sorted((set(zip(words, words[1:], words[2:], strict=False)) for words in (first, second)), key=len)
    shared = len(fewer & more)
    return dict(
        zip(_SHARES, [aligned / length, beside_a_passage, shared / len(more), shared / len(fewer)], strict=True)
    )
