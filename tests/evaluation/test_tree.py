"""Which L1s are alike, and what level and length are worth. The essays are synthetic."""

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
def related():
    """Each L1 has a few words of its own, and more of its family's."""
    chance, rows = random.Random(0), []
    for number in range(120):
        label = list(FAMILIES)[number % 6]
        words = [f"w{chance.randrange(300)}" for _ in range(120)]
        words += [f"family{FAMILIES[label]}x{chance.randrange(9)}" for _ in range(4)] + [label[0] * 5] * (
            chance.random() < 0.6
        )
        rows.append({"l1": label, "text": " ".join(chance.sample(words, len(words))), "level": number % 40})
    return rows


@pytest.mark.figures
def test_the_tree_joins_each_family_and_orders_the_matrix(cli, jsonl, related):
    assert (
        cli("evaluate", jsonl(related), "--recipe", "bykh2012", "--set", "evaluate.cut_to=20,500", "--out", "out")[0]
        == 0
    )
    found = nli_spark.load_results("out")
    tree = found.results["tree"]
    lowest = {frozenset(branch["labels"]): branch["support"] for branch in tree["branches"][:3]}
    assert lowest.keys() == {frozenset(pair) for pair in [("a", "c (old)"), ("b", "d's"), ("e", "f")]}
    assert min(lowest.values()) > 0.9
    assert Path("out/tree.nwk").read_text() == tree["newick"] + "\n"
    assert ("'c (old)':" in tree["newick"], "'d''s':" in tree["newick"]) == (True, True)
    assert [label.get_text() for label in found.figure("confusion").axes[0].get_yticklabels()] == tree["order"]
    assert list(read_csv("out/tables/confusion.csv")[0]) == ["l1", *FAMILIES]
    most = read_csv("out/tables/confused-pairs.csv")[0]
    assert FAMILIES[most["first"]] == FAMILIES[most["second"]]
    drawn = {file.stem for file in Path("out/figures").glob("*.pdf")}
    assert drawn >= {"tree", "confusion", "level", "cut-texts"}
    assert "at the lowest level (0 to 7)" in Path("out/report.html").read_text()
    short, whole = found.results["cut_texts"]
    assert (short["texts_cut"], whole["texts_cut"]) == (120, 0)
    assert short["accuracy"] + 0.1 < whole["accuracy"] == found.accuracy


def test_noise_gives_no_well_supported_tree():
    chance = np.random.RandomState(0)
    tree = cluster_l1s(list("abcdefgh"), np.arange(400) % 8, chance.randn(400, 8), np.arange(400))
    assert np.mean([branch.support for branch in tree.branches[:-1]]) < 0.5


def test_an_answer_is_explained_against_any_l1(cli, jsonl, related):
    model = nli_spark.train(related, out="model")
    scores = model.predict([related[0]["text"]])[0].scores
    top, *_, last = scores
    (margin,) = nli_spark.explain(related[:1], model, against=last.upper()).tables["margins"].to_dict("records")
    assert (margin["for"], margin["against"]) == (top, last)
    assert margin["margin"] == pytest.approx(np.log(scores[top] / scores[last]), abs=1e-3)
    command = ["predict", jsonl(related[:1]), "--model", "model", "--out", "answer.csv", "--against"]
    assert_refused(cli(*command, "Russian"), "does not know the L1 'Russian'")
    assert cli(*command, last)[0] == 0
    assert f"The margin over {last} is" in html.unescape(Path("answer.html").read_text())


def test_a_model_lists_what_weighs_most_for_each_l1(cli, related):
    nli_spark.train(related, out="model")
    assert cli("weights", "--model", "model", "--most", "1", "--out", "weights.csv")[0] == 0
    found = {row["l1"]: row["feature"] for row in read_csv("weights.csv") if row["block"] == "tokens"}
    assert found == {label: label[0] * 5 for label in FAMILIES}
    assert len(nli_spark.weights("model", most=2)) == 36
