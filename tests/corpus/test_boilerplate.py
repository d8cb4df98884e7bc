"""Tests of finding and removing boilerplate. All texts are synthetic."""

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


def with_changed_texts(essays, change, label="synthetic-A"):
    return [essay | {"text": change(essay)} if label in (essay["l1"], None) else essay for essay in essays]


@pytest.mark.parametrize("on_executors", HERE_AND_ON_EXECUTORS)
@pytest.mark.usefixtures("shared_session")
def test_a_heading_a_pasted_prompt_and_a_footer_are_removed_and_the_essay_is_kept(essays, jsonl, on_executors):
    prompt = "Write about a place that you know well, and say why others should visit it."
    rows = with_changed_texts(
        essays, lambda essay: f"Class 4, essay {essay['id'][-2:]}\n{prompt} {essay['text']}\nSent from my phone"
    )
    assert texts_as_read(jsonl(rows), on_executors) == {essay["id"]: essay["text"] for essay in essays}


@pytest.mark.parametrize(
    ("line", "label"),
    [("Good morning,", "synthetic-A"), ("Distinti saluti", "synthetic-A"), ("Essay for the final exam", None)],
    ids=["a greeting", "a closing formula", "a heading that all L1s have"],
)
def test_a_line_that_a_learner_composed_or_that_does_not_reveal_the_l1_is_kept(essays, jsonl, line, label):
    rows = with_changed_texts(essays, lambda essay: f"{line}\n{essay['text']}", label)
    assert texts_as_read(jsonl(rows)) == {row["id"]: row["text"] for row in rows}


def test_a_line_that_only_one_author_repeats_is_kept(essays, jsonl):
    rows = [essay | {"author": "one", "text": f"My journal\n{essay['text']}"} for essay in essays[:8]] + essays[8:]
    assert texts_as_read(jsonl(rows)) == {row["id"]: row["text"] for row in rows}


def test_test_texts_do_not_affect_what_is_removed(essays):
    marked = with_changed_texts(essays, lambda essay: f"Room 12, second floor\n{essay['text']}")
    rows = [row | {"id": f"t{row['id']}", "author": f"t{row['author']}", "split": "test"} for row in marked[:20]]
    rows += [essay | {"split": "train"} for essay in essays[20:]]
    assert nli_spark.train(rows).cleaning.boilerplate == ()


def test_a_model_removes_the_same_boilerplate_at_prediction_time(essays, tmp_path):
    nli_spark.train(
        with_changed_texts(essays, lambda essay: f"Room 12, second floor\n{essay['text']}"), out=tmp_path / "model"
    )
    model, text = nli_spark.load_model(tmp_path / "model"), essays[50]["text"]
    clean, with_heading = model.predict([text, f"Room 12, second floor\n{text}"])
    assert clean == with_heading
    predictions = nli_spark.predict(pd.DataFrame({"text": [text, f"Room 7, second floor\n{text}"]}), model)
    assert predictions["confidence"].nunique() == 1


@pytest.mark.parametrize("per_label", [10, 20, 40, 200])
@pytest.mark.parametrize("seed", range(3))
def test_formulaic_writing_is_not_treated_as_boilerplate(per_label, seed):
    rows = synthetic_essays(per_label, seed)
    assert find_boilerplate([row["text"] for row in rows], CorpusAuthors.from_catalog(catalog_of(rows))) == ()


def test_texts_that_consist_only_of_boilerplate_are_refused(essays):
    rows = [
        {"text": f"Class {essay['l1']}\n{essay['l1']} essay {number}", "l1": essay["l1"]}
        for number, essay in enumerate(essays)
    ]
    with pytest.raises(nli_spark.InputError, match="consist only of lines"):
        nli_spark.train(rows)


def test_stored_boilerplate_keys_keep_their_meaning():
    keys = ("line room #", "word vermeer", "start a b c", "end x y z", "passage d e f g h i j k l m n #")
    body = "one two three four five six seven eight nine ten eleven twelve thirteen"
    text = f"Room 12\nAnn, group Vermeer\na b c d e f g h i j k l m n 7 {body} x y z"
    assert Boilerplate(keys).remove_from(text) == body
