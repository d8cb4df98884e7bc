"""Recurring character n-grams for a recipe. Nearly every short one recurs, so joins would prune nothing.

Each batch of documents counts its own n-grams, and one frequency filter over the sums gives what the miner would.
"""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from nli_spark.ngrams.keys import pack, unpack
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.text.streams import STREAMS

# A longer range is left to the miner, which prunes it.
LONGEST_COUNTED = 10
_DOCUMENTS_AT_ONCE = 2000


def recurring_characters(texts: DataFrame, min_df: int, max_n: int) -> tuple[Vocabulary, int]:
    """The n-grams of the column `text`, and the sum of their document frequencies."""
    counted = texts.select("text").mapInArrow(partial(_count, max_n), "ngram string, df long")
    found = counted.groupBy("ngram").agg(F.sum("df").alias("df")).where(F.col("df") >= min_df).toArrow()
    found = found.append_column("n", pc.utf8_length(found["ngram"]))
    ngrams = found.sort_by([("n", "ascending"), ("ngram", "ascending")])["ngram"].combine_chunks()
    prefix, last = (
        np.array(pc.index_in(pc.utf8_slice_codeunits(ngrams, *ends), ngrams).fill_null(-1)) for ends in ((0, -1), (-1,))
    )
    return Vocabulary(ngrams[: int((prefix < 0).sum())].to_pylist(), prefix, last), pc.sum(found["df"]).as_py() or 0


def _count(max_n: int, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for first in range(0, len(batch), _DOCUMENTS_AT_ONCE):
            yield from _count_in(STREAMS["char"].tokens(batch.slice(first, _DOCUMENTS_AT_ONCE)), max_n)


def _count_in(documents: pa.ListArray, max_n: int) -> Iterator[pa.RecordBatch]:
    characters = documents.flatten().dictionary_encode()
    character, lengths = characters.indices.to_numpy(), documents.value_lengths().to_numpy()
    doc, end = np.repeat(np.arange(len(documents)), lengths), np.repeat(np.cumsum(lengths), lengths)
    start, gram, spelled = np.arange(len(character)), character, characters.dictionary
    for n in range(1, max_n + 1):
        if n > 1:
            fits = start + n <= end[start]
            start = start[fits]
            keys = pa.array(pack(gram[fits], character[start + n - 1])).dictionary_encode()
            prefix, last = unpack(keys.dictionary.to_numpy())
            spelled = pc.binary_join_element_wise(spelled.take(prefix), characters.dictionary.take(last), "")
            gram = keys.indices.to_numpy()
        pairs = np.sort(pack(gram, doc[start]))
        df = np.bincount(unpack(pairs[np.diff(pairs, prepend=-1) != 0])[0], minlength=len(spelled))
        yield pa.RecordBatch.from_pydict({"ngram": spelled, "df": df})
