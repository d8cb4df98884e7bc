"""Finds the n-grams that occur in at least `min_df` documents (Bykh & Meurers 2012, sections 4 and 5).

Level n holds the occurrences of recurring n-grams. Both halves of a recurring n-gram recur, so level n+1 is level n
joined to itself at the next position, filtered by document frequency.

An n-gram's index is its rank by length and then by its tokens. That depends on the data alone, so a lost partition
is rebuilt the same, and the n-grams of any subset of the documents keep their order.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.ngrams.copies import LONG_NGRAM_TOKENS, TooMuchCopiedError, forecast_long_ngrams, top_documents
from nli_spark.ngrams.keys import pack, run_starts, unpack
from nli_spark.text.streams import split_tokens

# `doc` and `position` are the first occurrence, and only a unigram has a `token`.
NGRAMS_SCHEMA = pa.schema(
    [
        *((name, pa.int32()) for name in ("index", "n", "prefix", "last", "df", "doc", "position")),
        ("token", pa.string()),
    ]
)
_FORECAST_LEVELS = (4, 8, 16, LONG_NGRAM_TOKENS)


class Level(NamedTuple):
    """The occurrences of the recurring n-grams of one length, sorted by document and position."""

    doc_position: np.ndarray  # the packed (document, position)
    gram: np.ndarray  # the n-gram's index
    last: np.ndarray  # the index of its last token


class Candidates(NamedTuple):
    """Occurrences of n-grams that may recur, in corpus order. A unigram's key is its index in `tokens`."""

    n: int
    doc_position: np.ndarray
    key: np.ndarray
    tokens: pa.Array | None = None


class Recurring(NamedTuple):
    """The n-grams that pass the document-frequency filter, and their occurrences."""

    ngrams: pa.RecordBatch
    counts: np.ndarray  # how often each n-gram occurs
    level: Level


@dataclass(frozen=True)
class Recurrence:
    """The level-by-level n-gram miner, with its limits on document frequency, length and duplicated text."""

    min_df: int
    max_n: int | None
    max_long_ngrams: int  # the maximum number of occurrences of long n-grams, which come from duplicated text

    def levels(self, candidates: Candidates, first_index: int = 0) -> Iterator[Recurring]:
        """Yield the recurring n-grams among these candidates, and then those of each greater length."""
        n_long_ngrams = 0
        prefix_counts = None  # how often each n-gram of the level below occurs
        for n in count(candidates.n):
            recurring = frequency_filter(candidates, first_index, self.min_df)
            if not len(recurring.ngrams):
                return
            level = recurring.level
            n_long_ngrams += len(level.doc_position) if n > LONG_NGRAM_TOKENS else 0
            if n in _FORECAST_LEVELS and prefix_counts is not None:
                has_unique_continuation = (
                    recurring.counts
                    == prefix_counts[recurring.ngrams["prefix"].to_numpy() - (first_index - len(prefix_counts))]
                )
                starts, forecast = forecast_long_ngrams(
                    level.doc_position, has_unique_continuation[level.gram - first_index], n, self.max_n
                )
                if forecast.sum() > self.max_long_ngrams:
                    raise TooMuchCopiedError(top_documents(unpack(starts)[0], forecast))
            if n_long_ngrams > self.max_long_ngrams:
                raise TooMuchCopiedError(top_documents(unpack(level.doc_position)[0]))
            yield recurring
            if n == self.max_n:
                return
            candidates = self_join(level, n)
            first_index += len(recurring.ngrams)
            prefix_counts = recurring.counts


def unigram_candidates(documents: pa.Table) -> Candidates:
    """Return the unigram candidates of a table with the columns `doc` and `tokens`."""
    documents = documents.sort_by("doc")
    token_lists = split_tokens(documents["tokens"].cast(pa.large_string()).combine_chunks())
    return candidates_from_tokens(token_lists, documents["doc"].to_numpy())


def candidates_from_tokens(token_lists: pa.ListArray, docs: np.ndarray) -> Candidates:
    """Return the unigram candidates of these token lists, whose document numbers are `docs`."""
    encoded = token_lists.flatten().dictionary_encode()
    order = pc.sort_indices(encoded.dictionary).to_numpy()
    doc_position = pack_doc_positions(docs, token_lists.value_lengths().to_numpy())
    return Candidates(1, doc_position, np.argsort(order)[encoded.indices.to_numpy()], encoded.dictionary.take(order))


def pack_doc_positions(docs: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the packed (document, position) of every token in these documents."""
    return pack(np.repeat(docs, lengths), np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths))


def self_join(level: Level, n: int) -> Candidates:
    """Join each occurrence to the one at the next position, giving the candidates of length n + 1.

    The occurrences are sorted by document and position, so the match can only be the next row.
    """
    joined = np.flatnonzero(level.doc_position[1:] == level.doc_position[:-1] + 1)
    return Candidates(n + 1, level.doc_position[joined], pack(level.gram[joined], level.last[joined + 1]))


def frequency_filter(candidates: Candidates, first_index: int, min_df: int) -> Recurring:
    """Keep the candidates that occur in at least `min_df` documents, and number them from `first_index`."""
    n, doc_position, key, tokens = candidates
    order = _stable_order(key)
    starts_ngram = run_starts(key[order])
    candidate = np.cumsum(starts_ngram, dtype=np.int32) - 1
    df = np.bincount(candidate[starts_ngram | run_starts(unpack(doc_position)[0][order])])
    recurs = df >= min_df
    index = np.where(recurs, first_index - 1 + np.cumsum(recurs), -1).astype(np.int32)
    gram = np.empty(len(key), np.int32)
    gram[order] = index[candidate]
    first_rows = order[starts_ngram][recurs]
    survives = gram >= 0

    prefix, last = unpack(key[first_rows]) if tokens is None else (np.full(len(first_rows), -1), index[recurs])
    unigram_tokens = pa.nulls(len(first_rows), pa.string()) if tokens is None else tokens.take(key[first_rows])
    doc, position = unpack(doc_position[first_rows])
    columns = [index[recurs], np.full(len(first_rows), n), prefix, last, df[recurs], doc, position, unigram_tokens]
    level = Level(
        doc_position[survives], gram[survives], unpack(key[survives])[1] if tokens is None else gram[survives]
    )
    return Recurring(pa.RecordBatch.from_arrays(columns, schema=NGRAMS_SCHEMA), np.bincount(candidate)[recurs], level)


def _stable_order(key: np.ndarray) -> np.ndarray:
    """Return the indices that sort by key, keeping each n-gram's occurrences in corpus order.

    Two plain sorts of (half a key, row) are several times as fast as NumPy's stable argsort.
    """
    high, low = unpack(key)
    rows = np.arange(len(key))
    order = unpack(np.sort(pack(low, rows)))[1]
    return order[unpack(np.sort(pack(high[order], rows)))[1]] if high.any() else order
