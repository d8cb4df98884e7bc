"""Makes a Spark Connect client refuse what a serverless session of Databricks does, with the same errors."""

import sys

from pyspark.errors.exceptions.connect import AnalysisException
from pyspark.sql.connect.conf import RuntimeConf
from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.session import SparkSession

ALLOWED_SETTINGS = {
    "spark.databricks.execution.timeout",
    "spark.sql.ansi.enabled",
    "spark.sql.files.maxPartitionBytes",
    "spark.sql.legacy.timeParserPolicy",
    "spark.sql.session.timeZone",
    "spark.sql.shuffle.partitions",
}


def refuse_settings():
    def guarded(method):
        def call(conf, key, *arguments):
            # PySpark reads a few settings for itself, which a vendor's client knows not to ask for.
            if key in ALLOWED_SETTINGS or sys._getframe(1).f_globals["__name__"].startswith("pyspark."):
                return method(conf, key, *arguments)
            raise AnalysisException(f"[CONFIG_NOT_AVAILABLE] Configuration {key} is not available. SQLSTATE: 42K0I")

        return call

    for name in ("get", "set", "unset"):
        setattr(RuntimeConf, name, guarded(getattr(RuntimeConf, name)))


def refuse(*names):
    """Make these DataFrame or SparkSession methods raise the error that a serverless session does."""

    def refusing(name):
        def call(*_, **__):
            raise AnalysisException(
                f"[NOT_SUPPORTED_WITH_SERVERLESS] {name} is not supported on serverless compute. SQLSTATE: 0A000"
            )

        return call

    for name in names:
        setattr(DataFrame if hasattr(DataFrame, name) else SparkSession, name, refusing(name))


def imitate_serverless():
    refuse_settings()
    refuse("cache", "persist", "unpersist", "checkpoint")
