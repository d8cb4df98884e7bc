"""Tests of how `predict` filters rows, chooses its text column and reports unknown L1s."""

import pandas as pd
import pytest

import nli_spark

ROWS = [
    ("a", "one two three", "GER", "x"),
    ("b", "one", "de", "x"),
    ("c", "one two three four", "French", "x"),
    ("d", "one two three", "GER", "y"),
]


@pytest.fixture(scope="module")
def predict_with(spark, essays):
    model = nli_spark.train(essays, recipe="bykh2012")
    documents = spark.createDataFrame(ROWS, "id string, text string, l1 string, course string")
    return lambda settings: nli_spark.predict(spark, documents, model, settings=settings)


@pytest.mark.parametrize(
    ("settings", "ids"),
    [
        ({"filter.where.course": "x"}, "abc"),
        ({"filter.labels": "German", "filter.min_words": 2}, "ad"),
        ({"filter.max_words": 3, "limits.text_chars": 18}, "abd"),
    ],
)
def test_predict_keeps_the_same_rows_as_the_command(predict_with, settings, ids):
    assert sorted(row.id for row in predict_with(settings).collect()) == list(ids)


def test_predict_refuses_a_text_over_the_length_limit_immediately(predict_with):
    with pytest.raises(nli_spark.InputError, match="text of 'c' is over the limit of 17"):
        predict_with({"limits.text_chars": 17})


def test_a_streaming_dataframe_is_filtered(spark, essays, jsonl, tmp_path):
    jsonl([dict(zip(["id", "text", "l1"], row, strict=False)) for row in ROWS], "in/rows.jsonl")
    stream = spark.readStream.schema("id string, text string, l1 string").json(str(tmp_path / "in"))
    scored = nli_spark.predict(
        spark, stream, nli_spark.train(essays, recipe="bykh2012"), settings={"filter.labels": "de"}
    )
    scored.writeStream.format("memory").queryName("scored").trigger(availableNow=True).start().awaitTermination()
    assert sorted(row.id for row in spark.table("scored").collect()) == ["a", "b", "d"]


def test_a_model_reads_the_column_that_it_was_trained_on(essays, tmp_path):
    frame = pd.DataFrame(essays).rename(columns={"text": "original"}).assign(text="An edited version.")
    nli_spark.train(frame, columns={"text": "original"}, out=tmp_path / "model")
    predictions = nli_spark.predict(frame, tmp_path / "model")
    assert predictions.equals(nli_spark.predict(frame, tmp_path / "model", columns={"text": "original"}))
    assert not predictions.equals(nli_spark.predict(frame, tmp_path / "model", columns={"text": "text"}))


def test_predict_reports_its_languages_and_any_stated_l1_that_it_was_not_trained_on(cli, jsonl, essays):
    assert cli("train", jsonl(essays[:60]), "--model", "model")[0] == 0
    output = " ".join(
        cli("predict", jsonl(essays[50:70], "new.jsonl"), "--model", "model", "--out", "p.csv")[1].split()
    )
    assert "Every answer is one of the model's 3 languages" in output
    assert "gives the L1 'synthetic-D' for 10 texts" in output
