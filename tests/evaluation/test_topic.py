import pytest

import nli_spark
from nli_spark.corpus.synthetic import synthetic_essays

SETTINGS = {"evaluate.topic_control": True}


def held_out(result):
    return [row["accuracy"] for row in result.results["topic_control"] if row["prompts_held_out"]]


def mislabelled(essays):
    return [essay | {"l1": "synthetic-A" if essay["l1"] != "synthetic-A" else "synthetic-B"} for essay in essays]


def marked(essays):
    """Each ends in a word that gives its L1 away."""
    return [essay | {"text": f"{essay['text'][:80]} mark{essay['l1'][-1]} " * 3} for essay in essays]


@pytest.mark.parametrize("given_as", ["split", "test corpus"])
def test_it_scores_the_test_texts_and_learns_from_none_of_them(given_as):
    """Every test text has the mark of another L1, which only a model that had seen some could know."""
    train, test = marked(synthetic_essays(12, 0)), mislabelled(marked(synthetic_essays(30, 1, "test")))
    if given_as == "split":
        rows = [essay | {"split": side} for side, essays in {"train": train, "test": test}.items() for essay in essays]
        result = nli_spark.evaluate(rows, recipe="bykh2012", settings=SETTINGS)
    else:
        result = nli_spark.evaluate(train, test=test, recipe="bykh2012", settings=SETTINGS)
    assert result.accuracy < 0.1
    assert held_out(result) == pytest.approx([0, 0], abs=0.1)


def test_a_test_corpus_on_other_prompts_gets_no_second_figure(essays):
    test = [essay | {"prompt": "another"} for essay in synthetic_essays(2, 1, "test")]
    result = nli_spark.evaluate(essays, test=test, recipe="bykh2012", settings=SETTINGS)
    assert held_out(result) == []
    assert "Prompts were not held out, as no test text has a prompt of the training texts." in result.notes
