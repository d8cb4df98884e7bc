"""Tests concurrent writes from a Spark workspace."""

import pytest

from nli_spark.runners.spark.workspace import open_workspace


@pytest.fixture
def workspace(spark, tmp_path):
    with open_workspace(spark, str(tmp_path)) as opened:
        yield opened


def test_concurrent_writes_stay_in_the_callers_job_group(spark, workspace):
    context, folders = spark.sparkContext, [workspace.scratch / name for name in "ab"]
    context.setLocalProperty("spark.jobGroup.id", "together")
    try:
        workspace.write_concurrently((spark.range(2), folders[0]), (spark.range(3), folders[1]))
    finally:
        context.setLocalProperty("spark.jobGroup.id", None)
    assert [spark.read.parquet(folder.uri).count() for folder in folders] == [2, 3]
    context._jsc.sc().listenerBus().waitUntilEmpty()
    assert len(context.statusTracker().getJobIdsForGroup("together")) == 2


def test_a_failure_in_one_of_two_concurrent_writes_is_raised(spark, workspace):
    failing = spark.range(1).selectExpr("string(raise_error('no good')) AS cell")
    with pytest.raises(Exception, match="no good"):
        workspace.write_concurrently((spark.range(2), workspace.scratch / "a"), (failing, workspace.scratch / "b"))
