"""The essays are synthetic. Only their corrections tell the L1s apart."""

import random
from pathlib import Path

import pandas as pd
import pytest

import nli_spark
from nli_spark.corpus.synthetic import synthetic_essays
from tests.helpers import assert_refused, read_csv


@pytest.fixture(scope="module")
def corrected():
    chance, rows = random.Random(0), []
    for number, essay in enumerate(synthetic_essays(80, 3)[:80]):
        label, added = [("xx", "the"), ("yy", "of")][number % 2]
        words = [
            f"{added if chance.random() < 0.8 else 'and'} {word}" if chance.random() < 0.05 else word
            for word in essay["text"].split()
        ]
        rows.append({"id": f"e{number}", "l1": label, "text": essay["text"], "corrected": " ".join(words)})
    return rows


def test_the_types_are_evidence_on_either_runner(cli, jsonl, corrected, runner):
    assert cli("evidence", jsonl(corrected), "--stream", "error", "--out", "out", *runner)[0] == 0
    found = {
        (row["l1"], row["ngram"])
        for row in read_csv("out/evidence.csv")
        if (row["use"], row["set_apart"]) == ("over", "")
    }
    assert found == {("xx", "missing determiner"), ("yy", "missing preposition")}
    assert "<mark>[∅ → the]</mark>" in Path("out/report.html").read_text()


def test_best_errors_learns_from_them_and_says_so_on_either_runner(cli, jsonl, corrected, runner):
    options = ["--recipe", "best-errors,best", "--set", "evaluate.cut_to=30,1000", "--set", "protocol.folds=2"]
    assert cli("evaluate", jsonl(corrected), *options, "--out", "out", *runner)[0] == 0
    found = nli_spark.load_results("out")
    assert found.accuracy > 0.9 > 0.7 > found.results["recipes"]["best"]["accuracy"]
    short, whole = (cut["accuracy"] for cut in found.results["cut_texts"])
    assert short < whole == found.accuracy
    assert "from the corrected version of each text" in found.methods


def test_having_been_corrected_cannot_give_the_label_away(corrected):
    rows = [row | {"corrected": ["", None, "NA", "Another essay."][number % 4]} for number, row in enumerate(corrected)]
    rows = [row | {"l1": "zz"} for row in rows[:20]] + corrected[20:]
    model = nli_spark.train(rows, recipe="best-errors")
    assert (model.labels, model.record["dropped"]) == (["xx", "yy"], {"no corrections": 20})
    assert "no text with the L1 'zz' has corrections" in " ".join(model.record["notes"])
    copied = [row | {"corrected": row["text"]} for row in corrected[:20]] + corrected[20:]
    assert "is the same as the text" in nli_spark.train(copied, recipe="best-errors").record["warnings"][0]
    of_one_l1 = [row | {"corrected": row["text"]} if row["l1"] == "xx" else row for row in corrected]
    with pytest.raises(nli_spark.InputError, match=r"the L1 'xx'.* is the same as the text"):
        nli_spark.train(of_one_l1, recipe="best-errors")


def test_its_model_refuses_a_text_without_corrections(cli, jsonl, corrected):
    model = nli_spark.train(corrected, recipe="best-errors", out="model")
    assert nli_spark.predict(corrected, "model")["predicted"].tolist() == [row["l1"] for row in corrected]
    lacking = jsonl([corrected[0], corrected[1] | {"corrected": ""}])
    assert_refused(cli("predict", lacking, "--model", "model"), "corrections", "'e1'", "--column corrected=NAME")
    with pytest.raises(nli_spark.InputError, match="reads each text's corrections"):
        model.predict([corrected[0]["text"]])


def test_a_corpus_without_corrections_is_refused_with_a_remedy_that_works(cli, jsonl, corrected):
    path = jsonl(pd.DataFrame(corrected).rename(columns={"corrected": "teacher"}).to_dict("records"))
    command = ["train", path, "--recipe", "best-errors", "--model", "model"]
    assert_refused(cli(*command), "has corrections", "--column corrected=NAME")
    assert cli(*command, "--column", "corrected=teacher")[0] == 0


def test_an_explanation_puts_each_error_on_its_word_and_adds_up(corrected):
    model = nli_spark.train(corrected, recipe={"name": "errors", "features": {"edit": {}}})
    found = nli_spark.explain([{"text": "We like sea.", "corrected": "We like the sea."}], model)
    assert (found.to_frame()["adds"] > 0).tolist() == [False, False, True]
    assert found.tables["margins"]["other_features"].tolist() == [0]


def test_a_registry_judges_on_frozen_corrections(cli, jsonl, corrected):
    assert cli("retrain", jsonl(corrected[:70]), "--recipe", "best-errors", "--registry", "registry")[0] == 0
    assert cli("retrain", jsonl(corrected), "--registry", "registry")[0] == 0


@pytest.mark.spark
def test_a_spark_stage_reads_them_too(spark, corrected):
    from nli_spark.ml import NativeLanguageEstimator

    frame = spark.createDataFrame(pd.DataFrame(corrected))
    stage = NativeLanguageEstimator(labelCol="l1", recipe="best-errors").fit(frame)
    assert stage.transform(frame).where("prediction = l1").count() == len(corrected)
