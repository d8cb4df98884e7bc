"""Tests of evaluation with one prediction per author, on synthetic essays."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nli_spark
from nli_spark.corpus.synthetic import synthetic_essays
from nli_spark.models.held_out_predictions import HeldOutPredictions
from tests.helpers import assert_refused, read_csv

BY_AUTHOR = {"evaluate.by": "author"}
NEW_ESSAYS = synthetic_essays(12, 5, "new")[1:]  # The first author has one essay, and the others have two.


@pytest.mark.scenario
@pytest.mark.parametrize("recipe", ["best", "bykh2012"])
def test_evaluate_and_predict_give_an_author_the_same_prediction(essays, recipe):
    coverage = {"coverage": 0.8} if recipe == "best" else {}
    actual = nli_spark.evaluate(essays, test=NEW_ESSAYS, recipe=recipe, settings=BY_AUTHOR | coverage).to_frame()
    expected = nli_spark.predict(
        NEW_ESSAYS, nli_spark.train(essays, recipe=recipe), settings={"predict.by": "author"} | coverage
    )
    columns = ["id", "predicted", "texts", *(["confidence", "candidates"] if coverage else [])]
    pd.testing.assert_frame_equal(actual[columns], expected[columns], atol=1e-5)


def test_scores_and_baselines_are_computed_over_authors(essays):
    prolific = [essay | {"author": "prolific"} for essay in synthetic_essays(30, 7, "more")[:30]]
    single_essay = [essays[-1] | {"id": "last", "author": "last", "text": essays[-2]["text"][:200]}]
    result = nli_spark.evaluate([*essays[2:], *prolific, *single_essay], recipe="bykh2012", settings=BY_AUTHOR)
    predictions, scores = result.to_frame(), result.results
    assert len(predictions) == 51
    assert predictions["texts"].sum() == 129
    assert np.sum(scores["confusion"]) == 51
    assert result.accuracy == pytest.approx((predictions["l1"] == predictions["predicted"]).mean())
    assert scores["baselines"]["majority"] < 0.25  # Counted over texts, it would be 0.37.
    assert sum(row["authors"] for row in scores["by"]["length"]) == 51
    assert "over all test authors" in result.methods


@pytest.mark.scenario
def test_every_optional_analysis_is_by_author_and_the_saved_results_load(cli, essays, jsonl):
    extras = ["--learning-curve", "--unseen-l1s", "--topic-control", "--set", "evaluate.cut_to=10,1000"]
    status, output, _ = cli("evaluate", jsonl(essays), "--out", "run", "--by", "author", *extras)
    assert status == 0
    assert "one answer for each author" in " ".join(output.split())
    run = nli_spark.load_results("run")
    scores = run.results
    full_data_rows = [scores["learning_curve"][-1], scores["topic_control"][0], scores["cut_texts"][-1]]
    assert [row["accuracy"] for row in full_data_rows] == [scores["accuracy"]] * 3
    assert [row["texts"] for row in scores["unseen_l1s"]] == [10] * 5
    assert len(run.predictions) == 50
    assert "count here is of authors" in Path("run/report.html").read_text()


@pytest.mark.scenario
def test_external_predictions_are_matched_by_author(cli, essays, jsonl):
    evaluate = ["evaluate", jsonl(essays), "--recipe", "bykh2012"]
    assert cli(*evaluate, "--out", "authors", "--by", "author")[0] == 0
    assert cli(*evaluate, "--out", "texts")[0] == 0
    compare = [*evaluate, "--out", "both", "--by", "author", "--predictions"]
    assert_refused(cli(*compare, "texts/predictions.csv"), "lacks 50 of the 50 tested authors")
    assert cli(*compare, "authors/predictions.csv")[0] == 0
    assert all(row["predicted"] == row["predicted_predictions"] for row in read_csv("both/predictions.csv"))


def test_evaluating_by_author_is_refused_without_an_author_column(cli, essays, jsonl):
    outcome = cli("evaluate", jsonl(essays), "--out", "run", "--by", "author", "--column", "author=")
    assert_refused(outcome, "--by author needs authors")


def test_a_weak_correlation_between_an_authors_many_posts_is_estimated():
    random = np.random.default_rng(0)
    authors = np.repeat(np.arange(400), 100)
    targets = authors % 2
    # Each post's evidence is calibrated, and 1% of its noise variance is shared with the author's other posts.
    noise = 0.1 * random.normal(size=400)[authors] + 0.995 * random.normal(size=len(authors))
    evidence = 0.02 * (2 * targets - 1) + 0.2 * noise
    held_out = HeldOutPredictions(np.column_stack([0 * evidence, evidence]), targets, authors)
    assert held_out.estimate_correlation(np.array([0.5, 0.5])) == pytest.approx(0.01, abs=0.006)


@pytest.mark.scenario
def test_an_author_whose_texts_have_different_l1s_gets_one_prediction(essays):
    rows = [essay | {"author": f"writer {'abcdefghijklmnopqrst'[number % 20]}"} for number, essay in enumerate(essays)]
    assert len(nli_spark.evaluate(rows, settings={"evaluate.by": "author"}).to_frame()) == 20
