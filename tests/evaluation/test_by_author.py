from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nli_spark
from nli_spark.corpus.synthetic import synthetic_essays
from nli_spark.models.held_out_predictions import HeldOutPredictions
from tests.helpers import assert_refused, read_csv

BY_AUTHOR = {"evaluate.by": "author"}
NEW = synthetic_essays(12, 5, "new")[1:]  # the first author has one essay, and the others two


@pytest.mark.parametrize("recipe", ["best", "bykh2012"])
def test_an_author_gets_the_answer_that_predict_gives(essays, recipe):
    sets = {"coverage": 0.8} if recipe == "best" else {}
    found = nli_spark.evaluate(essays, test=NEW, recipe=recipe, settings=BY_AUTHOR | sets).to_frame()
    expected = nli_spark.predict(NEW, nli_spark.train(essays, recipe=recipe), settings={"predict.by": "author"} | sets)
    shared = ["id", "predicted", "texts", *(["confidence", "candidates"] if sets else [])]
    pd.testing.assert_frame_equal(found[shared], expected[shared], atol=1e-5)


def test_scores_and_baselines_count_authors(essays):
    prolific = [essay | {"author": "prolific"} for essay in synthetic_essays(30, 7, "more")[:30]]
    one_more = [essays[-1] | {"id": "last", "author": "last", "text": essays[-2]["text"][:200]}]
    result = nli_spark.evaluate([*essays[2:], *prolific, *one_more], recipe="bykh2012", settings=BY_AUTHOR)
    answers, scores = result.to_frame(), result.results
    assert (len(answers), answers["texts"].sum(), np.sum(scores["confusion"])) == (51, 129, 51)
    assert result.accuracy == pytest.approx((answers["l1"] == answers["predicted"]).mean())
    assert scores["baselines"]["majority"] < 0.25  # by texts it would be 0.37
    assert sum(row["authors"] for row in scores["by"]["length"]) == 51
    assert "over all test authors" in result.methods


def test_every_extra_is_by_author_and_the_folder_reads_back(cli, essays, jsonl):
    extras = ["--learning-curve", "--unseen-l1s", "--topic-control", "--set", "evaluate.cut_to=10,1000"]
    status, shown, _ = cli("evaluate", jsonl(essays), "--out", "run", "--by", "author", *extras)
    assert (status, "one answer for each author" in " ".join(shown.split())) == (0, True)
    run = nli_spark.load_results("run")
    scores = run.results
    whole = [scores["learning_curve"][-1], scores["topic_control"][0], scores["cut_texts"][-1]]
    assert [row["accuracy"] for row in whole] == [scores["accuracy"]] * 3
    assert ([row["texts"] for row in scores["unseen_l1s"]], len(run.predictions)) == ([10] * 5, 50)
    assert "count is of authors" in Path("run/report.html").read_text()


def test_another_systems_answers_are_matched_by_author(cli, essays, jsonl):
    evaluate = ["evaluate", jsonl(essays), "--recipe", "bykh2012"]
    assert cli(*evaluate, "--out", "authors", "--by", "author")[0] == cli(*evaluate, "--out", "texts")[0] == 0
    compare = [*evaluate, "--out", "both", "--by", "author", "--predictions"]
    assert_refused(cli(*compare, "texts/predictions.csv"), "lacks 50 of the 50 tested authors")
    assert cli(*compare, "authors/predictions.csv")[0] == 0
    assert all(row["predicted"] == row["predicted_predictions"] for row in read_csv("both/predictions.csv"))


def test_it_needs_authors(cli, essays, jsonl):
    refusal = cli("evaluate", jsonl(essays), "--out", "run", "--by", "author", "--column", "author=")
    assert_refused(refusal, "--by author needs authors")


def test_a_slight_likeness_of_an_authors_many_posts_is_found():
    random = np.random.default_rng(0)
    authors = np.repeat(np.arange(400), 100)
    targets = authors % 2
    # Each post's evidence is calibrated, and a hundredth of its noise is its author's.
    noise = 0.1 * random.normal(size=400)[authors] + 0.995 * random.normal(size=len(authors))
    evidence = 0.02 * (2 * targets - 1) + 0.2 * noise
    held_out = HeldOutPredictions(np.column_stack([0 * evidence, evidence]), targets, authors)
    assert held_out.estimate_correlation(np.array([0.5, 0.5])) == pytest.approx(0.01, abs=0.006)


def test_an_author_whose_texts_differ_in_l1_gets_one_answer(essays):
    rows = [essay | {"author": f"writer {'abcdefghijklmnopqrst'[number % 20]}"} for number, essay in enumerate(essays)]
    assert len(nli_spark.evaluate(rows, settings={"evaluate.by": "author"}).to_frame()) == 20
