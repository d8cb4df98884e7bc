"""Tests of features from corrections. The essays are synthetic, and only their corrections tell the L1s apart."""

import random
from pathlib import Path

import pandas as pd
import pytest

import nli_spark
from nli_spark.corpus.synthetic import synthetic_essays
from tests.helpers import assert_refused, read_csv


@pytest.fixture(scope="module")
def corrected():
    rng, rows = random.Random(0), []
    for number, essay in enumerate(synthetic_essays(80, 3)[:80]):
        label, added = [("xx", "the"), ("yy", "of")][number % 2]
        words = [
            f"{added if rng.random() < 0.8 else 'and'} {word}" if rng.random() < 0.05 else word
            for word in essay["text"].split()
        ]
        rows.append({"id": f"e{number}", "l1": label, "text": essay["text"], "corrected": " ".join(words)})
    return rows


def test_error_types_are_reported_as_evidence_on_either_runner(cli, jsonl, corrected, runner):
    assert cli("evidence", jsonl(corrected), "--stream", "error", "--out", "out", *runner)[0] == 0
    overused = {
        (row["l1"], row["ngram"])
        for row in read_csv("out/evidence.csv")
        if (row["use"], row["set_apart"]) == ("over", "")
    }
    assert overused == {("xx", "missing determiner"), ("yy", "missing preposition")}
    assert "<mark>[∅ → the]</mark>" in Path("out/report.html").read_text()


@pytest.mark.scenario
def test_best_errors_learns_from_corrections_and_reports_it_on_either_runner(cli, jsonl, corrected, runner):
    options = ["--recipe", "best-errors,best", "--set", "evaluate.cut_to=30,1000", "--set", "protocol.folds=2"]
    assert cli("evaluate", jsonl(corrected), *options, "--out", "out", *runner)[0] == 0
    evaluation = nli_spark.load_results("out")
    assert evaluation.accuracy > 0.9
    assert evaluation.results["recipes"]["best"]["accuracy"] < 0.7
    truncated_accuracy, full_accuracy = (scores["accuracy"] for scores in evaluation.results["cut_texts"])
    assert truncated_accuracy < full_accuracy
    assert full_accuracy == evaluation.accuracy
    assert "from the corrected version of each text" in evaluation.methods


def test_whether_a_text_has_corrections_cannot_leak_its_label(corrected):
    rows = [row | {"corrected": ["", None, "NA", "Another essay."][number % 4]} for number, row in enumerate(corrected)]
    rows = [row | {"l1": "zz"} for row in rows[:20]] + corrected[20:]
    model = nli_spark.train(rows, recipe="best-errors")
    assert model.labels == ["xx", "yy"]
    assert model.record["dropped"] == {"no corrections": 20}
    assert "no text with the L1 'zz' has corrections" in " ".join(model.record["notes"])
    copied = [row | {"corrected": row["text"]} for row in corrected[:20]] + corrected[20:]
    assert "is the same as the original" in nli_spark.train(copied, recipe="best-errors").record["warnings"][0]
    copied_for_one_l1 = [row | {"corrected": row["text"]} if row["l1"] == "xx" else row for row in corrected]
    with pytest.raises(nli_spark.InputError, match=r"the L1 'xx'.* is the same as the text"):
        nli_spark.train(copied_for_one_l1, recipe="best-errors")


def test_a_best_errors_model_refuses_a_text_without_corrections(cli, jsonl, corrected):
    model = nli_spark.train(corrected, recipe="best-errors", out="model")
    assert nli_spark.predict(corrected, "model")["predicted"].tolist() == [row["l1"] for row in corrected]
    partly_corrected = jsonl([corrected[0], corrected[1] | {"corrected": ""}])
    assert_refused(
        cli("predict", partly_corrected, "--model", "model"), "corrections", "'e1'", "--column corrected=NAME"
    )
    with pytest.raises(nli_spark.InputError, match="The model uses each text's corrections"):
        model.predict([corrected[0]["text"]])


def test_a_corpus_without_corrections_is_refused_with_a_remedy_that_works(cli, jsonl, corrected):
    path = jsonl(pd.DataFrame(corrected).rename(columns={"corrected": "teacher"}).to_dict("records"))
    command = ["train", path, "--recipe", "best-errors", "--model", "model"]
    assert_refused(cli(*command), "has corrections", "--column corrected=NAME")
    assert cli(*command, "--column", "corrected=teacher")[0] == 0


def test_an_explanation_attributes_each_error_to_its_word_and_leaves_no_remainder(corrected):
    model = nli_spark.train(corrected, recipe={"name": "errors", "features": {"edit": {}}})
    explanation = nli_spark.explain([{"text": "We like sea.", "corrected": "We like the sea."}], model)
    assert (explanation.to_frame()["adds"] > 0).tolist() == [False, False, True]
    assert explanation.tables["margins"]["other_features"].tolist() == [0]


@pytest.mark.scenario
def test_a_registry_evaluates_on_the_corrections_of_its_held_out_set(cli, jsonl, corrected):
    assert cli("retrain", jsonl(corrected[:70]), "--recipe", "best-errors", "--registry", "registry")[0] == 0
    assert cli("retrain", jsonl(corrected), "--registry", "registry")[0] == 0


@pytest.mark.spark
def test_the_spark_ml_estimator_reads_corrections(spark, corrected):
    from nli_spark.ml import NativeLanguageEstimator

    frame = spark.createDataFrame(pd.DataFrame(corrected))
    stage = NativeLanguageEstimator(labelCol="l1", recipe="best-errors").fit(frame)
    assert stage.transform(frame).where("prediction = l1").count() == len(corrected)
