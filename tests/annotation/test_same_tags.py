"""Tests that no result depends on whether spaCy's parser, which changes coarse tags, ran for another purpose."""

import pytest

import nli_spark

TAG_RECIPE = {"name": "tags", "features": {"coarse-pos-unigrams": {"weighting": "frequency"}, "coarse-pos-bigrams": {}}}
TAG_RECIPE["learner"] = {"kind": "maxent"}
# Without a parse, "have" and "do" are verbs, and "that" is a conjunction.
SENTENCES = [
    "They have gone home.",
    "She did not go.",
    "We have a dog that barks.",
    "He has been doing well.",
    "It is so.",
]


@pytest.fixture
def essays():
    return [
        {"id": str(number), "l1": "xy"[number % 2], "text": " ".join((SENTENCES * 9)[number % 5 :][: 2 + number])}
        for number in range(12)
    ]


def probabilities(essays, recipes, cache):
    evaluation = nli_spark.evaluate(essays, recipe=recipes, settings={"cache": cache, "protocol.folds": 2})
    return [row["p_x"] for row in evaluation.predictions]


@pytest.mark.scenario
def test_a_cached_parse_or_a_parse_for_another_recipe_changes_no_prediction(cli, essays, jsonl):
    cold = probabilities(essays, TAG_RECIPE, "cold")
    assert cli("annotate", jsonl(essays), "--out", "parsed", "--cache", "warm")[0] == 0
    assert probabilities(essays, TAG_RECIPE, "warm") == cold
    assert probabilities(essays, [TAG_RECIPE, "cimino2013-best-single"], "beside") == cold
    assert probabilities("parsed", TAG_RECIPE, "none") != cold  # This shows that a parse does change the tags.


@pytest.mark.parametrize("trained_on", ["corpus.jsonl", "parsed"])
def test_a_model_predicts_the_same_whether_or_not_its_input_is_already_parsed(cli, essays, jsonl, trained_on):
    assert cli("annotate", jsonl(essays), "--out", "parsed")[0] == 0
    model = nli_spark.train(trained_on, recipe=TAG_RECIPE)
    plain, parsed = (
        nli_spark.predict(path, model).set_index("id")["x"].to_dict() for path in ("corpus.jsonl", "parsed")
    )
    assert plain == parsed


def test_a_sweep_tags_a_text_in_capitals_as_an_evaluation_does(essays):
    in_capitals = [essay | {"text": essay["text"].upper()} for essay in essays]
    settings = {"protocol": {"name": "kfold", "folds": 2}, "sweep": {"streams": ["pos"], "max_n": 3}}
    assert nli_spark.sweep(in_capitals, settings=settings).results == nli_spark.sweep(essays, settings=settings).results
