"""Times `RecurringNgramVectorizer` against `CountVectorizer` on the same words, and checks that they agree."""

import argparse
from time import perf_counter

import pyarrow.parquet as pq
from sklearn.feature_extraction.text import CountVectorizer

from nli_spark.sklearn import RecurringNgramVectorizer
from nli_spark.text.words import words


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="a Parquet file with the column `text`")
    parser.add_argument("--max-n", type=int, default=5)
    arguments = parser.parse_args()
    texts, ngram_range = pq.read_table(arguments.table)["text"].to_pylist(), (1, arguments.max_n)
    ours = RecurringNgramVectorizer(ngram_range=ngram_range)
    theirs = CountVectorizer(
        ngram_range=ngram_range, binary=True, min_df=2, tokenizer=words, token_pattern=None, lowercase=False
    )
    matrices, seconds = [], []
    for vectorizer in (ours, theirs):
        started = perf_counter()
        matrices.append(vectorizer.fit_transform(texts))
        seconds.append(perf_counter() - started)
    if (matrices[0] != matrices[1]).nnz or ours.vocabulary_ != theirs.vocabulary_:
        raise SystemExit("The two differ.")
    print(f"{len(ours.vocabulary_):,} n-grams in {seconds[0]:.1f} s, against {seconds[1]:.1f} s")
    print(f"Ratio: {seconds[1] / seconds[0]:.2f}")


if __name__ == "__main__":
    main()
