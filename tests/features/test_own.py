"""Tests of user-defined features, from columns and from Python functions."""

import numpy as np
import pandas as pd
import pytest

import nli_spark
from nli_spark.models import serialization
from tests.helpers import assert_refused, read_csv

ON_SPARK = {"runner": "spark", "read.driver_mb": 0}


@pytest.fixture(scope="module")
def frame(essays):
    """Return the synthetic essays with extra columns that reveal the L1."""
    rows, rng = pd.DataFrame(essays), np.random.default_rng(0)
    l1_codes = rows["l1"].factorize()[0]
    vectors = np.eye(5)[l1_codes] + rng.normal(0, 0.1, (len(rows), 5))
    return rows.assign(age=20 + 5 * l1_codes + rng.random(len(rows)), town=[f"t{code}" for code in l1_codes]).assign(
        vector=list(vectors)
    )


def best_with_block(**keys):
    return {"name": "mine", "extends": "best", "features": {"mine": keys}}


def town_of(essay):
    return [f"town {int(essay.id[-4:]) // 20}"]


BLOCKS = {
    "category": {"categories": "town"},
    "binned number": {"numbers": "age", "weighting": "binary"},
    "vector": {"numbers": "vector"},
    "function of items": {"categories": town_of},
    "function of numbers": {"numbers": lambda essay: np.eye(5)[int(essay.id[-4:]) // 20]},
    "stream": {"stream": lambda essay: 2 * town_of(essay)},
}


@pytest.mark.scenario
@pytest.mark.parametrize("kind", BLOCKS)
def test_a_planted_feature_raises_the_accuracy(frame, kind):
    custom, best = (
        nli_spark.evaluate(frame, recipe=[best_with_block(**BLOCKS[kind]), "best"]).results["recipes"].values()
    )
    assert custom["accuracy"] > max(0.9, best["accuracy"] + 0.15)


@pytest.mark.spark
@pytest.mark.parametrize("extra_settings", [{}, {"fitting.broadcast_mb": 0.001}], ids=["broadcast", "sharded"])
def test_spark_gives_the_same_predictions_from_planted_features(shared_session, frame, tmp_path, extra_settings):
    frame.to_parquet(path := tmp_path / "essays.parquet")
    blocks = {name.replace(" ", "-"): BLOCKS[name] for name in ("category", "vector", "stream")}
    blocks["length"] = {"numbers": lambda essay: len(essay.words)}
    blocks["stream"] = {"stream": lambda essay: essay.words[:3]}
    recipe, folds = {"extends": "best", "features": blocks}, {"protocol.folds": 2}
    local = nli_spark.evaluate(path, recipe=recipe, settings=folds)
    on_spark = nli_spark.evaluate(path, recipe=recipe, settings=folds | ON_SPARK | extra_settings)
    assert on_spark.record["runner"] == "spark"
    assert on_spark.accuracy > 0.9
    assert on_spark.to_frame()["predicted"].equals(local.to_frame()["predicted"])


@pytest.mark.scenario
@pytest.mark.parametrize("weighting", ["binary", "binary-idf"])
def test_an_outlier_in_one_test_text_changes_no_other_prediction(frame, weighting):
    train, test = frame[frame.index % 4 < 2], frame[frame.index % 4 >= 2]
    with_outliers = test.assign(age=test["age"].mask(test.index % 4 == 3, 1e6))
    recipe = best_with_block(numbers="age", weighting=weighting)
    before, after = (
        nli_spark.evaluate(train, test=test_set, recipe=recipe).to_frame() for test_set in (test, with_outliers)
    )
    assert before[before.index % 4 == 2].equals(after[after.index % 4 == 2])
    assert not before.equals(after)


def test_csv_columns_are_used_in_both_training_and_prediction(cli, frame, tmp_path):
    frame.to_csv(tmp_path / "essays.csv", index=False)
    frame[["id", "text"]].to_csv(tmp_path / "bare.csv", index=False)
    (tmp_path / "mine.toml").write_text('extends = "best"\n[features.mine]\nnumbers = ["age", "vector"]\n')
    assert cli("train", "essays.csv", "--recipe", "mine.toml", "--model", "model")[0] == 0
    assert cli("predict", "essays.csv", "--model", "model", "--out", "answers.csv")[0] == 0
    assert [row["predicted"] for row in read_csv(tmp_path / "answers.csv")] == frame["l1"].tolist()
    assert_refused(cli("predict", "bare.csv", "--model", "model"), "age")


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({"numbers": "town"}, "Make it a number"),
        ({"numbers": "height"}, "height"),
        ({"numbers": lambda essay: [1.0] * len(essay.words)}, "for some texts"),
        ({"stream": lambda essay: essay.text}, "a list of tokens"),
        ({"numbers": lambda essay: len(essay.sentences)}, "layers"),
    ],
)
def test_an_invalid_custom_feature_is_refused(frame, block, message):
    with pytest.raises(nli_spark.InputError, match=message):
        nli_spark.train(frame, recipe=best_with_block(**block))


def test_loading_a_model_requires_the_function_that_it_was_trained_with(cli, frame, tmp_path):
    def length(essay):
        return len(essay.words)

    trained = nli_spark.train(frame, recipe=best_with_block(numbers=length), out=tmp_path / "model")
    with pytest.raises(nli_spark.InputError, match=r"functions=\{'mine'"):
        nli_spark.load_model(tmp_path / "model")
    frame.to_csv(tmp_path / "essays.csv", index=False)
    assert_refused(cli("predict", "essays.csv", "--model", "model"), "Python function")

    loaded = nli_spark.load_model(tmp_path / "model", functions={"mine": length})
    assert loaded.predict(frame["text"]) == trained.predict(frame["text"])
    assert serialization.pack(loaded.learned, {}) == serialization.pack(trained.learned, {})
    with pytest.raises(nli_spark.InputError, match="gives different values"):
        nli_spark.load_model(tmp_path / "model", functions={"mine": lambda essay: len(essay.text)})


@pytest.mark.parametrize(
    ("stream", "expected"),
    [("lemma", {"the", "child", "be", "run"}), ("function-words", {"the", "were", "WORD"})],
)
def test_the_lemma_and_function_word_streams_give_the_expected_tokens(stream, expected):
    from nli_spark.sklearn import RecurringNgramVectorizer

    vectorizer = RecurringNgramVectorizer(stream=stream, ngram_range=(1, 1), min_df=1)
    assert set(vectorizer.fit(["The children were running."]).vocabulary_) - {"."} == expected


def single_block_recipe(**keys):
    return {"name": "alone", "features": {"mine": keys}, "learner": {"kind": "ridge"}}


@pytest.mark.scenario
@pytest.mark.parametrize(
    "values",
    [[True, False], [None, 1], [["k", "a b"], ["k"]], [np.array(["k", "z"]), np.array(["k"])], ["01", "02"]],
    ids=["truth", "whole numbers", "lists", "arrays", "padded"],
)
def test_a_category_is_the_same_in_a_dataframe_and_in_its_csv_file(frame, tmp_path, values):
    rows = frame[:40].assign(x=pd.Series([value for value in values for _ in range(20)]))
    rows.to_csv(path := tmp_path / "essays.csv", index=False)
    expected = nli_spark.predict(rows, nli_spark.train(rows, recipe=single_block_recipe(categories="x")))
    assert list(expected["predicted"]) == list(rows["l1"])
    for training_rows in (rows, nli_spark.read_corpus(path)):
        pd.testing.assert_frame_equal(
            nli_spark.predict(path, nli_spark.train(training_rows, recipe=single_block_recipe(categories="x"))),
            expected,
        )


def test_a_function_that_reads_the_id_refuses_a_bare_text(frame):
    with pytest.raises(nli_spark.InputError, match=r"reads essay\.id"):
        nli_spark.train(frame, recipe=single_block_recipe(categories=lambda essay: [str(essay.id)[:-1]])).predict(
            ["A text."]
        )


def test_binning_separates_the_few_zeros_in_a_column_of_mostly_ones(frame):
    rows = frame[16:40].assign(x=[0] * 4 + [1] * 20)
    model = nli_spark.train(rows, recipe=single_block_recipe(numbers="x", weighting="binary"))
    assert list(nli_spark.predict(rows, model)["predicted"]) == list(rows["l1"])


def test_a_column_feature_is_refused_for_merged_pairs(frame):
    with pytest.raises(nli_spark.InputError, match="merged pair"):
        nli_spark.train(frame, recipe=single_block_recipe(numbers="age"), settings={"filter.merge_pairs": True})


def test_spark_ml_vectors_are_accepted_as_numeric_features(spark, frame):
    from pyspark.ml.linalg import Vectors

    from nli_spark.ml import NativeLanguageModel

    model = nli_spark.train(frame, recipe=single_block_recipe(numbers="vector"))
    vectors = [Vectors.dense(frame["vector"][0]), Vectors.sparse(5, {3: 1})]
    spark_frame = spark.createDataFrame(
        [(str(row), "A text.", vector) for row, vector in enumerate(vectors)], ["id", "text", "vector"]
    )
    assert [row.predicted for row in nli_spark.predict(spark_frame, model).sort("id").collect()] == [
        "synthetic-A",
        "synthetic-D",
    ]
    assert [row.prediction for row in NativeLanguageModel(model).transform(spark_frame).sort("id").collect()] == [
        "synthetic-A",
        "synthetic-D",
    ]
