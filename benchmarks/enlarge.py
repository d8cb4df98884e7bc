"""Makes a table several times as large, for measuring growth. Usage: python -m benchmarks.enlarge IN TIMES OUT

The first copy is the table itself. In each later copy, words are shuffled within their frequency band, and half of
the rare words are replaced by new ones. The copies therefore keep the table's statistics but share no long passage,
and the vocabulary keeps growing. The texts are synthetic, and are useful only for timing.
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nli_spark.text.words import words

FREQUENCY_BAND_SIZE = 20
N_COMMON_WORDS = 5_000


def enlarge(source: Path, times: int, target: Path) -> None:
    table = pq.read_table(source, columns=["id", "text", "language", "prompt"])
    texts = pa.array([words(text) for text in table["text"].to_pylist()])
    encoded = texts.flatten().dictionary_encode()
    by_frequency = np.argsort(-np.bincount(encoded.indices), kind="stable")
    rank, vocabulary = np.argsort(by_frequency)[encoded.indices], encoded.dictionary.take(by_frequency).to_pylist()
    with pq.ParquetWriter(target, table.schema) as writer:
        writer.write_table(table, row_group_size=2_000)
        for copy in range(1, times):
            tokens = pa.array(_perturb_vocabulary(vocabulary, copy)).take(rank)
            text = pc.binary_join(pa.ListArray.from_arrays(texts.offsets, tokens), " ")
            ids = [f"{copy}-{text_id}" for text_id in table["id"].to_pylist()]
            writer.write_table(pa.table([ids, text, *table.columns[2:]], schema=table.schema), row_group_size=2_000)


def _perturb_vocabulary(vocabulary: list[str], copy: int) -> list[str]:
    random, ranks = np.random.default_rng(copy), np.arange(len(vocabulary))
    shuffled_ranks = np.lexsort((random.random(len(ranks)), ranks // FREQUENCY_BAND_SIZE))
    is_new = (ranks >= N_COMMON_WORDS) & (random.random(len(ranks)) < 0.5)
    return [
        f"{vocabulary[rank]}{copy}" if new else vocabulary[rank]
        for rank, new in zip(shuffled_ranks, is_new, strict=True)
    ]


if __name__ == "__main__":
    enlarge(Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
