"""Implements what a user would run without nli-spark, on the same tokens.

Usage: python -m benchmarks.peers NAME PATH...

Each peer imports only what it needs, because it is timed as a whole process.
"""

import csv
import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from nli_spark.text.words import words


def _read_columns(table: str, *columns: str) -> list[list[str]]:
    import pyarrow.parquet as pq

    return list(pq.read_table(table, columns=list(columns)).sort_by("id").to_pydict().values())


def _make_vectorizer(n_max: int, tokenizer: Any = words) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer

    return CountVectorizer(
        binary=True, min_df=2, ngram_range=(1, n_max), tokenizer=tokenizer, token_pattern=None, lowercase=False
    )


def count_vectorizer(table: str, out: str) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq
    from scipy import sparse

    vectorizer = _make_vectorizer(10)
    sparse.save_npz(
        f"{out}/vectors.npz", vectorizer.fit_transform(_read_columns(table, "id", "text")[1]), compressed=False
    )
    pq.write_table(pa.table({"ngram": vectorizer.get_feature_names_out()}), f"{out}/ngrams.parquet")


def spark_ml(table: str, out: str) -> None:
    import os

    from pyspark.ml.feature import CountVectorizer, NGram
    from pyspark.sql import SparkSession
    from pyspark.sql import functions as F

    from nli_spark.runners.spark.java import ensure_java
    from nli_spark.runners.spark.session import local_environment

    ensure_java()
    os.environ.update(local_environment())
    settings: dict[str, Any] = {
        "spark.driver.memory": "4g",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": False,
    }
    spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
    tokens = F.udf(words, "array<string>")("text").alias("1")
    documents = spark.read.parquet(table).select("id", tokens).cache()
    for n in range(2, 6):
        documents = NGram(n=n, inputCol="1", outputCol=str(n)).transform(documents)
    documents = documents.select("id", F.concat(*"12345").alias("ngrams"))
    model = CountVectorizer(inputCol="ngrams", outputCol="features", binary=True, minDF=2, vocabSize=2**31 - 1).fit(
        documents
    )
    model.transform(documents).select("id", F.col("id").alias("l1"), "features").write.parquet(f"{out}/vectors.parquet")
    model.save(f"{out}/model")


def sweep(table: str, splits: str, out: str) -> None:
    """Score each maximum n-gram length on each split in `splits`, the splits.csv that our own sweep wrote."""
    from joblib import Parallel, delayed

    essays = {
        text_id: (" ".join(words(text)), label)
        for text_id, text, label in zip(*_read_columns(table, "id", "text", "prompt"), strict=True)
    }
    sides: dict[str, dict[bool, list[tuple[str, str]]]] = defaultdict(lambda: defaultdict(list))
    for row in csv.DictReader(Path(splits).read_text().splitlines()):
        sides[row["split"]][row["side"] == "train"].append(essays[row["id"]])
    settings = [(split, n) for n in range(5, 0, -1) for split in sides]
    scores = Parallel(n_jobs=-1)(delayed(_score)(sides[split][True], sides[split][False], n) for split, n in settings)
    Path(out, "results.json").write_text(
        json.dumps([[*setting, *score] for setting, score in zip(settings, scores, strict=True)])
    )


def _score(train: list[tuple[str, str]], test: list[tuple[str, str]], n_max: int) -> tuple[int, float]:
    pipeline = _make_pipeline(n_max, str.split).fit(*zip(*train, strict=True))
    return len(pipeline[0].vocabulary_), pipeline.score(*zip(*test, strict=True))


def _make_pipeline(n_max: int, tokenizer: Any) -> Any:
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    return make_pipeline(_make_vectorizer(n_max, tokenizer), LinearSVC(random_state=0))


def train(table: str, out: str) -> None:
    import pickle

    pipeline = _make_pipeline(5, words).fit(*_read_columns(table, "id", "text", "prompt")[1:])
    Path(out, "model.pickle").write_bytes(pickle.dumps(pipeline, pickle.HIGHEST_PROTOCOL))


def predict(source: str, model: str, out: str) -> None:
    import pickle

    path = Path(source)
    ids, texts = ([path.stem], [path.read_text()]) if path.suffix == ".txt" else _read_columns(source, "id", "text")
    pipeline = pickle.loads(Path(model, "model.pickle").read_bytes())
    scores = pipeline.decision_function(texts)
    predictions = pipeline.classes_[scores.argmax(axis=1)]
    with Path(out, "predictions.csv").open("w", newline="") as file:
        rows = (
            [text_id, prediction, *row]
            for text_id, prediction, row in zip(ids, predictions, scores.tolist(), strict=True)
        )
        csv.writer(file).writerows([["id", "predicted", *pipeline.classes_], *rows])


if __name__ == "__main__":
    # The module is imported by name so that joblib's workers can import the functions that they are sent.
    from benchmarks import peers

    getattr(peers, sys.argv[1])(*sys.argv[2:])
