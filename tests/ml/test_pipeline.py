"""Tests of the Spark ML estimator and model, on synthetic essays."""

import json
import math
import subprocess
import sys

import pytest
from pyspark.ml import Pipeline
from pyspark.ml.evaluation import MulticlassClassificationEvaluator
from pyspark.ml.feature import SQLTransformer, StringIndexer
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder

import nli_spark
from nli_spark.corpus.synthetic import synthetic_essays
from nli_spark.ml import NativeLanguageEstimator, NativeLanguageModel

NEW_ESSAYS = [
    *synthetic_essays(2, 5, "new"),
    {"id": "blank", "text": None},
    {"id": "marked", "text": "<p>It is so.</p>"},
]
LOAD_AND_PREDICT_SCRIPT = """
import json, sys
from contextlib import ExitStack
from pyspark.ml import PipelineModel
from nli_spark.runners.spark.session import LazySession
with ExitStack() as cleanup:
    spark = LazySession(cleanup, {"spark.master": "local[1]"}).spark
    rows = PipelineModel.load("pipeline").transform(spark.read.json("new.jsonl")).collect()
print(json.dumps({row.id: [row.prediction, list(row.probability), row.flags] for row in rows}))
"""


def test_smoke_a_pipeline_loaded_in_a_fresh_process_gives_the_same_predictions_as_predict(
    spark, cli, essays, jsonl, tmp_path
):
    stages = [
        SQLTransformer(statement="SELECT *, text AS essay FROM __THIS__"),
        NativeLanguageEstimator(textCol="essay", labelCol="l1"),
    ]
    Pipeline(stages=stages).fit(spark.read.json(jsonl(essays))).save(str(tmp_path / "pipeline"))
    assert cli("train", "corpus.jsonl", "--model", "model")[0] == 0
    assert cli("predict", jsonl(NEW_ESSAYS, "new.jsonl"), "--model", "model", "--out", "predictions.jsonl")[0] == 0
    predictions = json.loads(
        subprocess.run([sys.executable, "-c", LOAD_AND_PREDICT_SCRIPT], stdout=subprocess.PIPE, check=True).stdout
    )
    labels = nli_spark.load_model("model").labels
    for row in map(json.loads, (tmp_path / "predictions.jsonl").read_text().splitlines()):
        expected = [math.nan if row[label] is None else row[label] for label in labels]
        predicted, probabilities, flags = predictions.pop(row["id"])
        assert predicted == row["predicted"]
        assert probabilities == pytest.approx(expected, abs=1e-5, nan_ok=True)
        assert flags == row["flags"]
    assert not predictions


def test_cross_validator_picks_the_better_settings_with_indexed_labels_and_no_ids(spark, essays, jsonl):
    stage = NativeLanguageEstimator(recipe="bykh2012")
    settings = [{"features.ngrams.min_df": 45}, {}]
    validator = CrossValidator(
        estimator=Pipeline(stages=[StringIndexer(inputCol="l1", outputCol="label"), stage]),
        estimatorParamMaps=ParamGridBuilder().addGrid(stage.settings, settings).build(),
        evaluator=MulticlassClassificationEvaluator(metricName="accuracy"),
        numFolds=2,
        parallelism=2,
        seed=0,
    )
    poor, good = validator.fit(spark.read.json(jsonl(synthetic_essays(30, 0))).select("text", "l1")).avgMetrics
    assert good > max(poor, 0.5)


@pytest.mark.parametrize("stream", ["word", "pos"])
def test_a_streaming_dataframe_is_scored_by_the_stage_and_by_predict(spark, essays, jsonl, tmp_path, stream):
    model = nli_spark.train(essays[::4], recipe="bykh2012", settings={"stream": stream})
    jsonl(NEW_ESSAYS[:10], "arriving/first.jsonl")
    arriving = spark.readStream.schema("id string, text string").json(str(tmp_path / "arriving"))
    expected = {
        row["id"]: prediction.label
        for row, prediction in zip(NEW_ESSAYS, model.predict([row["text"] for row in NEW_ESSAYS[:10]]), strict=False)
    }
    frames = [
        NativeLanguageModel(model).transform(arriving).select("id", "prediction"),
        nli_spark.predict(spark, arriving, model).select("id", "predicted"),
    ]
    for frame in frames:
        frame.writeStream.format("memory").queryName("predictions").trigger(
            availableNow=True
        ).start().awaitTermination()
        assert dict(spark.table("predictions").collect()) == expected


def test_an_unknown_parameter_or_a_missing_column_is_refused_before_fitting(spark):
    with pytest.raises(nli_spark.InputError, match="no parameter 'textcol'"):
        NativeLanguageEstimator(textcol="essay")
    with pytest.raises(nli_spark.InputError, match="no column 'text', 'label'"):
        NativeLanguageEstimator().fit(spark.range(1))
