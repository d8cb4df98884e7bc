"""Prints what some calls of the API give on a session.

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

JOINING = {"mining.finish_below": 4000}


def rows(frame):
    return sorted(map(str, frame.collect()))


def refusal(call):
    try:
        call()
    except nli_spark.InputError as error:
        return str(error)


def jobs(spark, documents, folder):
    model = nli_spark.train(spark, documents, out=f"{folder}/model", settings=JOINING)
    tagged = nli_spark.train(
        spark, documents, recipe="bykh2012", settings={"stream": "pos", "cache": f"{folder}/cache"}
    )
    mined = nli_spark.mine_ngrams(spark, documents, out=f"{folder}/ngrams", settings=JOINING)
    by_uri = nli_spark.mine_ngrams(spark, documents, out=f"viewfs://test/data/{Path(folder).name}", max_n=2)
    large = {"fitting.engine": "spark-ml", "learner.max_iter": 5, "filter.labels": model.labels[:2]}
    Pipeline(stages=[NativeLanguageEstimator(labelCol="l1", recipe="bykh2012")]).fit(documents).save(f"{folder}/stages")
    return {
        "predict": rows(nli_spark.predict(spark, documents, f"{folder}/model")),
        "tagged": rows(nli_spark.predict(spark, documents, tagged)),
        "ngrams": [rows(table) for table in (*mined, *by_uri)],
        "files": nli_spark.load_vectors(f"{folder}/ngrams").matrix.sum().item(),
        "evaluate": nli_spark.evaluate(spark, documents, settings={"protocol.folds": 2}).predictions,
        "spark-ml": rows(
            nli_spark.predict(
                spark, documents, nli_spark.train(spark, documents, recipe="bykh2012", settings=large)
            ).select("id", "predicted")
        ),
        "stage": rows(PipelineModel.load(f"{folder}/stages").transform(documents)),
    }


def language_model(spark, documents, folder):
    small = {"language_model": "sentence-transformers/all-MiniLM-L6-v2", "cache": f"{folder}/cache"}
    model = nli_spark.train(spark, documents, recipe="best-lm", settings=small)
    return rows(nli_spark.predict(spark, documents, model).select("id", "ranking"))


def ngrams(spark, documents, folder, settings=None):
    return [rows(table) for table in nli_spark.mine_ngrams(spark, documents, out=f"{folder}/all", settings=settings)]


def every_level_joined(spark, documents, folder):
    return ngrams(spark, documents, folder, {"mining.finish_below": 0})


def beyond_connect(spark, documents, folder):
    spark_nlp = {"stream": "pos", "recipe": "bykh2012", "annotator": {"kind": "spark-nlp", "model": "x"}}
    return [
        refusal(lambda: nli_spark.train(spark, documents, out="viewfs://test/data/model")),
        refusal(lambda: nli_spark.train(spark, documents, settings=spark_nlp)),
    ]


def words(spark, documents, folder):
    """Its refusal, or else the words that recur."""
    try:
        return rows(nli_spark.mine_ngrams(spark, documents, out=f"{folder}/words", max_n=1).ngrams)
    except nli_spark.InputError as error:
        return str(error)


def shipping(spark, documents, folder):
    """Its refusal, or else the names of the files that a task has been sent."""
    prepare_executors(spark, Journal())
    try:
        sent = ship(spark, [Path(__file__)], "the-weights")
    except nli_spark.InputError as error:
        return str(error)
    names = udf(lambda _: [file.name for file in sent().iterdir()], "array<string>")
    return spark.range(1).select(names("id")).first()[0]


def large_weights(spark, documents, folder):
    """The sum of 160 MB of ones, as a task finds it."""
    prepare_executors(spark, Journal())
    with open_workspace(spark, folder) as workspace:
        rows = SparkRows(workspace, spark.range(1, numPartitions=1))
        with rows.broadcast(np.ones(20_000_000)) as shared:
            return rows.map_sum(lambda _: shared().sum())


def session_at(url, kind=None, *also_refused):
    if kind == "serverless":
        import serverless

        serverless.be_serverless()
        serverless.refuse(*also_refused)
    return SparkSession.builder.remote(url).getOrCreate()


if __name__ == "__main__":
    calls, corpus, folder, *remote = sys.argv[1:]
    with ExitStack() as cleanup:
        mount = {"spark.hadoop.fs.viewfs.mounttable.test.link./data": f"file://{folder}/mounted"}
        spark = session_at(*remote) if remote else LazySession(cleanup, mount).spark
        print(json.dumps(globals()[calls](spark, spark.read.json(corpus), folder)))
