"""All texts are synthetic."""

import pandas as pd
import pytest

import nli_spark
from nli_spark.corpus.boilerplate import Boilerplate, find_boilerplate
from nli_spark.corpus.concentration import CorpusAuthors
from nli_spark.corpus.synthetic import synthetic_essays
from tests.helpers import HERE_AND_ON_EXECUTORS, catalog_of, running


def texts_as_read(rows, on_executors=False):
    settings = {"runner": "spark", "read.driver_mb": 0} if on_executors else {}
    with running("inspect", {"corpus": [{"path": rows}]} | settings) as run:
        table = run.corpus(labelled=True).documents_with_metadata("text").collect()
    return dict(zip(table["id"].to_pylist(), table["text"].to_pylist(), strict=True))


def changed(essays, change, label="synthetic-A"):
    return [essay | {"text": change(essay)} if label in (essay["l1"], None) else essay for essay in essays]


@pytest.mark.parametrize("on_executors", HERE_AND_ON_EXECUTORS)
@pytest.mark.usefixtures("shared_session")
def test_a_heading_a_pasted_prompt_and_a_footer_go_and_the_essay_stays(essays, jsonl, on_executors):
    prompt = "Write about a place that you know well, and say why others should visit it."
    rows = changed(essays, lambda one: f"Class 4, essay {one['id'][-2:]}\n{prompt} {one['text']}\nSent from my phone")
    assert texts_as_read(jsonl(rows), on_executors) == {essay["id"]: essay["text"] for essay in essays}


@pytest.mark.parametrize(
    ("line", "label"),
    [("Good morning,", "synthetic-A"), ("Distinti saluti", "synthetic-A"), ("Essay for the final exam", None)],
    ids=["a greeting", "a closing formula", "a heading that all L1s have"],
)
def test_a_line_that_a_learner_composed_or_that_gives_nothing_away_stays(essays, jsonl, line, label):
    rows = changed(essays, lambda one: f"{line}\n{one['text']}", label)
    assert texts_as_read(jsonl(rows)) == {row["id"]: row["text"] for row in rows}


def test_a_line_that_one_author_repeats_stays(essays, jsonl):
    rows = [essay | {"author": "one", "text": f"My journal\n{essay['text']}"} for essay in essays[:8]] + essays[8:]
    assert texts_as_read(jsonl(rows)) == {row["id"]: row["text"] for row in rows}


def test_test_texts_have_no_say_in_what_is_removed(essays):
    marked = changed(essays, lambda one: f"Room 12, second floor\n{one['text']}")
    rows = [row | {"id": f"t{row['id']}", "author": f"t{row['author']}", "split": "test"} for row in marked[:20]]
    rows += [essay | {"split": "train"} for essay in essays[20:]]
    assert nli_spark.train(rows).cleaning.boilerplate == ()


def test_a_model_removes_the_same_boilerplate_from_what_it_scores(essays, tmp_path):
    nli_spark.train(changed(essays, lambda one: f"Room 12, second floor\n{one['text']}"), out=tmp_path / "model")
    model, text = nli_spark.load_model(tmp_path / "model"), essays[50]["text"]
    clean, headed = model.predict([text, f"Room 12, second floor\n{text}"])
    assert clean == headed
    answers = nli_spark.predict(pd.DataFrame({"text": [text, f"Room 7, second floor\n{text}"]}), model)
    assert answers["confidence"].nunique() == 1


@pytest.mark.parametrize("per_label", [10, 20, 40, 200])
@pytest.mark.parametrize("seed", range(3))
def test_formulaic_writing_is_no_boilerplate(per_label, seed):
    rows = synthetic_essays(per_label, seed)
    assert find_boilerplate([row["text"] for row in rows], CorpusAuthors.from_catalog(catalog_of(rows))) == ()


def test_texts_that_are_nothing_but_boilerplate_are_refused(essays):
    rows = [
        {"text": f"Class {essay['l1']}\n{essay['l1']} essay {number}", "l1": essay["l1"]}
        for number, essay in enumerate(essays)
    ]
    with pytest.raises(nli_spark.InputError, match="consist only of lines"):
        nli_spark.train(rows)


def test_stored_keys_keep_their_meaning():
    keys = ("line room #", "word vermeer", "start a b c", "end x y z", "passage d e f g h i j k l m n #")
    body = "one two three four five six seven eight nine ten eleven twelve thirteen"
    text = f"Room 12\nAnn, group Vermeer\na b c d e f g h i j k l m n 7 {body} x y z"
    assert Boilerplate(keys).remove_from(text) == body
