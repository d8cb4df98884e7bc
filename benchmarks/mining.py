"""Checks `ngrams` against scikit-learn's CountVectorizer on the same tokens, and times both."""

import argparse
import tempfile
from pathlib import Path
from time import monotonic

import pyarrow.parquet as pq
from sklearn.feature_extraction.text import CountVectorizer

from benchmarks.measure import NLI_SPARK, measure
from nli_spark import load_vectors
from nli_spark.text.words import words

LONGEST_COMPARED = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="a Parquet file with id and text")
    parser.add_argument("options", nargs=argparse.REMAINDER, help="passed on to `nli-spark ngrams`")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as out:
        ours = measure(*NLI_SPARK, "ngrams", arguments.table, "--out", out, *arguments.options)
        everything = pq.read_table(f"{out}/ngrams.parquet")
        vectors = load_vectors(out)
    print(f"nli-spark ngrams, every length, whole process: {ours}; {len(everything):,} n-grams")

    documents = pq.read_table(arguments.table, columns=["id", "text"]).sort_by("id")
    tokens = [words(text) for text in documents["text"].to_pylist()]
    peer = CountVectorizer(
        binary=True, min_df=2, ngram_range=(1, LONGEST_COMPARED), tokenizer=list, token_pattern=None, lowercase=False
    )
    started = monotonic()
    expected = peer.fit_transform(tokens)
    seconds = monotonic() - started
    print(f"CountVectorizer, n <= {LONGEST_COMPARED}, the call alone: {seconds:.1f} s; {expected.shape[1]:,} n-grams")

    found = [row for row in everything.to_pylist() if row["n"] <= LONGEST_COMPARED]
    frequencies = dict(zip(peer.get_feature_names_out(), expected.sum(axis=0).A1, strict=True))
    if len(found) != len(frequencies) or {row["ngram"]: row["df"] for row in found} != frequencies:
        raise SystemExit("The n-grams or their document frequencies differ.")
    theirs = expected[:, [peer.vocabulary_[row["ngram"]] for row in found]]
    if (vectors.matrix[:, [row["index"] for row in found]] != theirs).nnz:
        raise SystemExit("The vectors differ.")
    print(f"N-grams, frequencies and vectors are equal. Ratio of times: {seconds / ours.seconds:.2f}")


if __name__ == "__main__":
    main()
