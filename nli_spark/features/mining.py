"""Runs the miner on one stream of a corpus."""

from dataclasses import dataclass

import numpy as np
from pyspark.sql import DataFrame
from scipy import sparse

from nli_spark import progress
from nli_spark.corpus.loading import Corpus
from nli_spark.errors import plural
from nli_spark.features.vectors import assemble, collect_matrix
from nli_spark.ngrams.miner import Mined, mine
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.run import Run


@dataclass(frozen=True)
class MinedStream:
    documents: DataFrame  # doc, tokens
    mined: Mined
    rows: int

    def columns(self, n_min: int, n_max: int) -> slice:
        """Where the n-grams of these lengths are."""
        return slice(sum(self.mined.counts[: n_min - 1]), sum(self.mined.counts[:n_max]))

    def matrix(self) -> sparse.csr_array:
        progress.detail("Assembling vectors")
        return collect_matrix(assemble(self.mined.postings), (self.rows, sum(self.mined.counts)))

    def vocabulary(self) -> Vocabulary:
        ngrams = self.mined.ngrams.select("index", "prefix", "last", "token").toArrow().sort_by("index")
        tokens = ngrams["token"].drop_null().to_pylist()
        return Vocabulary(tokens, np.array(ngrams["prefix"]), np.array(ngrams["last"]))


def mine_stream(run: Run, corpus: Corpus, stream: str, *, min_df: int, max_n: int | None) -> MinedStream:
    workspace, catalog = run.workspace, corpus.catalog
    length = int(catalog["length"].sum())
    progress.stage(f"Mining {stream} n-grams in {plural(len(catalog), 'document')}, {plural(length, 'word')}")
    documents = corpus.frame(run.spark, "words").withColumnRenamed("words", "tokens")
    mined = mine(workspace, documents, length, min_df=min_df, max_n=max_n, finish_below=run.study.mining.finish_below)
    return MinedStream(documents, mined, len(catalog))
