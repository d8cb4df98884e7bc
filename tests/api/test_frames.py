import doctest
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure

import nli_spark
import nli_spark.sklearn
from tests.helpers import read_csv

QUICK = {"recipe": "bykh2012"}


@pytest.fixture(scope="module")
def frame(essays):
    rows = pd.DataFrame(essays).sample(frac=1, random_state=0)
    return rows.set_axis([f"essay {number}" for number in rows.index])


@pytest.fixture(scope="module")
def model(frame):
    return nli_spark.train(frame)


def test_a_frame_gets_the_command_lines_predictions_under_its_own_index(cli, frame, essays, jsonl, tmp_path):
    assert cli("evaluate", jsonl(essays), "--out", "out")[0] == 0
    expected = pd.DataFrame(read_csv(tmp_path / "out/predictions.csv")).set_index("id").loc[frame["id"]]
    found = nli_spark.evaluate(frame).to_frame()
    assert found.index.equals(frame.index)
    assert found["predicted"].tolist() == expected["predicted"].tolist()
    np.testing.assert_allclose(found["confidence"], expected["confidence"].astype(float), atol=1e-4)


@pytest.mark.parametrize(
    "convert",
    [pl.from_pandas, pa.table, lambda rows: pa.table(rows).to_reader(), lambda rows: rows.to_dict("records")],
    ids=["polars", "arrow", "a reader", "dicts"],
)
def test_every_kind_of_table_gives_the_same_result(frame, convert):
    expected = nli_spark.evaluate(frame, **QUICK).predictions
    assert nli_spark.evaluate(convert(frame.reset_index(drop=True)), **QUICK).predictions == expected


def test_reading_a_corpus_first_changes_no_result(essays, jsonl):
    path = jsonl([{"essay": one["text"], "L1": one["l1"], "age": place} for place, one in enumerate(essays)])
    read = nli_spark.read_corpus(path)
    assert read["age"].tolist() == list(range(len(essays)))
    direct, through_frame = (nli_spark.evaluate(one, **QUICK) for one in (path, read))
    assert through_frame.results["confusion"] == direct.results["confusion"]


def test_the_calls_start_no_jvm(without_java, essays, jsonl):
    code = f"""
import nli_spark as n, nli_spark.sklearn
essays = n.read_corpus({jsonl(essays)!r})
model = n.train(essays)
n.inspect(essays), n.evaluate(essays), n.evidence(essays), n.explain(essays.head(1), model)
print(len(n.predict(essays, model)))
"""
    done = without_java("-c", code)
    assert done.stdout.split() == [str(len(essays))], done.stderr


def test_missing_and_broken_texts_keep_their_rows(model, frame):
    text = frame["text"].iloc[0]
    texts = pd.Series([text, None, np.nan, pd.NA, "", text + " \ud83d"], index=[5, 5, 3, 2, 1, 0], dtype=object)
    found = nli_spark.predict(texts, model)
    assert found.index.equals(texts.index)
    assert found["predicted"].notna().tolist() == [True, False, False, False, False, True]
    labels = [None if pd.isna(label) else label for label in found["predicted"]]  # pandas 3 has NaN for None
    assert [answer.label for answer in model.predict(texts)] == labels


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, frame: model.predict(frame), "given a table"),
        (lambda model, frame: model.predict("One essay."), "one text"),
        (lambda model, frame: model.predict([1, 2]), "no text"),
        (lambda model, frame: nli_spark.predict("This is one essay.", model), "in a list"),
        (lambda model, frame: nli_spark.predict(model, frame), "texts come first"),
        (lambda model, frame: nli_spark.evaluate(frame.drop(columns="l1")), "L1"),
        (lambda model, frame: nli_spark.evaluate(frame.iloc[:0]), "no "),
        (lambda model, frame: nli_spark.evaluate(frame, recipe={"featurs": {}}), "features"),
    ],
)
def test_a_slip_is_refused(model, frame, call, message):
    with pytest.raises(nli_spark.InputError, match=message):
        call(model, frame)


def test_a_dict_is_the_recipe_that_a_file_would_be(frame, tmp_path):
    (tmp_path / "mine.toml").write_text("[features.words]\nn_max = 3\n")
    recipes = tmp_path / "mine.toml", {"name": "mine", "features": {"words": {"n_max": 3}}}
    from_file, from_dict = (nli_spark.evaluate(frame, recipe=recipe) for recipe in recipes)
    assert from_dict.predictions == from_file.predictions
    assert from_dict.record["recipe"] == from_file.record["recipe"]


def test_results_draw_themselves_and_keep_markup_inert(frame, model):
    marked = frame.assign(l1=frame["l1"].str.replace("synthetic-A", "<i>A"), text="<script> " + frame["text"])
    sweep = nli_spark.sweep(marked, settings={"sweep.streams": "word", "sweep.max_n": 2, "protocol.splits": 2})
    others = nli_spark.inspect(marked), nli_spark.evaluate(marked), nli_spark.explain(marked.head(1), model)
    for result in (sweep, *others, nli_spark.evidence(marked)):
        page = result._repr_html_()
        assert "<script>" not in page and "<i>A" not in page
        assert isinstance(result.to_frame(), pd.DataFrame)
        assert all(isinstance(table, pd.DataFrame) for table in result.tables.values())
        assert all(isinstance(result.figure(name), Figure) for name in result.figures)
    assert "&lt;i&gt;A" in others[1]._repr_html_()


def test_an_explanations_words_add_up_to_its_margin(frame, model):
    found = nli_spark.explain(frame.head(2), model)
    margins, answers = found.tables["margins"], nli_spark.predict(frame.head(2), model)
    odds = [np.log(answers.at[key, row["for"]] / answers.at[key, row["against"]]) for key, row in margins.iterrows()]
    words = found.to_frame().groupby(level=0, sort=False)["adds"].sum()
    np.testing.assert_allclose(words + margins["constant"], odds, atol=1e-4)


def test_the_docstrings_examples_run(spark, essays, tmp_path, monkeypatch):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.model_selection import cross_val_score
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    monkeypatch.chdir(tmp_path)
    pd.DataFrame(essays[::2]).to_csv("essays.csv", index=False)
    names = {one.__name__: one for one in (TfidfVectorizer, cross_val_score, make_pipeline, LinearSVC, nli_spark)}
    names |= vars(nli_spark.sklearn) | {"spark": spark, "documents": spark.createDataFrame(essays[::5])}
    nli_spark.evaluate(essays, recipe="bykh2012", out="results")
    first = ["read_corpus", "train", "mine_ngrams"]
    public = [getattr(nli_spark, name) for name in dict.fromkeys([*first, *nli_spark.__all__]) if name != "InputError"]
    for one in [*public, *(names[name] for name in nli_spark.sklearn.__all__)]:
        (example,) = doctest.DocTestParser().get_examples(one.__doc__)
        exec(example.source, names)
    assert names["matrix"].shape[0] == len(essays[::5])
    assert json.loads((tmp_path / "model/model.json").read_text())["labels"] == names["model"].labels


def test_a_printed_result_says_what_the_terminal_does(essays):
    assert "Majority baseline" in str(nli_spark.evaluate(essays, recipe="bykh2012"))
    assert "by author and controlled for prompt" in str(nli_spark.evidence(essays))
