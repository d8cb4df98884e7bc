import cloudpickle
import numpy as np
import pandas as pd
import pytest

import nli_spark
from nli_spark.corpus.synthetic import synthetic_essays
from nli_spark.runners.spark.rows import SparkRows
from tests.helpers import assert_refused

pytestmark = pytest.mark.spark

NEW = synthetic_essays(10, seed=5)
BLOCKS = {
    "features.ngrams.weighting": "tfidf",
    "features.characters": {"stream": "char", "n_max": 2, "weighting": "binary-idf"},
    "features.word-length.weighting": "frequency",
}


def scores(spark, essays, engine, settings):
    settings = {"fitting.engine": engine} | settings
    model = nli_spark.train(spark, spark.createDataFrame(essays), recipe="bykh2012", settings=settings)
    answers = model.predict([essay["text"] for essay in NEW])
    return np.array([[answer.scores[label] for label in model.labels] for answer in answers])


@pytest.mark.parametrize("labels", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_both_engines_solve_the_same_logistic_regression(spark, essays, labels):
    kept = sorted({essay["l1"] for essay in essays})[:labels]
    some = [essay for essay in essays[7:] if essay["l1"] in kept]
    settings = BLOCKS | {"learner": {"kind": "maxent", "C": 3, "balanced": True, "tol": 1e-7}}
    assert scores(spark, some, "spark-ml", settings) == pytest.approx(
        scores(spark, some, "liblinear", settings), abs=2e-3
    )


def test_auto_says_why_it_chose_spark_ml_whose_model_is_like_any_other(cli, essays, jsonl):
    two = ",".join(sorted({essay["l1"] for essay in essays})[:2])
    given = [jsonl(essays), "--recipe", "bykh2012", "--labels", two, "--runner", "spark"]
    assert "so it is broadcast" in cli("train", *given, "--model", "small")[2]
    assert (
        "so it stays on the executors"
        in cli("train", *given, "--model", "large", "--set", "fitting.broadcast_mb=0.001")[1]
    )
    small, large = (nli_spark.load_model(name) for name in ("small", "large"))
    texts = [essay["text"] for essay in NEW if essay["l1"] in small.labels]
    assert (small.record["learner"], large.record["learner"]) == ("linear-svm (LIBLINEAR)", "linear-svm (Spark ML)")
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
def test_the_other_jobs_take_it(cli, essays, jsonl, job):
    two = ",".join(sorted({essay["l1"] for essay in essays})[:2])
    options = ["--out", "out", "--labels", two, "--engine", "spark-ml", "--set", "learner.max_iter=3"]
    status, _, progress = cli(job[0], jsonl(essays), *job[1:], *options)
    assert (status, "Fitting on the executors" in progress) == (0, True)


def test_a_polynomial_svm_is_refused_with_what_would_work(cli, essays, jsonl):
    options = ["--recipe", "bykh2012", "--engine", "spark-ml", "--set", "learner.kind=polynomial-svm"]
    assert_refused(cli("train", jsonl(essays), "--model", "m", *options), "cannot fit a polynomial", "bykh2012")


def test_best_on_the_executors_is_the_iterative_ridge_of_one_task(spark, essays, monkeypatch):
    monkeypatch.setattr("nli_spark.runners.spark.rows.MAX_COLLECTED_BYTES", 100_000)  # so both ways of adding run
    monkeypatch.setattr("nli_spark.models.learners.iterative_ridge.TOLERANCE", 1e-3)
    some, texts = essays[::2], [essay["text"] for essay in NEW]
    sharded = nli_spark.train(spark, spark.createDataFrame(some), settings={"fitting.broadcast_mb": 0.001})
    whole = nli_spark.train(some, settings={"learner.ridge_rows": 1})
    assert sharded.record["learner"] == whole.record["learner"]
    for ours, theirs in zip(sharded.predict(texts), whole.predict(texts), strict=True):
        assert ours.scores == pytest.approx(theirs.scores, abs=0.01)


@pytest.mark.parametrize("scratch", ["mounted", "viewfs://test/data/scratch"])
def test_a_pass_of_ridge_carries_nothing_for_each_text_and_its_slabs_go_with_the_fit(
    spark, essays, mounted, monkeypatch, scratch
):
    passes, frames = [], []
    array_sum = SparkRows.array_sum

    def watched(rows, function, given):
        passes.append((len(cloudpickle.dumps(function)), len(given)))
        frames.append(len(list(mounted.glob("scratch/nli-spark-*/frame-*"))))
        return array_sum(rows, function, given)

    monkeypatch.setattr(SparkRows, "array_sum", watched)
    monkeypatch.setattr("nli_spark.models.learners.iterative_ridge.TOLERANCE", 0.9)
    settings = {"fitting.broadcast_mb": 0.001, "protocol.folds": 2, "learner.C_factors": [1]}
    settings["scratch"] = mounted / "scratch" if scratch == "mounted" else scratch
    short = [
        essay | {"id": f"{essay['id']}-{part}", "text": f"{essay['text'][part:][:60]} {part}"}
        for essay in essays
        for part in range(30)
    ]
    result = nli_spark.evaluate(spark, short, settings=settings)
    assert {rows for _, rows in passes} == {split["features"] for split in result.results["splits"]}
    assert max(size for size, _ in passes) < len(short) / 2
    assert frames[0] == frames[-1] > 0


def test_the_evidence_is_the_same_when_the_vectors_stay_on_the_executors(spark, essays, monkeypatch):
    sharded = {"fitting.broadcast_mb": 0.001, "evidence.max_n": 2}
    here = nli_spark.evidence(essays, settings={"evidence.max_n": 2})
    monkeypatch.setattr("nli_spark.models.table.MAX_ENTRIES_PER_SET", 3000)
    for found in (
        nli_spark.evidence(spark.createDataFrame(essays), settings=sharded),
        nli_spark.evidence(essays, settings={"evidence.max_n": 2}),
    ):
        pd.testing.assert_frame_equal(found.tables["tested"], here.tables["tested"])
        pd.testing.assert_frame_equal(found.to_frame(), here.to_frame())
        assert found.tables["examples"].equals(here.tables["examples"])
