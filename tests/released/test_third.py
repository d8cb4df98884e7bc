"""Files that release 4da5567 stored still load in full and give the same predictions. Its models have format 3."""

import json
from pathlib import Path

import pytest

import nli_spark
from tests.helpers import assert_same_answers, json_lines

pytestmark = pytest.mark.usefixtures("third")


@pytest.mark.scenario
@pytest.mark.parametrize(
    "model", ["best", "masked", "removing", "chunked", "linear", "iterative", "ensemble", "registry"]
)
def test_a_released_model_gives_the_same_predictions(cli, model):
    options = [] if model == "linear" else ["--coverage", "0.8"]
    assert cli("predict", "varied.jsonl", "--model", model, "--out", "again.jsonl", *options)[0] == 0
    assert_same_answers("again.jsonl", f"{model}.jsonl")
    assert nli_spark.load_model(model).record["format_version"] == 3


def test_a_released_model_gives_the_same_predictions_by_author(cli):
    options = ["--by", "author", "--coverage", "0.8", "--out", "again.jsonl"]
    assert cli("predict", "varied.jsonl", "--model", "best", *options)[0] == 0
    assert_same_answers("again.jsonl", "by-author.jsonl")


def test_an_annotated_corpus_loads_in_full_and_is_not_parsed_again(cli):
    status, output, _ = cli("predict", "annotated", "--model", "ensemble", "--out", "again.jsonl")
    assert status == 0
    assert "Annotated" not in output
    assert_same_answers("again.jsonl", "annotated.jsonl")
    assert cli("annotate", "annotated", "--out", "copy", "--conllu")[0] == 0
    assert Path("copy/corpus.conllu").read_text() == Path("annotated/corpus.conllu").read_text()


def test_a_registry_recognises_its_data_scores_its_frozen_texts_and_rolls_back(cli):
    first, serving = (json.loads(entry.read_bytes()) for entry in sorted(Path("registry/log").iterdir()))
    assert "nothing was trained" in cli("retrain", "grown.jsonl", "--registry", "registry")[1]

    assert cli("retrain", "many.jsonl", "--registry", "registry", "--force")[0] == 0
    newest = json.loads(max(Path("registry/log").iterdir()).read_bytes())
    frozen = {row["version"]: row["macro_f1"] for row in newest["comparisons"] if row["texts"] == "frozen"}
    assert frozen[serving["version"]] == serving["macro_f1"]

    assert cli("rollback", "--registry", "registry")[0] == 0
    assert cli("predict", "varied.jsonl", "--model", "registry", "--coverage", "0.8", "--out", "again.jsonl")[0] == 0
    assert_same_answers("again.jsonl", "registry.jsonl")
    assert cli("rollback", "--registry", "registry")[0] == 0
    assert nli_spark.load_model("registry").version == first["version"]


def test_a_saved_pipeline_and_estimator_load_and_the_predictions_are_the_same(spark, third, tmp_path):
    from pyspark.ml import PipelineModel

    from nli_spark.ml import NativeLanguageEstimator

    estimator = NativeLanguageEstimator.load(str(tmp_path / "estimator"))
    assert set(third["stage"]) <= {param.name for param in estimator.params}
    assert estimator.getOrDefault("settings")["features.characters.n_max"] == 3

    pipeline = PipelineModel.load(str(tmp_path / "pipeline"))
    predictions = pipeline.transform(spark.read.json(str(tmp_path / "varied.jsonl")))
    for row, expected in zip(predictions.sort("id").collect(), json_lines("pipeline.jsonl"), strict=True):
        assert row.prediction == expected["prediction"]
        assert row.flags == expected["flags"]
        assert list(row.probability) == pytest.approx(expected["probability"], abs=1e-4)
