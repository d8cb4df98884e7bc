"""Tests of stacking and voting ensembles, on synthetic essays."""

import json
import random

import pytest

import nli_spark
from nli_spark.corpus.synthetic import synthetic_essays
from tests.helpers import read_csv

QUICK_SETTINGS = {"inner_folds": 2}


@pytest.fixture(scope="module")
def split_essays():
    return [
        essay | {"split": "test" if index % 10 < 2 else "train"} for index, essay in enumerate(synthetic_essays(10, 0))
    ]


@pytest.fixture(scope="module")
def stacked_model(split_essays, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ensemble") / "model"
    return nli_spark.train(split_essays, recipe="cimino2013", out=folder, settings=QUICK_SETTINGS), folder


@pytest.mark.scenario
def test_a_saved_ensemble_gives_the_same_probabilities(stacked_model, split_essays):
    model, folder = stacked_model
    texts = [essay["text"] for essay in split_essays[:3]]
    predictions = nli_spark.load_model(folder).predict(texts)
    assert predictions == model.predict(texts)
    assert [sum(prediction.scores.values()) for prediction in predictions] == pytest.approx([1, 1, 1])


@pytest.mark.scenario
def test_changing_the_test_rows_does_not_change_an_ensemble(stacked_model, split_essays, tmp_path):
    changed = [
        essay | {"text": essay["text"][::-1], "l1": "synthetic-A"} if essay["split"] == "test" else essay
        for essay in split_essays
    ]
    nli_spark.train(changed, recipe="cimino2013", out=tmp_path / "other", settings=QUICK_SETTINGS)
    first, second = (
        json.loads((folder / "model.json").read_bytes()) for folder in (stacked_model[1], tmp_path / "other")
    )
    assert first["sha256"] == second["sha256"]


@pytest.mark.scenario
def test_recipes_are_compared_in_a_table_and_predict_as_their_saved_models_do(
    cli, jsonl, stacked_model, split_essays, tmp_path
):
    names = ["cimino2013", "cimino2013-vote", "cimino2013-lexical"]
    options = ["--recipe", ",".join(names), "--set", "inner_folds=2", "--out", "out"]
    assert cli("evaluate", jsonl(split_essays), *options)[0] == 0
    table = read_csv(tmp_path / "out" / "tables" / "recipes.csv")
    assert [row["recipe"] for row in table] == names
    assert set(stacked_model[0].labels) < table[0].keys()
    expected = stacked_model[0].predict([essay["text"] for essay in split_essays if essay["split"] == "test"])
    predictions = read_csv(tmp_path / "out" / "predictions.csv")
    assert [row["predicted"] for row in predictions] == [prediction.label for prediction in expected]


def test_a_stacker_is_trained_only_on_scores_for_authors_that_its_components_never_saw():
    """Labels are random, and each author has words of their own, so a component can memorise its training authors."""
    generator = random.Random(0)
    labels = [generator.choice("xy") for _ in range(60)]
    essays = [
        {"text": f"name{author} town{author} essay{author}x{number}", "author": str(author), "l1": labels[author]}
        for author in range(60)
        for number in range(3)
    ]
    components = [{"learner": {"kind": "linear-svm"}}, {"learner": {"kind": "maxent"}}]
    recipe = {"extends": "bykh2012", "ensemble": {"method": "stack", "components": components}}
    model = nli_spark.train(essays, recipe=recipe | {"learner": {"kind": "maxent"}})
    held_out = model.learned.held_out
    assert (held_out.logits.argmax(axis=1) == held_out.targets).mean() < 0.8
