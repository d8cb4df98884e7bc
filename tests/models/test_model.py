"""Tests of saving, loading and applying a model, on synthetic essays."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from chispa import assert_df_equality

import nli_spark
from nli_spark.models.fits import FitRequest
from nli_spark.runners.local.runner import LocalRunner
from nli_spark.runners.local.workers import Workers
from nli_spark.text.preparation import NO_PREPARATION
from tests.helpers import running


@pytest.fixture(scope="module")
def saved_model(essays, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model") / "model"
    return nli_spark.train(essays, recipe="bykh2012", out=folder), folder


@pytest.fixture
def model_copy(saved_model, tmp_path):
    return shutil.copytree(saved_model[1], tmp_path / "copy")


def test_a_saved_model_contains_only_json_and_numpy_files(saved_model):
    assert {path.suffix for path in saved_model[1].rglob("*") if path.is_file()} == {".json", ".npy"}


def test_a_model_gives_the_same_predictions_in_a_fresh_process_without_a_jvm(saved_model, essays, without_java):
    model, folder = saved_model
    texts = [essays[0]["text"], essays[-1]["text"], " "]
    script = "import json, sys, nli_spark; print(json.dumps(nli_spark.load_model(sys.argv[1]).predict(sys.argv[2:])))"
    predictions = json.loads(without_java("-c", script, folder, *texts).stdout)
    assert predictions == list(map(list, model.predict(texts)))
    assert [label for label, *_ in predictions] == [essays[0]["l1"], essays[-1]["l1"], None]


def test_spark_gives_the_same_predictions_as_the_driver(spark, saved_model, essays):
    model, folder = saved_model
    texts = {essay["id"]: essay["text"] for essay in essays[::9]} | {"blank": "", "null": None}
    actual = nli_spark.predict(spark, spark.createDataFrame(texts.items(), "id string, text string"), folder)
    rows = [
        (name, label, *map(scores.get, model.labels))
        for name, (label, scores, _) in zip(texts, model.predict(texts.values()), strict=True)
    ]
    assert actual.columns == ["id", "predicted", *model.labels]
    assert_df_equality(actual, spark.createDataFrame(rows, actual.schema), ignore_row_order=True)


@pytest.mark.parametrize("classes", [2, 5])
def test_one_task_per_class_gives_the_same_weights_as_one_task_per_fit(essays, jsonl, classes):
    with running("train", {"corpus": jsonl(essays), "recipe": "bykh2012"}) as run:
        blocks, rows = (run.recipe.first_ngram_block,), np.arange(len(essays))
        table = replace(
            run.trainer().extract(run.corpus(labelled=True), blocks, NO_PREPARATION).table, targets=rows % classes
        )
    fit, runner = FitRequest(blocks, run.recipe.learner, rows, {}, rows), LocalRunner(Workers(2))
    (by_class,), (whole, _) = (table.fit([fit] * count, runner, 0) for count in (1, 2))
    assert by_class.classifier.scorer.weights.shape == (sum(table.vocabulary_sizes["word"]), classes)
    assert np.array_equal(by_class.classifier.scorer.weights, whole.classifier.scorer.weights)


@pytest.mark.parametrize("name", ["*-weights.npy", "*-prefix.npy", "parts.json"])
def test_the_error_for_a_modified_or_missing_model_file_names_the_file(model_copy, name):
    file = next(model_copy.rglob(name))
    name = file.name
    file.write_bytes(file.read_bytes()[:-1] + b"\x01")
    with pytest.raises(nli_spark.InputError, match=f"damaged: {name} does not match"):
        nli_spark.load_model(model_copy)
    file.unlink()
    with pytest.raises(nli_spark.InputError, match=f"damaged: {name} is missing"):
        nli_spark.load_model(model_copy)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "version 99.*Upgrade"),
        ({"format": "other"}, "damaged"),
        ({"labels": ["one"]}, "do not match their checksum"),
        ({"recipe": None}, "damaged"),
    ],
)
def test_a_model_json_from_a_newer_version_or_with_altered_contents_is_refused(model_copy, change, message):
    model_json = model_copy / "model.json"
    model_json.write_text(json.dumps(json.loads(model_json.read_bytes()) | change))
    with pytest.raises(nli_spark.InputError, match=message):
        nli_spark.load_model(model_copy)
