"""Files that release 9cdc7b9 stored still load in full and give the same predictions."""

import json
from pathlib import Path

import pytest

import nli_spark
from tests.helpers import assert_same_answers, json_lines

pytestmark = pytest.mark.usefixtures("first")


@pytest.mark.parametrize("model", ["linear", "best", "ensemble", "registry"])
def test_a_released_model_gives_the_same_predictions(cli, model):
    assert cli("predict", "new.jsonl", "--model", model, "--out", "again.jsonl")[0] == 0
    assert_same_answers("again.jsonl", f"{model}.jsonl")
    predictions = nli_spark.load_model(model).predict([row["text"] for row in json_lines("new.jsonl")])
    assert [prediction.label for prediction in predictions] == [
        row["predicted"] for row in json_lines(f"{model}.jsonl")
    ]


def test_retraining_reproduces_the_released_model(cli):
    assert cli("train", "essays.jsonl", "--model", "retrained", "--recipe", "bykh2012")[0] == 0
    assert cli("predict", "new.jsonl", "--model", "retrained", "--out", "again.jsonl")[0] == 0
    assert_same_answers("again.jsonl", "linear.jsonl")


def test_an_annotated_corpus_loads_in_full_and_is_not_parsed_again(cli):
    status, output, _ = cli("predict", "annotated", "--model", "ensemble", "--out", "again.jsonl")
    assert status == 0
    assert "Annotated" not in output
    assert_same_answers("again.jsonl", "annotated.jsonl")
    assert cli("annotate", "annotated", "--out", "copy", "--conllu")[0] == 0
    assert Path("copy/corpus.conllu").read_text() == Path("annotated/corpus.conllu").read_text()


def test_a_registry_recognises_its_data_scores_its_frozen_texts_and_rolls_back(cli, jsonl):
    first_version = json.loads(cli("versions", "--registry", "registry", "--json")[1])["serving"]
    assert "nothing was trained" in cli("retrain", "essays.jsonl", "--registry", "registry")[1]

    grown = jsonl(json_lines("essays.jsonl") + json_lines("new.jsonl"), "grown.jsonl")
    assert cli("retrain", grown, "--registry", "registry", "--force")[0] == 0
    oldest, *_, newest = (json.loads(entry.read_bytes()) for entry in sorted(Path("registry/log").iterdir()))
    (frozen,) = (comparison for comparison in newest["comparisons"] if comparison["texts"] == "frozen")
    assert frozen["version"] == first_version
    assert frozen["macro_f1"] == oldest["macro_f1"]

    assert cli("rollback", "--registry", "registry")[0] == 0
    assert cli("predict", "new.jsonl", "--model", "registry", "--out", "again.jsonl")[0] == 0
    assert_same_answers("again.jsonl", "registry.jsonl")
