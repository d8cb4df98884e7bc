"""Extracts every block of features that a recipe names."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nli_spark.annotation.annotating import annotate_corpus
from nli_spark.annotator import Annotator
from nli_spark.corpus.loading import Corpus
from nli_spark.features.mining import MinedStream, mine_stream
from nli_spark.features.table import FeatureTable
from nli_spark.run import Run
from nli_spark.text.streams import layers_of


@dataclass(frozen=True)
class Extracted:
    table: FeatureTable
    streams: dict[str, MinedStream]  # by block
    lengths: np.ndarray  # each column's n
    annotator: Annotator | None


def extract(run: Run, corpus: Corpus) -> Extracted:
    corpus = annotate_corpus(run, corpus, layers_of(run.recipe.streams))
    streams, matrices, min_df, lengths = {}, [], [], []
    for name, block in run.recipe.features.items():
        stream = streams[name] = mine_stream(run, corpus, block.stream, min_df=block.min_df, max_n=block.n_max)
        columns, counts = stream.columns(block.n_min, block.n_max), stream.mined.counts
        matrices.append(stream.matrix()[:, columns])
        min_df.append(np.full(matrices[-1].shape[1], block.min_df, np.int32))
        lengths.append(np.repeat(np.arange(1, len(counts) + 1), counts)[columns])
    table = FeatureTable(sparse.hstack(matrices, format="csr"), np.concatenate(min_df))
    return Extracted(table, streams, np.concatenate(lengths), corpus.annotator)
