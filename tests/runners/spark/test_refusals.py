"""Tests the handling of managed Spark sessions that refuse some settings and operations."""

import pytest
from pyspark.errors import AnalysisException, PythonException
from pyspark.sql.conf import RuntimeConfig

from nli_spark import InputError
from nli_spark.runners.spark import shipped_files, versions, workspace
from nli_spark.runners.spark.restrictions import fail_if_refused, skip_if_refused
from nli_spark.runners.spark.workspace import open_workspace

REFUSALS = {
    "CONFIG_NOT_AVAILABLE": "[CONFIG_NOT_AVAILABLE.WITHOUT_SUGGESTION] Configuration a.b is not available.",
    "NOT_SUPPORTED_WITH_SERVERLESS": "[NOT_SUPPORTED_WITH_SERVERLESS] PERSIST TABLE is not supported.",
    "UNIMPLEMENTED": "<_InactiveRpcError of RPC that terminated with:\n\tstatus = StatusCode.UNIMPLEMENTED\n",
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_a_refused_operation_is_skipped_if_optional_and_reported_if_required(reason):
    with skip_if_refused("this"):
        raise AnalysisException(REFUSALS[reason])
    with pytest.raises(InputError, match=rf"refuses this \({reason}\)\. Use a cluster"), fail_if_refused("this"):
        raise AnalysisException(REFUSALS[reason])


@pytest.mark.parametrize("guard", [skip_if_refused, fail_if_refused])
def test_a_failed_task_is_not_mistaken_for_a_refused_operation(guard):
    with pytest.raises(PythonException), guard("this"):
        raise PythonException("An exception was thrown from the Python worker: [NOT_SUPPORTED] no good")


@pytest.mark.parametrize("method", ["get", "set"])
def test_a_session_that_refuses_every_setting_is_left_unchanged(spark, monkeypatch, method):
    def refuse(*_):
        raise AnalysisException(REFUSALS["CONFIG_NOT_AVAILABLE"])

    session = spark.newSession()
    before = session.sql("SET").collect()
    with monkeypatch.context() as patch:
        patch.setattr(RuntimeConfig, method, refuse)
        with open_workspace(session, None) as job_workspace:
            job_workspace.set_partitions_for(10**7)
    assert job_workspace.partitions == 6
    assert session.sql("SET").collect() == before


def test_a_server_with_a_different_hash_partitioning_is_refused(spark, monkeypatch):
    monkeypatch.setattr(workspace, "is_connect", lambda _: True)
    monkeypatch.setattr(versions, "is_before", lambda _, *version: version == (4, 1))
    monkeypatch.setattr(workspace, "batch_limits", lambda _: {})
    with open_workspace(spark, None):
        pass
    monkeypatch.setattr(versions, "_partition_keys", lambda count: list(range(count)))
    with pytest.raises(InputError, match="does not put rows in the partitions"), open_workspace(spark, None):
        pass


def test_a_shipped_file_that_never_reached_a_task_is_named_in_the_error(spark):
    with pytest.raises(InputError, match="accepted the-weights, but did not pass it on to its tasks"):
        shipped_files._shipped_path("the-weights")
