"""Tests of scoring another system's predictions with `evaluate`, on synthetic essays."""

import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, f1_score

import nli_spark
from tests.helpers import assert_refused


@pytest.fixture(scope="module")
def frame(essays):
    return pd.DataFrame(essays)


@pytest.fixture(scope="module")
def external_predictions(frame):
    """Return the true L1s as predictions, except that every third text is predicted as synthetic-B."""
    return frame[["id"]].assign(predicted=frame["l1"].mask(frame.index % 3 == 0, "synthetic-B"))


def scores_of(name, result):
    return result.results["recipes"][name]


@pytest.mark.scenario
@pytest.mark.parametrize("form", ["file", "series", "list"])
def test_external_predictions_are_scored_separately(frame, external_predictions, tmp_path, form):
    external_predictions[::-1].to_csv(tmp_path / "theirs.csv", index=False)
    inputs = {
        "file": tmp_path / "theirs.csv",
        "series": external_predictions["predicted"][::-1],
        "list": [*external_predictions["predicted"]],
    }
    result = nli_spark.evaluate(frame, recipe="bykh2012", predictions={"theirs": inputs[form]})
    scores = scores_of("theirs", result)
    assert scores["accuracy"] == pytest.approx(accuracy_score(frame["l1"], external_predictions["predicted"]))
    assert scores["macro_f1"] == pytest.approx(
        f1_score(frame["l1"], external_predictions["predicted"], average="macro")
    )
    assert list(result.tables["paired-tests"]["score"]) == ["accuracy", "macro_f1"]


@pytest.mark.scenario
def test_our_own_saved_predictions_reproduce_our_accuracy(frame, tmp_path):
    nli_spark.evaluate(frame, out=tmp_path / "first")
    result = nli_spark.evaluate(frame, predictions=tmp_path / "first/predictions.csv", out=tmp_path / "second")
    assert scores_of("predictions", result)["accuracy"] == result.accuracy
    assert not [warning for warning in result.warnings if "folds" in warning]


def test_a_prediction_that_is_not_an_l1_counts_as_an_error(frame):
    result = nli_spark.evaluate(
        frame, recipe="bykh2012", predictions=frame["l1"].mask(frame.index < 10, "I cannot say")
    )
    assert scores_of("predictions", result)["accuracy"] == pytest.approx(0.9)
    assert any("I cannot say" in warning for warning in result.warnings)


@pytest.mark.scenario
@pytest.mark.parametrize(
    ("corrupt", "phrase"),
    [
        (lambda rows: rows[1:], "lacks 1 of the 100"),
        (lambda rows: pd.concat([rows, rows[:1]]), "2 rows"),
        (lambda rows: rows.assign(predicted=3), "by name"),
        (lambda rows: rows.assign(l1="synthetic-A"), "a different true L1"),
        (lambda rows: rows.drop(columns="id"), "no id"),
        (lambda rows: rows.rename(columns={"predicted": "l1"}), "predicted"),
    ],
)
def test_predictions_that_do_not_match_the_texts_are_refused(
    cli, essays, jsonl, external_predictions, tmp_path, corrupt, phrase
):
    corrupt(external_predictions).to_csv(tmp_path / "theirs.csv", index=False)
    assert_refused(cli("evaluate", jsonl(essays), "--predictions", "theirs.csv", "--out", "out"), phrase)


def test_predicted_labels_are_normalised_like_corpus_labels(frame):
    predictions = [f"{l1}." if row % 2 else f'["{l1.upper()}"]' for row, l1 in enumerate(frame["l1"])]
    assert (
        scores_of("predictions", nli_spark.evaluate(frame, recipe="bykh2012", predictions=predictions))["accuracy"] == 1
    )


def test_generated_ids_are_refused_after_the_rows_are_reordered(frame):
    without_ids = frame.drop(columns="id")
    predictions = nli_spark.predict(without_ids, nli_spark.train(without_ids, recipe="bykh2012"))
    assert (
        scores_of("predictions", nli_spark.evaluate(without_ids, recipe="bykh2012", predictions=predictions))[
            "accuracy"
        ]
        == 1
    )
    with pytest.raises(nli_spark.InputError, match="name different rows"):
        nli_spark.evaluate(without_ids[::-1], recipe="bykh2012", predictions=predictions)
