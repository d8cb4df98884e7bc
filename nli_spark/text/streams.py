"""Streams: the ways to turn a document into the sequence of tokens that n-grams are taken from."""

from collections.abc import Callable

import pyarrow as pa

from nli_spark.text.words import words

TOKENS = pa.list_(pa.string())


def word_stream(documents: pa.RecordBatch) -> pa.ListArray:
    return pa.array([words(text) for text in documents["text"].to_pylist()], TOKENS)


STREAMS: dict[str, Callable[[pa.RecordBatch], pa.ListArray]] = {"word": word_stream}
