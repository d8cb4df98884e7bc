"""Runs one group of API calls on a Spark session, and prints the results as JSON.

Usage: api_calls.py CALLS CORPUS FOLDER [sc://HOST:PORT [serverless [ALSO_REFUSED...]]]
"""

import json
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from pyspark.ml import Pipeline, PipelineModel
from pyspark.sql import SparkSession
from pyspark.sql.functions import udf

import nli_spark
from nli_spark.feedback.journal import Journal
from nli_spark.ml import NativeLanguageEstimator
from nli_spark.runners.spark.cluster import prepare_executors
from nli_spark.runners.spark.rows import SparkRows
from nli_spark.runners.spark.session import LazySession
from nli_spark.runners.spark.shipped_files import ship
from nli_spark.runners.spark.workspace import open_workspace

JOIN_SETTINGS = {"mining.finish_below": 4000}


def sorted_rows(frame):
    return sorted(map(str, frame.collect()))


def error_message(call):
    try:
        call()
    except nli_spark.InputError as error:
        return str(error)


def jobs(spark, documents, folder):
    model = nli_spark.train(spark, documents, out=f"{folder}/model", settings=JOIN_SETTINGS)
    tagged = nli_spark.train(
        spark, documents, recipe="bykh2012", settings={"stream": "pos", "cache": f"{folder}/cache"}
    )
    mined = nli_spark.mine_ngrams(spark, documents, out=f"{folder}/ngrams", settings=JOIN_SETTINGS)
    by_uri = nli_spark.mine_ngrams(spark, documents, out=f"viewfs://test/data/{Path(folder).name}", max_n=2)
    spark_ml_settings = {"fitting.engine": "spark-ml", "learner.max_iter": 5, "filter.labels": model.labels[:2]}
    Pipeline(stages=[NativeLanguageEstimator(labelCol="l1", recipe="bykh2012")]).fit(documents).save(f"{folder}/stages")
    return {
        "predict": sorted_rows(nli_spark.predict(spark, documents, f"{folder}/model")),
        "tagged": sorted_rows(nli_spark.predict(spark, documents, tagged)),
        "ngrams": [sorted_rows(table) for table in (*mined, *by_uri)],
        "files": nli_spark.load_vectors(f"{folder}/ngrams").matrix.sum().item(),
        "evaluate": nli_spark.evaluate(spark, documents, settings={"protocol.folds": 2}).predictions,
        "spark-ml": sorted_rows(
            nli_spark.predict(
                spark, documents, nli_spark.train(spark, documents, recipe="bykh2012", settings=spark_ml_settings)
            ).select("id", "predicted")
        ),
        "stage": sorted_rows(PipelineModel.load(f"{folder}/stages").transform(documents)),
    }


def language_model(spark, documents, folder):
    settings = {"language_model": "sentence-transformers/all-MiniLM-L6-v2", "cache": f"{folder}/cache"}
    model = nli_spark.train(spark, documents, recipe="best-lm", settings=settings)
    return sorted_rows(nli_spark.predict(spark, documents, model).select("id", "ranking"))


def ngrams(spark, documents, folder, settings=None):
    return [
        sorted_rows(table) for table in nli_spark.mine_ngrams(spark, documents, out=f"{folder}/all", settings=settings)
    ]


def every_level_joined(spark, documents, folder):
    return ngrams(spark, documents, folder, {"mining.finish_below": 0})


def unsupported_on_connect(spark, documents, folder):
    spark_nlp = {"stream": "pos", "recipe": "bykh2012", "annotator": {"kind": "spark-nlp", "model": "x"}}
    return [
        error_message(lambda: nli_spark.train(spark, documents, out="viewfs://test/data/model")),
        error_message(lambda: nli_spark.train(spark, documents, settings=spark_nlp)),
    ]


def words(spark, documents, folder):
    """Return the recurring words, or the error message if the session is refused."""
    try:
        return sorted_rows(nli_spark.mine_ngrams(spark, documents, out=f"{folder}/words", max_n=1).ngrams)
    except nli_spark.InputError as error:
        return str(error)


def shipping(spark, documents, folder):
    """Return the names of the files that a task received, or the error message if the session is refused."""
    prepare_executors(spark, Journal())
    try:
        shipped_folder = ship(spark, [Path(__file__)], "the-weights")
    except nli_spark.InputError as error:
        return str(error)
    names = udf(lambda _: [file.name for file in shipped_folder().iterdir()], "array<string>")
    return spark.range(1).select(names("id")).first()[0]


def large_weights(spark, documents, folder):
    """Broadcast 160 MB of ones, and return their sum as a task computes it."""
    prepare_executors(spark, Journal())
    with open_workspace(spark, folder) as workspace:
        spark_rows = SparkRows(workspace, spark.range(1, numPartitions=1))
        with spark_rows.broadcast(np.ones(20_000_000)) as get_weights:
            return spark_rows.map_sum(lambda _: get_weights().sum())


def remote_session(url, kind=None, *also_refused):
    if kind == "serverless":
        import serverless

        serverless.imitate_serverless()
        serverless.refuse(*also_refused)
    return SparkSession.builder.remote(url).getOrCreate()


if __name__ == "__main__":
    calls, corpus, folder, *remote = sys.argv[1:]
    with ExitStack() as cleanup:
        mount = {"spark.hadoop.fs.viewfs.mounttable.test.link./data": f"file://{folder}/mounted"}
        spark = remote_session(*remote) if remote else LazySession(cleanup, mount).spark
        print(json.dumps(globals()[calls](spark, spark.read.json(corpus), folder)))
