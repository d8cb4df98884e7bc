"""Tests fitting on the executors, with Spark ML or iterative ridge, against fitting in one process."""

import cloudpickle
import numpy as np
import pandas as pd
import pytest

import nli_spark
from nli_spark.corpus.synthetic import synthetic_essays
from nli_spark.runners.spark.rows import SparkRows
from tests.helpers import assert_refused

pytestmark = pytest.mark.spark

NEW_ESSAYS = synthetic_essays(10, seed=5)
BLOCKS = {
    "features.ngrams.weighting": "tfidf",
    "features.characters": {"stream": "char", "n_max": 2, "weighting": "binary-idf"},
    "features.word-length.weighting": "frequency",
}


def train_and_score(spark, essays, engine, settings):
    settings = {"fitting.engine": engine} | settings
    model = nli_spark.train(spark, spark.createDataFrame(essays), recipe="bykh2012", settings=settings)
    predictions = model.predict([essay["text"] for essay in NEW_ESSAYS])
    return np.array([[prediction.scores[label] for label in model.labels] for prediction in predictions])


@pytest.mark.parametrize("n_labels", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_both_engines_solve_the_same_logistic_regression(spark, essays, n_labels):
    kept_labels = sorted({essay["l1"] for essay in essays})[:n_labels]
    subset = [essay for essay in essays[7:] if essay["l1"] in kept_labels]
    settings = BLOCKS | {"learner": {"kind": "maxent", "C": 3, "balanced": True, "tol": 1e-7}}
    assert train_and_score(spark, subset, "spark-ml", settings) == pytest.approx(
        train_and_score(spark, subset, "liblinear", settings), abs=2e-3
    )


def test_auto_explains_its_choice_of_engine_and_both_engines_give_similar_models(cli, essays, jsonl):
    two_labels = ",".join(sorted({essay["l1"] for essay in essays})[:2])
    arguments = [jsonl(essays), "--recipe", "bykh2012", "--labels", two_labels, "--runner", "spark"]
    assert "so it is broadcast" in cli("train", *arguments, "--model", "small")[2]
    assert (
        "so it stays on the executors"
        in cli("train", *arguments, "--model", "large", "--set", "fitting.broadcast_mb=0.001")[1]
    )
    small, large = (nli_spark.load_model(name) for name in ("small", "large"))
    texts = [essay["text"] for essay in NEW_ESSAYS if essay["l1"] in small.labels]
    assert small.record["learner"] == "linear-svm (LIBLINEAR)"
    assert large.record["learner"] == "linear-svm (Spark ML)"
    assert large.record["features"] == small.record["features"]
    assert np.mean([a.label == b.label for a, b in zip(small.predict(texts), large.predict(texts), strict=True)]) >= 0.9


@pytest.mark.parametrize(
    "job",
    [
        ["evaluate", "--set", "protocol.folds=2", "--set", "inner_folds=2"],
        ["sweep", "--stream", "word", "--max-n", "1", "--set", "protocol.splits=1"],
        ["select", "--recipe", "best"],
    ],
    ids=lambda job: job[0],
)
def test_evaluate_sweep_and_select_accept_the_spark_ml_engine(cli, essays, jsonl, job):
    two_labels = ",".join(sorted({essay["l1"] for essay in essays})[:2])
    options = ["--out", "out", "--labels", two_labels, "--engine", "spark-ml", "--set", "learner.max_iter=3"]
    status, _, progress = cli(job[0], jsonl(essays), *job[1:], *options)
    assert status == 0
    assert "Fitting on the executors" in progress


def test_spark_ml_refuses_a_polynomial_svm_and_suggests_an_alternative(cli, essays, jsonl):
    options = ["--recipe", "bykh2012", "--engine", "spark-ml", "--set", "learner.kind=polynomial-svm"]
    assert_refused(cli("train", jsonl(essays), "--model", "m", *options), "cannot fit a polynomial", "bykh2012")


def test_the_best_recipe_on_the_executors_matches_local_iterative_ridge(spark, essays, monkeypatch):
    # With this limit, some partial sums are added on the driver and others on the executors.
    monkeypatch.setattr("nli_spark.runners.spark.rows.MAX_COLLECTED_BYTES", 100_000)
    monkeypatch.setattr("nli_spark.models.learners.iterative_ridge.TOLERANCE", 1e-3)
    subset, texts = essays[::2], [essay["text"] for essay in NEW_ESSAYS]
    sharded = nli_spark.train(spark, spark.createDataFrame(subset), settings={"fitting.broadcast_mb": 0.001})
    local = nli_spark.train(subset, settings={"learner.ridge_rows": 1})
    assert sharded.record["learner"] == local.record["learner"]
    for actual, expected in zip(sharded.predict(texts), local.predict(texts), strict=True):
        assert actual.scores == pytest.approx(expected.scores, abs=0.01)


@pytest.mark.parametrize("scratch", ["mounted", "viewfs://test/data/scratch"])
def test_a_ridge_pass_serves_every_fold_sends_no_per_text_data_and_leaves_no_files(
    spark, essays, mounted, monkeypatch, scratch
):
    passes, frame_counts = [], []
    array_sum = SparkRows.array_sum

    def recording_array_sum(rows, function, arrays):
        passes.append((len(cloudpickle.dumps(function)), [len(array) for array in arrays]))
        frame_counts.append(len(list(mounted.glob("scratch/nli-spark-*/frame-*"))))
        return array_sum(rows, function, arrays)

    monkeypatch.setattr(SparkRows, "array_sum", recording_array_sum)
    monkeypatch.setattr("nli_spark.models.learners.iterative_ridge.TOLERANCE", 0.9)
    settings = {"fitting.broadcast_mb": 0.001, "protocol.folds": 2, "learner.C_factors": [1]}
    settings["scratch"] = mounted / "scratch" if scratch == "mounted" else scratch
    short_essays = [
        essay | {"id": f"{essay['id']}-{part}", "text": f"{essay['text'][part:][:60]} {part}"}
        for essay in essays
        for part in range(30)
    ]
    result = nli_spark.evaluate(spark, short_essays, settings=settings)
    assert passes[0][1] == [split["features"] for split in result.results["splits"]]
    assert max(size for size, _ in passes) < len(short_essays) / 2
    assert frame_counts[0] > 0
    assert frame_counts[-1] == frame_counts[0]


def test_the_evidence_is_the_same_when_the_vectors_stay_on_the_executors(spark, essays, monkeypatch):
    sharded = {"fitting.broadcast_mb": 0.001, "evidence.max_n": 2}
    expected = nli_spark.evidence(essays, settings={"evidence.max_n": 2})
    monkeypatch.setattr("nli_spark.models.table.MAX_ENTRIES_PER_SET", 3000)
    for actual in (
        nli_spark.evidence(spark.createDataFrame(essays), settings=sharded),
        nli_spark.evidence(essays, settings={"evidence.max_n": 2}),
    ):
        pd.testing.assert_frame_equal(actual.tables["tested"], expected.tables["tested"])
        pd.testing.assert_frame_equal(actual.to_frame(), expected.to_frame())
        assert actual.tables["examples"].equals(expected.tables["examples"])
