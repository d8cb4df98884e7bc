"""Tests that failures in Spark and Hadoop become short, readable errors."""

import pytest

from nli_spark.runners.spark.failures import SparkError, readable_spark_errors
from nli_spark.runners.spark.hadoop import HadoopLocation


def test_a_jvm_exception_becomes_a_readable_spark_error(spark):
    with pytest.raises(SparkError, match="FileNotFoundException"), readable_spark_errors():
        spark._jvm.java.io.FileInputStream("/no/such/file")


def test_a_failed_task_is_reported_in_one_line_with_its_cause(spark):
    def fail(batches):
        raise ZeroDivisionError("no good")

    with pytest.raises(SparkError) as raised, readable_spark_errors():
        spark.range(1).mapInArrow(fail, "id long").collect()
    assert str(raised.value) == "Spark failed: ZeroDivisionError: no good"


def test_a_hadoop_failure_is_raised_as_a_one_line_os_error(spark):
    with pytest.raises(OSError, match="does not exist: /outside") as raised:
        HadoopLocation("viewfs://test/outside/the/mount", spark).make_folder()
    assert "\n" not in str(raised.value)
