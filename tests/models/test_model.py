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
def saved(essays, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model") / "model"
    return nli_spark.train(essays, recipe="bykh2012", out=folder), folder


@pytest.fixture
def copy(saved, tmp_path):
    return shutil.copytree(saved[1], tmp_path / "copy")


def test_a_model_is_json_and_arrays(saved):
    assert {path.suffix for path in saved[1].rglob("*") if path.is_file()} == {".json", ".npy"}


def test_a_model_answers_the_same_in_a_fresh_process_with_no_jvm(saved, essays, without_java):
    model, folder = saved
    texts = [essays[0]["text"], essays[-1]["text"], " "]
    script = "import json, sys, nli_spark; print(json.dumps(nli_spark.load_model(sys.argv[1]).predict(sys.argv[2:])))"
    answers = json.loads(without_java("-c", script, folder, *texts).stdout)
    assert answers == list(map(list, model.predict(texts)))
    assert [label for label, *_ in answers] == [essays[0]["l1"], essays[-1]["l1"], None]


def test_spark_gives_the_answers_that_the_driver_does(spark, saved, essays):
    model, folder = saved
    texts = {essay["id"]: essay["text"] for essay in essays[::9]} | {"blank": "", "null": None}
    found = nli_spark.predict(spark, spark.createDataFrame(texts.items(), "id string, text string"), folder)
    rows = [
        (name, label, *map(scores.get, model.labels))
        for name, (label, scores, _) in zip(texts, model.predict(texts.values()), strict=True)
    ]
    assert found.columns == ["id", "predicted", *model.labels]
    assert_df_equality(found, spark.createDataFrame(rows, found.schema), ignore_row_order=True)


@pytest.mark.parametrize("classes", [2, 5])
def test_a_task_for_each_class_gives_the_weights_of_a_task_for_the_fit(essays, jsonl, classes):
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
def test_a_changed_or_missing_file_is_named(copy, name):
    file = next(copy.rglob(name))
    name = file.name
    file.write_bytes(file.read_bytes()[:-1] + b"\x01")
    with pytest.raises(nli_spark.InputError, match=f"damaged: {name} does not match"):
        nli_spark.load_model(copy)
    file.unlink()
    with pytest.raises(nli_spark.InputError, match=f"damaged: {name} is missing"):
        nli_spark.load_model(copy)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "version 99.*Upgrade"),
        ({"format": "other"}, "damaged"),
        ({"labels": ["one"]}, "do not match their checksum"),
        ({"recipe": None}, "damaged"),
    ],
)
def test_a_newer_or_altered_marker_is_refused(copy, change, message):
    marker = copy / "model.json"
    marker.write_text(json.dumps(json.loads(marker.read_bytes()) | change))
    with pytest.raises(nli_spark.InputError, match=message):
        nli_spark.load_model(copy)
