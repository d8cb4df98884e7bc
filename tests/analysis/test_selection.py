"""Tests of feature selection by backward elimination, on synthetic texts."""

import random
import tomllib
from fractions import Fraction

import pytest

from nli_spark.analysis.selection import backward_elimination
from tests.helpers import assert_refused, read_csv

RECIPE = "[features]\nuseful = { n_max = 1 }\nprompt = {}\n"


def planted_rows(seed):
    """One word predicts the L1 in 90% of rows. The prompt predicts it in the training rows and misleads elsewhere."""
    generator = random.Random(seed)
    rows = []
    for number in range(200):
        label, other = ("xx", "yy") if number % 2 else ("yy", "xx")
        split = "train" if number < 120 else "dev" if number < 160 else "test"
        text = f"{label if generator.random() < 0.9 else other} essay{number}"
        prompt = label if split == "train" else other
        rows.append({"id": str(number), "text": text, "l1": label, "prompt": prompt, "split": split})
    return rows


@pytest.fixture
def select(cli, jsonl, tmp_path):
    (tmp_path / "all.toml").write_text(RECIPE)

    def run(rows, out):
        assert cli("select", jsonl(rows), "--recipe", "all.toml", "--out", out)[0] == 0
        return [(tmp_path / out / name).read_text() for name in ("recipe.toml", "rounds.csv")]

    return run


def test_a_harmful_feature_family_is_dropped_and_a_useful_one_kept_regardless_of_the_test_rows(select):
    rows = planted_rows(0)
    recipe, rounds = select(rows, "first")
    assert list(tomllib.loads(recipe)["features"]) == ["useful"]
    changed = [row | {"l1": "zz", "text": "other words"} if row["split"] == "test" else row for row in rows]
    assert select(changed, "second") == [recipe, rounds]


@pytest.mark.scenario
def test_the_saved_split_gives_a_test_score_and_any_other_split_is_refused(select, cli, jsonl, tmp_path):
    rows = [row | {"split": None} for row in planted_rows(1)]
    select(rows, "chosen")
    command = ["evaluate", jsonl(rows), "--recipe", "chosen/recipe.toml"]
    status, output, _ = cli(*command, "--split", "chosen/split.json", "--out", "fair")
    assert status == 0
    assert "development score" not in output
    assert len(read_csv(tmp_path / "fair" / "predictions.csv")) == 30
    assert_refused(cli(*command, "--out", "unfair"), "was chosen on 170 of the 200 test texts")
    assert "development score" in cli(*command, "--out", "unfair", "--set", "allow=development-score")[1]


def test_a_feature_family_whose_removal_did_not_help_is_never_tried_again():
    harm = {"a": 3, "b": 0, "c": 1, "d": -2}

    def score(configurations):
        return [(Fraction(50 - sum(map(harm.get, enabled)), 100), Fraction(1, 2)) for enabled in configurations]

    kept, rounds = backward_elimination(list(harm), score)
    assert kept == ["b", "d"]
    assert [(row["round"], row["left_out"], row["decision"]) for row in rounds] == [
        (0, "", "start"),
        (1, "a", "disabled"),
        (1, "b", "frozen"),
        (1, "c", "open"),
        (1, "d", "frozen"),
        (2, "c", "disabled"),
    ]
