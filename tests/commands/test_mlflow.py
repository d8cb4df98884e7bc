"""Tests of logging runs to MLflow, and of using the logged model."""

import json
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import pytest

import nli_spark
from tests.helpers import assert_refused

LOAD_AND_PREDICT = """
import json, sys, mlflow
mlflow.set_tracking_uri(sys.argv[1])
print(mlflow.pyfunc.load_model(sys.argv[2]).predict(json.loads(sys.argv[3])).to_json(double_precision=15))
"""


@pytest.mark.slow
def test_each_job_logs_a_run_and_the_model_predicts_the_same_in_a_fresh_process(cli, jsonl, essays, tmp_path):
    from mlflow import MlflowClient

    store, corpus = f"sqlite:///{tmp_path}/mlflow.db", jsonl(essays)
    assert_refused(cli("train", corpus, "--model", "model", "--mlflow", "nowhere://at/all"), "MLflow cannot use")
    for job, *output in [
        ("train", "--model", "model"),
        ("evaluate", "--out", "results"),
        ("retrain", "--registry", "registry"),
    ]:
        assert "Logged to MLflow" in cli(job, corpus, *output, "--mlflow", store)[1]
    assert "mlflow.db" not in (tmp_path / "model" / "model.json").read_text()
    client = MlflowClient(store)
    runs = {
        run.data.tags["job"]: run
        for run in client.search_runs([client.get_experiment_by_name("nli-spark").experiment_id])
    }
    assert runs["evaluate"].data.metrics["accuracy"] == nli_spark.load_results("results").accuracy
    assert "report.html" in [file.path for file in client.list_artifacts(runs["evaluate"].info.run_id)]
    assert runs["retrain"].data.tags["decision"] == "promoted"
    assert runs["train"].data.params["recipe.name"] == "best"

    texts = [essay["text"] for essay in essays[::20]]
    command = [
        sys.executable,
        "-c",
        LOAD_AND_PREDICT,
        store,
        f"runs:/{runs['train'].info.run_id}/model",
        json.dumps(texts),
    ]
    predictions = pd.DataFrame(json.loads(subprocess.run(command, capture_output=True, check=True).stdout))
    pd.testing.assert_frame_equal(
        predictions.reset_index(drop=True), nli_spark.predict(texts, "model"), check_dtype=False, check_like=True
    )


@pytest.fixture
def store(tmp_path, monkeypatch):
    import mlflow

    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.setattr(sys, "path", list(sys.path))  # Loading a model adds its code to the path.
    yield uri
    mlflow.set_tracking_uri(None)


@pytest.fixture
def model_uri(cli, jsonl, essays, store):
    _, output, _ = cli("train", jsonl(essays), "--model", "model", "--mlflow", store)
    return re.search(r"runs:/\w+/model", output)[0]


@pytest.mark.slow
def test_smoke_the_logged_model_accepts_every_common_input_and_its_parameters(model_uri, essays):
    import mlflow
    from mlflow.pyfunc import scoring_server

    model, texts = mlflow.pyfunc.load_model(model_uri), [essay["text"] for essay in essays[::20]]
    expected = nli_spark.predict(texts, "model")["predicted"].tolist()
    for model_input in (texts, {"text": texts}, pd.DataFrame({"id": range(5), "essay": texts})):
        assert model.predict(model_input)["predicted"].tolist() == expected
    assert model.predict(texts, params={"coverage": 0.9})["candidates"].notna().all()
    for body in (
        {"inputs": texts[0]},
        {"inputs": texts[:1]},
        {"inputs": {"text": texts[0]}},
        {"dataframe_records": [{"text": texts[0]}]},
    ):
        reply = scoring_server.invocations(
            json.dumps(body), "application/json", model, model.metadata.get_input_schema()
        )
        assert [row["predicted"] for row in json.loads(reply.response)["predictions"]] == expected[:1]
    labels = sorted({essay["l1"] for essay in essays})
    assert model.metadata.get_output_schema().input_names() == ["predicted", *labels, "confidence"]
    assert f"numpy=={version('numpy')}" in Path(mlflow.pyfunc.get_model_dependencies(model_uri)).read_text().split()


@pytest.mark.slow
def test_the_logged_model_works_as_a_spark_udf(model_uri, essays, spark):
    import mlflow
    from pyspark.sql.functions import struct

    udf = mlflow.pyfunc.spark_udf(spark, model_uri, result_type="string")
    documents = spark.createDataFrame(essays[::20])
    expected = nli_spark.predict(essays[::20], "model")["predicted"].tolist()
    for column in ("text", struct("id", "text")):
        assert [row[0] for row in documents.select(udf(column)).collect()] == expected


@pytest.mark.slow
def test_a_deleted_experiment_is_refused_before_anything_is_promoted(cli, jsonl, essays, store):
    from mlflow import MlflowClient

    client = MlflowClient(store)
    client.delete_experiment(client.create_experiment("nli-spark"))
    status, _, errors = cli("retrain", jsonl(essays), "--registry", "registry", "--mlflow", store)
    assert status == 2
    assert "was deleted" in errors
    assert not Path("registry").exists()


def test_databricks_needs_a_path_for_the_experiment(cli, jsonl, essays):
    assert_refused(cli("train", jsonl(essays), "--model", "m", "--mlflow", "databricks"), "mlflow.experiment=/Shared/")
