"""spaCy's coarse tags change when its parser runs. No result may depend on whether it has, for another purpose."""

import pytest

import nli_spark

TAGS = {"name": "tags", "features": {"coarse-pos-unigrams": {"weighting": "frequency"}, "coarse-pos-bigrams": {}}}
TAGS["learner"] = {"kind": "maxent"}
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
    found = nli_spark.evaluate(essays, recipe=recipes, settings={"cache": cache, "protocol.folds": 2})
    return [row["p_x"] for row in found.predictions]


def test_a_parse_in_the_cache_or_for_another_recipe_changes_no_answer(cli, essays, jsonl):
    cold = probabilities(essays, TAGS, "cold")
    assert cli("annotate", jsonl(essays), "--out", "parsed", "--cache", "warm")[0] == 0
    assert probabilities(essays, TAGS, "warm") == cold
    assert probabilities(essays, [TAGS, "cimino2013-best-single"], "beside") == cold
    assert probabilities("parsed", TAGS, "none") != cold  # or this test could not fail


@pytest.mark.parametrize("trained_on", ["corpus.jsonl", "parsed"])
def test_a_model_gets_the_tags_that_it_learned_from_whether_or_not_its_input_is_parsed(cli, essays, jsonl, trained_on):
    assert cli("annotate", jsonl(essays), "--out", "parsed")[0] == 0
    model = nli_spark.train(trained_on, recipe=TAGS)
    plain, parsed = (
        nli_spark.predict(path, model).set_index("id")["x"].to_dict() for path in ("corpus.jsonl", "parsed")
    )
    assert plain == parsed


def test_a_sweep_tags_a_text_in_capitals_as_an_evaluation_does(essays):
    shouted = [essay | {"text": essay["text"].upper()} for essay in essays]
    settings = {"protocol": {"name": "kfold", "folds": 2}, "sweep": {"streams": ["pos"], "max_n": 3}}
    assert nli_spark.sweep(shouted, settings=settings).results == nli_spark.sweep(essays, settings=settings).results
