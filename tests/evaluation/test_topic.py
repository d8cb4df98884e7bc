"""Tests of the topic control, which holds out prompts, on synthetic essays."""

import pytest

import nli_spark
from nli_spark.corpus.synthetic import synthetic_essays

SETTINGS = {"evaluate.topic_control": True}


def held_out_prompt_accuracies(result):
    return [row["accuracy"] for row in result.results["topic_control"] if row["prompts_held_out"]]


def mislabelled(essays):
    return [essay | {"l1": "synthetic-A" if essay["l1"] != "synthetic-A" else "synthetic-B"} for essay in essays]


def with_l1_marker(essays):
    """Return essays that each end in a marker word that reveals the L1."""
    return [essay | {"text": f"{essay['text'][:80]} mark{essay['l1'][-1]} " * 3} for essay in essays]


@pytest.mark.scenario
@pytest.mark.parametrize("test_source", ["split", "test corpus"])
def test_the_topic_control_scores_the_test_texts_and_trains_on_none_of_them(test_source):
    """Every test text has the marker of another L1, so only a model trained on test texts could score well."""
    train, test = with_l1_marker(synthetic_essays(12, 0)), mislabelled(with_l1_marker(synthetic_essays(30, 1, "test")))
    if test_source == "split":
        rows = [essay | {"split": side} for side, essays in {"train": train, "test": test}.items() for essay in essays]
        result = nli_spark.evaluate(rows, recipe="bykh2012", settings=SETTINGS)
    else:
        result = nli_spark.evaluate(train, test=test, recipe="bykh2012", settings=SETTINGS)
    assert result.accuracy < 0.1
    assert held_out_prompt_accuracies(result) == pytest.approx([0, 0], abs=0.1)


def test_prompts_are_not_held_out_when_the_test_corpus_shares_none_with_training(essays):
    test = [essay | {"prompt": "another"} for essay in synthetic_essays(2, 1, "test")]
    result = nli_spark.evaluate(essays, test=test, recipe="bykh2012", settings=SETTINGS)
    assert held_out_prompt_accuracies(result) == []
    reason = "the test texts and the training texts already have no prompt in common"
    assert f"The topic control could not test on unseen prompts, because {reason}." in result.notes
