"""Finds recurring character n-grams for a recipe by direct counting.

Nearly every short character n-gram recurs, so the miner's joins would prune nothing. Instead each batch of documents
counts its own n-grams, and one frequency filter over the sums gives the same result as the miner.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.ngrams.keys import pack, run_starts, unpack
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.text.streams import split_tokens

# A longer range is left to the miner, which prunes it.
MAX_COUNTED_N = 10
FREQUENCIES_SCHEMA = pa.schema([("item", pa.string()), ("df", pa.int64())])


def count_characters(max_n: int, batch: pa.RecordBatch) -> pa.RecordBatch:
    """Return the document frequency of each character n-gram in the column `tokens`, for n up to `max_n`."""
    documents = split_tokens(batch["tokens"])
    characters = documents.flatten().dictionary_encode()
    lengths = documents.value_lengths().to_numpy()
    doc = np.repeat(np.arange(len(documents)), lengths)
    end = np.repeat(np.cumsum(lengths), lengths)
    gram = character = characters.indices.to_numpy()
    start = np.arange(len(character))
    ngrams_by_n = [characters.dictionary]
    frequencies = []
    for n in range(1, max_n + 1):
        if n > 1:
            fits = start + n <= end[start]
            start = start[fits]
            keys = pa.array(pack(gram[fits], character[start + n - 1])).dictionary_encode()
            prefix, last = unpack(keys.dictionary.to_numpy())
            ngrams_by_n.append(pc.binary_join_element_wise(ngrams_by_n[-1].take(prefix), ngrams_by_n[0].take(last), ""))
            gram = keys.indices.to_numpy()
        pairs = np.sort(pack(gram, doc[start]))
        frequencies.append(np.bincount(unpack(pairs[run_starts(pairs)])[0], minlength=len(ngrams_by_n[-1])))
    return pa.RecordBatch.from_arrays(
        [pa.concat_arrays(ngrams_by_n), np.concatenate(frequencies)], schema=FREQUENCIES_SCHEMA
    )


def character_vocabulary(recurring: pa.ChunkedArray) -> Vocabulary:
    table = pa.table({"n": pc.utf8_length(recurring), "ngram": recurring})
    ngrams = table.sort_by([("n", "ascending"), ("ngram", "ascending")])["ngram"].combine_chunks()
    prefix = np.array(pc.index_in(pc.utf8_slice_codeunits(ngrams, 0, -1), ngrams).fill_null(-1))
    last = np.array(pc.index_in(pc.utf8_slice_codeunits(ngrams, -1), ngrams).fill_null(-1))
    return Vocabulary(ngrams[: int((prefix < 0).sum())].to_pylist(), prefix, last)
