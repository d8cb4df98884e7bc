"""Tests of the n-gram table and the document vectors that the `ngrams` job writes."""

import pyarrow.parquet as pq
import pytest
from chispa import assert_df_equality
from pyspark.ml.classification import LinearSVC
from pyspark.ml.linalg import SparseVector
from pyspark.sql import functions as F

import nli_spark
from nli_spark.commands import ngrams
from nli_spark.runners.spark.versions import to_arrow
from tests.helpers import read_csv, running

DOCUMENTS = [("b", "The cat sat.", "x"), ("a", "A dog; the CAT!", "y"), ("c", "", None), ("d", "dog", "y")]


@pytest.fixture(scope="module", params=["local", "spark"])
def out(request, spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ngrams") / "my [results] 1"
    documents = spark.createDataFrame(DOCUMENTS, "id string, text string, l1 string")
    if request.param == "spark":
        nli_spark.mine_ngrams(spark, documents, out=folder)
    else:
        pq.write_table(to_arrow(documents), corpus := folder.with_name("corpus.parquet"))
        with running("ngrams", {"corpus": str(corpus), "out": str(folder)}) as run:
            ngrams.main(run)
    return folder.rename(folder.with_name("plain"))


def test_the_ngram_table_has_an_example_of_each_ngram(spark, out):
    expected = spark.createDataFrame(
        [(0, 1, "cat", 2, "a", 3), (1, 1, "dog", 2, "a", 1), (2, 1, "the", 2, "a", 2), (3, 2, "the cat", 2, "a", 2)],
        "index int, n int, ngram string, df int, example_id string, example_position int",
    )
    assert_df_equality(spark.read.parquet(str(out / "ngrams.parquet")), expected, ignore_row_order=True)
    assert read_csv(out / "counts.csv") == [
        {"n": "1", "ngrams": "3", "cumulative": "3"},
        {"n": "2", "ngrams": "1", "cumulative": "4"},
    ]


def test_vectors_load_into_spark_ml_without_conversion(spark, out):
    vectors = spark.read.parquet(str(out / "vectors.parquet"))
    assert vectors.columns == ["id", "l1", "features"]
    features_by_id = {row.id: row.features for row in vectors.collect()}
    assert features_by_id["b"] == SparseVector(4, [0, 2, 3], [1, 1, 1])
    assert features_by_id["c"] == SparseVector(4, [], [])
    labelled = vectors.dropna().withColumn("label", (F.col("l1") == "y").cast("double"))
    assert LinearSVC(maxIter=3).fit(labelled).coefficients[1] > 0


def test_vectors_load_into_scipy_with_one_call(out):
    matrix, ids, labels = nli_spark.load_vectors(out)
    assert ids == ["a", "b", "c", "d"]
    assert labels == ["y", "x", None, "y"]
    assert matrix.toarray().tolist() == [[1, 1, 1, 1], [1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 0, 0]]


def test_a_folder_without_vectors_is_refused(tmp_path):
    with pytest.raises(nli_spark.InputError, match="no vectors"):
        nli_spark.load_vectors(tmp_path)


def test_test_rows_get_vectors_but_are_not_mined(cli, jsonl, runner):
    texts = {"a": "red fox", "b": "blue jay red fox", "c": "red fox", "d": "blue jay"}
    rows = [
        {"id": name, "text": f"{text} {name}", "split": "test" if name in "bd" else "train"}
        for name, text in texts.items()
    ]
    assert cli("ngrams", jsonl(rows), "--out", "out", *runner)[0] == 0
    vectors = nli_spark.load_vectors("out")
    assert vectors.matrix.shape[1] == 3  # The n-grams are "red", "fox" and "red fox".
    assert vectors.ids == list(texts)
    assert vectors.matrix.sum(axis=1).tolist() == [3, 3, 3, 0]
