"""Tests of the Python API on in-memory tables, and of the result objects that it returns."""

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

QUICK_RECIPE = {"recipe": "bykh2012"}


@pytest.fixture(scope="module")
def frame(essays):
    rows = pd.DataFrame(essays).sample(frac=1, random_state=0)
    return rows.set_axis([f"essay {number}" for number in rows.index])


@pytest.fixture(scope="module")
def model(frame):
    return nli_spark.train(frame)


@pytest.mark.scenario
def test_a_dataframe_gets_the_same_predictions_as_the_command_line_and_keeps_its_index(
    cli, frame, essays, jsonl, tmp_path
):
    assert cli("evaluate", jsonl(essays), "--out", "out")[0] == 0
    expected = pd.DataFrame(read_csv(tmp_path / "out/predictions.csv")).set_index("id").loc[frame["id"]]
    predictions = nli_spark.evaluate(frame).to_frame()
    assert predictions.index.equals(frame.index)
    assert predictions["predicted"].tolist() == expected["predicted"].tolist()
    np.testing.assert_allclose(predictions["confidence"], expected["confidence"].astype(float), atol=1e-4)


@pytest.mark.scenario
@pytest.mark.parametrize(
    "convert",
    [pl.from_pandas, pa.table, lambda rows: pa.table(rows).to_reader(), lambda rows: rows.to_dict("records")],
    ids=["polars", "arrow", "a reader", "dicts"],
)
def test_every_kind_of_table_gives_the_same_result(frame, convert):
    expected = nli_spark.evaluate(frame, **QUICK_RECIPE).predictions
    assert nli_spark.evaluate(convert(frame.reset_index(drop=True)), **QUICK_RECIPE).predictions == expected


@pytest.mark.scenario
def test_calling_read_corpus_first_does_not_change_the_result(essays, jsonl):
    path = jsonl([{"essay": essay["text"], "L1": essay["l1"], "age": age} for age, essay in enumerate(essays)])
    corpus = nli_spark.read_corpus(path)
    assert corpus["age"].tolist() == list(range(len(essays)))
    direct, through_frame = (nli_spark.evaluate(source, **QUICK_RECIPE) for source in (path, corpus))
    assert through_frame.results["confusion"] == direct.results["confusion"]


def test_the_api_functions_do_not_start_a_jvm(without_java, essays, jsonl):
    code = f"""
import nli_spark as n, nli_spark.sklearn
essays = n.read_corpus({jsonl(essays)!r})
model = n.train(essays)
n.inspect(essays), n.evaluate(essays), n.evidence(essays), n.explain(essays.head(1), model)
print(len(n.predict(essays, model)))
"""
    process = without_java("-c", code)
    assert process.stdout.split() == [str(len(essays))], process.stderr


def test_missing_and_malformed_texts_keep_their_rows(model, frame):
    text = frame["text"].iloc[0]
    texts = pd.Series([text, None, np.nan, pd.NA, "", text + " \ud83d"], index=[5, 5, 3, 2, 1, 0], dtype=object)
    predictions = nli_spark.predict(texts, model)
    assert predictions.index.equals(texts.index)
    assert predictions["predicted"].notna().tolist() == [True, False, False, False, False, True]
    # pandas 3 stores None as NaN.
    labels = [None if pd.isna(label) else label for label in predictions["predicted"]]
    assert [prediction.label for prediction in model.predict(texts)] == labels


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, frame: model.predict(frame), "given a table"),
        (lambda model, frame: model.predict("One essay."), "one text"),
        (lambda model, frame: model.predict([1, 2]), "is not a text"),
        (lambda model, frame: nli_spark.predict("This is one essay.", model), "in a list"),
        (lambda model, frame: nli_spark.predict(model, frame), "texts come first"),
        (lambda model, frame: nli_spark.evaluate(frame.drop(columns="l1")), "L1"),
        (lambda model, frame: nli_spark.evaluate(frame.iloc[:0]), "no "),
        (lambda model, frame: nli_spark.evaluate(frame, recipe={"featurs": {}}), "features"),
    ],
)
def test_a_common_mistake_is_refused_with_an_explanation(model, frame, call, message):
    with pytest.raises(nli_spark.InputError, match=message):
        call(model, frame)


@pytest.mark.scenario
def test_a_recipe_given_as_a_dict_equals_the_same_recipe_in_a_file(frame, tmp_path):
    (tmp_path / "mine.toml").write_text("[features.words]\nn_max = 3\n")
    recipes = tmp_path / "mine.toml", {"name": "mine", "features": {"words": {"n_max": 3}}}
    from_file, from_dict = (nli_spark.evaluate(frame, recipe=recipe) for recipe in recipes)
    assert from_dict.predictions == from_file.predictions
    assert from_dict.record["recipe"] == from_file.record["recipe"]


@pytest.mark.scenario
def test_results_render_their_tables_and_figures_and_escape_markup(frame, model):
    with_markup = frame.assign(l1=frame["l1"].str.replace("synthetic-A", "<i>A"), text="<script> " + frame["text"])
    sweep = nli_spark.sweep(with_markup, settings={"sweep.streams": "word", "sweep.max_n": 2, "protocol.splits": 2})
    others = (
        nli_spark.inspect(with_markup),
        nli_spark.evaluate(with_markup),
        nli_spark.explain(with_markup.head(1), model),
    )
    for result in (sweep, *others, nli_spark.evidence(with_markup)):
        page = result._repr_html_()
        assert "<script>" not in page
        assert "<i>A" not in page
        assert isinstance(result.to_frame(), pd.DataFrame)
        assert all(isinstance(table, pd.DataFrame) for table in result.tables.values())
        assert all(isinstance(result.figure(name), Figure) for name in result.figures)
    assert "&lt;i&gt;A" in others[1]._repr_html_()


def test_the_word_contributions_of_an_explanation_add_up_to_its_margin(frame, model):
    explanations = nli_spark.explain(frame.head(2), model)
    margins = explanations.tables["margins"]
    predictions = nli_spark.predict(frame.head(2), model)
    log_odds = [
        np.log(predictions.at[key, row["for"]] / predictions.at[key, row["against"]]) for key, row in margins.iterrows()
    ]
    words = explanations.to_frame().groupby(level=0, sort=False)["adds"].sum()
    np.testing.assert_allclose(words + margins["constant"], log_odds, atol=1e-4)


def test_the_docstring_examples_run(spark, essays, tmp_path, monkeypatch):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.model_selection import cross_val_score
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    monkeypatch.chdir(tmp_path)
    pd.DataFrame(essays[::2]).to_csv("essays.csv", index=False)
    namespace = {
        member.__name__: member for member in (TfidfVectorizer, cross_val_score, make_pipeline, LinearSVC, nli_spark)
    }
    namespace |= vars(nli_spark.sklearn) | {"spark": spark, "documents": spark.createDataFrame(essays[::5])}
    nli_spark.evaluate(essays, recipe="bykh2012", out="results")
    run_first = ["read_corpus", "train", "mine_ngrams"]
    public = [
        getattr(nli_spark, name) for name in dict.fromkeys([*run_first, *nli_spark.__all__]) if name != "InputError"
    ]
    for member in [*public, *(namespace[name] for name in nli_spark.sklearn.__all__)]:
        (example,) = doctest.DocTestParser().get_examples(member.__doc__)
        exec(example.source, namespace)
    assert namespace["matrix"].shape[0] == len(essays[::5])
    assert json.loads((tmp_path / "model/model.json").read_text())["labels"] == namespace["model"].labels


def test_a_printed_result_shows_the_same_summary_as_the_command_line(essays):
    assert "Majority baseline" in str(nli_spark.evaluate(essays, recipe="bykh2012"))
    assert "compared only with others of the same prompt" in str(nli_spark.evidence(essays))


class IterableDataset(list):
    """Has what a streaming Hugging Face dataset has: rows, `with_format` and `column_names`, but no `num_rows`."""

    with_format, column_names = None, ("text",)


@pytest.mark.parametrize(
    "convert",
    [
        lambda rows: pl.from_pandas(rows).lazy(),
        lambda rows: IterableDataset(rows.to_dict("records")),
        lambda rows: rows.to_numpy(),
    ],
    ids=["LazyFrame", "IterableDataset", "array of one column"],
)
def test_a_lazy_table_or_an_array_of_one_column_is_predicted_like_a_list(frame, model, convert):
    rows = frame[["text"]].head(5)
    expected = [prediction.label for prediction in model.predict(rows["text"])]
    assert nli_spark.predict(convert(rows), model)["predicted"].tolist() == expected


def test_an_empty_batch_gives_no_predictions_or_says_that_it_is_empty(model):
    assert model.predict([]) == []
    with pytest.raises(nli_spark.InputError, match="no documents"):
        nli_spark.predict([], model)


@pytest.mark.parametrize("convert", [lambda rows: rows, pa.Table.from_pandas, lambda rows: rows.to_dict("records")])
def test_integer_ids_come_back_as_integers(frame, model, convert):
    rows = frame[["text", "l1"]].head(3).assign(id=[30, 4, 2**60]).reset_index(drop=True)
    for result in (nli_spark.predict(convert(rows), model), nli_spark.read_corpus(convert(rows))):
        assert rows.merge(result, on="id")["id"].tolist() == [30, 4, 2**60]


def test_a_spark_dataframe_keeps_the_type_of_its_ids(spark, frame, model):
    documents = spark.createDataFrame([(7, frame["text"].iloc[0])], "id int, text string")
    assert [row["id"] for row in nli_spark.predict(documents, model).collect()] == [7]
