"""Runs the miner on one stream of a corpus."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from nli_spark import progress
from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.loading import Corpus
from nli_spark.errors import InputError, listing, plural
from nli_spark.features.characters import LONGEST_COUNTED, recurring_characters
from nli_spark.features.vectors import assemble, find_in, split_tokens
from nli_spark.ngrams.copies import LONG, TooMuchCopiedError, heaviest, long_ngrams_in
from nli_spark.ngrams.miner import Mined, mine
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.rows import SparkRows
from nli_spark.run import Run
from nli_spark.text.streams import STREAMS

CHARACTERS_PER_WORD = 6


@dataclass(frozen=True)
class MinedStream:
    documents: DataFrame  # doc, tokens
    mined: Mined

    @cached_property
    def vocabulary(self) -> Vocabulary:
        ngrams = self.mined.ngrams.select("index", "prefix", "last", "token").toArrow().sort_by("index")
        tokens = ngrams["token"].drop_null().to_pylist()
        return Vocabulary(tokens, np.array(ngrams["prefix"]), np.array(ngrams["last"]))

    @property
    def sizes(self) -> list[int]:
        return self.mined.counts

    @property
    def entries(self) -> int:
        return self.mined.entries

    def vectors(self, *, counted: bool) -> DataFrame:
        if counted:
            return find_in(self.documents, self.vocabulary, partial(split_tokens, " "), counted=True)
        return assemble(self.mined.postings)


@dataclass(frozen=True)
class CountedCharacters:
    documents: DataFrame  # doc, text
    vocabulary: Vocabulary
    entries: int

    @property
    def sizes(self) -> list[int]:
        return self.vocabulary.sizes

    def vectors(self, *, counted: bool) -> DataFrame:
        return find_in(self.documents, self.vocabulary, STREAMS["char"].tokens, counted=counted)


def find_ngrams(run: Run, corpus: Corpus, stream: str, *, min_df: int, max_n: int) -> MinedStream | CountedCharacters:
    if stream != "char" or max_n > LONGEST_COUNTED:
        return mine_stream(run, corpus, stream, min_df=min_df, max_n=max_n)
    progress.stage(f"Counting character n-grams in {plural(len(corpus.catalog), 'document')}")
    run.workspace.size_for(int(corpus.catalog["length"].sum()))
    texts = corpus.frame(run.spark, "text").repartition(run.workspace.partitions, "doc")
    return CountedCharacters(texts, *recurring_characters(texts, min_df, max_n))


def mine_stream(run: Run, corpus: Corpus, stream: str, *, min_df: int, max_n: int | None) -> MinedStream:
    catalog, limit = corpus.catalog, run.study.limits.copied_ngrams
    length = int(catalog["length"].sum())
    try:
        _check_identical_texts(catalog, min_df, max_n, limit)
        workspace = run.workspace
        progress.stage(f"Mining {stream} n-grams in {plural(len(catalog), 'document')}, {plural(length, 'word')}")
        documents = _tokens(run, corpus, stream)
        length *= CHARACTERS_PER_WORD if stream == "char" else 1
        finish_below = run.study.mining.finish_below
        mined = mine(
            workspace, documents, length, min_df=min_df, max_n=max_n, finish_below=finish_below, copied_limit=limit
        )
    except TooMuchCopiedError as error:
        raise InputError(
            f"Copied text would yield over {limit:,} long n-grams, most of them in "
            f"{listing(catalog['id'][error.docs], 4)}. Remove the copies, keep to {LONG} tokens with --max-n, "
            "or raise limits.copied_ngrams with --set."
        ) from None
    return MinedStream(documents, mined)


def _tokens(run: Run, corpus: Corpus, stream: str) -> DataFrame:
    """(doc, tokens), with the tokens joined by spaces."""
    if stream == "word":  # made already, when the corpus was surveyed
        return corpus.frame(run.spark, "words").withColumnRenamed("words", "tokens")
    schema = pa.schema([("doc", pa.int32()), ("tokens", pa.string())])

    def tokenise(documents: pa.RecordBatch) -> pa.RecordBatch:
        tokens = pc.binary_join(STREAMS[stream].tokens(documents), " ")
        return pa.RecordBatch.from_arrays([documents["doc"], tokens], schema=schema)

    documents = corpus.frame(run.spark, "id", "conllu" if STREAMS[stream].layers else "text")
    return run.workspace.cut(SparkRows(documents).map(tokenise, schema).frame)


def _check_identical_texts(catalog: Catalog, min_df: int, max_n: int | None, limit: int) -> None:
    """Whole copies can be counted before any work is done."""
    _, text, copies = np.unique(catalog["digest"] + catalog["second_digest"], return_inverse=True, return_counts=True)
    long_ngrams = long_ngrams_in(catalog["length"], max_n) * (copies[text] >= min_df)
    if long_ngrams.sum() > limit:
        raise TooMuchCopiedError(heaviest(np.arange(len(catalog)), long_ngrams))
