"""Tests of the L1 similarity tree, accuracy by level and length, and feature weights, on synthetic essays."""

import html
import random
from pathlib import Path

import numpy as np
import pytest

import nli_spark
from nli_spark.evaluation.tree import cluster_l1s
from tests.helpers import assert_refused, read_csv

FAMILIES = {"a": 0, "b": 1, "c (old)": 0, "d's": 1, "e": 2, "f": 2}


@pytest.fixture(scope="module")
def related_essays():
    """Return essays in which each L1 has a marker word of its own, and shares more words with its family."""
    rng, rows = random.Random(0), []
    for number in range(120):
        label = list(FAMILIES)[number % 6]
        words = [f"w{rng.randrange(300)}" for _ in range(120)]
        words += [f"family{FAMILIES[label]}x{rng.randrange(9)}" for _ in range(4)]
        words += [label[0] * 5] * (rng.random() < 0.6)
        rows.append({"l1": label, "text": " ".join(rng.sample(words, len(words))), "level": number % 40})
    return rows


@pytest.mark.scenario
@pytest.mark.figures
def test_the_tree_clusters_each_language_family_and_orders_the_confusion_matrix(cli, jsonl, related_essays):
    options = ["--recipe", "bykh2012", "--set", "evaluate.cut_to=20,500", "--out", "out"]
    assert cli("evaluate", jsonl(related_essays), *options)[0] == 0
    result = nli_spark.load_results("out")
    tree = result.results["tree"]
    lowest_branches = {frozenset(branch["labels"]): branch["support"] for branch in tree["branches"][:3]}
    assert lowest_branches.keys() == {frozenset(pair) for pair in [("a", "c (old)"), ("b", "d's"), ("e", "f")]}
    assert min(lowest_branches.values()) > 0.9
    assert Path("out/tree.nwk").read_text() == tree["newick"] + "\n"
    assert "'c (old)':" in tree["newick"]
    assert "'d''s':" in tree["newick"]
    assert [label.get_text() for label in result.figure("confusion").axes[0].get_yticklabels()] == tree["order"]
    assert list(read_csv("out/tables/confusion.csv")[0]) == ["l1", *FAMILIES]
    most_confused = read_csv("out/tables/confused-pairs.csv")[0]
    assert FAMILIES[most_confused["first"]] == FAMILIES[most_confused["second"]]
    figures = {file.stem for file in Path("out/figures").glob("*.pdf")}
    assert figures >= {"tree", "confusion", "level", "cut-texts"}
    assert "at the lowest level (0 to 7)" in Path("out/report.html").read_text()
    truncated, full_length = result.results["cut_texts"]
    assert truncated["texts_cut"] == 120
    assert full_length["texts_cut"] == 0
    assert truncated["accuracy"] + 0.1 < full_length["accuracy"]
    assert full_length["accuracy"] == result.accuracy


def test_random_scores_give_no_well_supported_tree():
    rng = np.random.RandomState(0)
    tree = cluster_l1s(list("abcdefgh"), np.arange(400) % 8, rng.randn(400, 8), np.arange(400))
    assert np.mean([branch.support for branch in tree.branches[:-1]]) < 0.5


def test_a_prediction_can_be_explained_against_any_l1(cli, jsonl, related_essays):
    model = nli_spark.train(related_essays, out="model")
    scores = model.predict([related_essays[0]["text"]])[0].scores
    top, *_, last = scores
    (margin,) = nli_spark.explain(related_essays[:1], model, against=last.upper()).tables["margins"].to_dict("records")
    assert margin["for"] == top
    assert margin["against"] == last
    assert margin["margin"] == pytest.approx(np.log(scores[top] / scores[last]), abs=1e-3)
    command = ["predict", jsonl(related_essays[:1]), "--model", "model", "--out", "answer.csv", "--against"]
    assert_refused(cli(*command, "Russian"), "does not know the L1 'Russian'")
    assert cli(*command, last)[0] == 0
    assert f"words to <bdi>{last}</bdi>" in html.unescape(Path("answer.html").read_text())


def test_a_model_lists_the_highest_weighted_features_of_each_l1(cli, related_essays):
    nli_spark.train(related_essays, out="model")
    assert cli("weights", "--model", "model", "--most", "1", "--out", "weights.csv")[0] == 0
    top_features = {row["l1"]: row["feature"] for row in read_csv("weights.csv") if row["block"] == "tokens"}
    assert top_features == {label: label[0] * 5 for label in FAMILIES}
    assert len(nli_spark.weights("model", most=2)) == 36
