"""Tests behaviour that must hold on every version of Spark, and when a session is shared with other users."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pytest
from pyspark import find_spark_home
from pyspark.sql import functions as F

import nli_spark
from nli_spark.runners.spark import installed, versions
from nli_spark.runners.spark.cluster import usable_cores
from nli_spark.runners.spark.workspace import open_workspace
from tests.helpers import ON_EXECUTORS


@pytest.mark.parametrize("count", [1, 7])
def test_smoke_repartition_by_id_sends_each_row_to_the_requested_partition(spark, count):
    rows = versions.repartition_by_id(spark.range(count), count, F.col("id").cast("int")).select(
        "id", F.spark_partition_id()
    )
    assert sorted(map(tuple, rows.collect())) == [(number, number) for number in range(count)]


@pytest.mark.parametrize("rows", [0, 2])
def test_smoke_a_table_keeps_its_nulls_and_types_through_spark(spark, rows):
    table = pa.table({"n": pa.array([2**53 + 1, None]), "list": [[1.5], None], "bytes": [b"\0", None]}).slice(0, rows)
    assert versions.to_arrow(versions.from_arrow(spark, table)).equals(table)


def test_an_unsupported_spark_version_is_refused():
    for version in ("3.5.5-amzn-1", "4.3.0.dev1"):
        installed.require_supported(version)
    for version in ("3.4.4", "5.0.0"):
        with pytest.raises(nli_spark.InputError, match=f"runs on Spark 3.5 to 4.x, and this is {version}"):
            installed.require_supported(version)


def test_a_spark_home_that_does_not_match_pyspark_is_refused(monkeypatch, tmp_path):
    (tmp_path / "jars").mkdir()
    (tmp_path / "jars" / "spark-core_2.13-4.99.1.jar").touch()
    monkeypatch.setenv("SPARK_HOME", str(tmp_path))
    with pytest.raises(nli_spark.InputError, match=r"SPARK_HOME has Spark 4\.99\.1, and Python has PySpark"):
        installed.require_matching_pyspark()


@pytest.mark.process
@pytest.mark.parametrize("launcher", [[], ["bin/spark-submit"]], ids=["pyspark-client", "databricks-connect"])
@pytest.mark.parametrize("program", [["nli_spark"], ["nli_spark.cli.submit", "."]], ids=["command", "submit"])
def test_a_client_only_pyspark_is_refused(tmp_path, essays, jsonl, launcher, program):
    full_install, client = Path(find_spark_home.__file__).parent, tmp_path / "site" / "pyspark"
    (client / "bin").mkdir(parents=True)
    shutil.copy(find_spark_home.__file__, client)  # a symlink would resolve to the full installation
    modules = {entry.name for entry in full_install.iterdir()} - {"bin", "jars", "find_spark_home.py", "__pycache__"}
    for name in [*modules, *launcher]:
        (client / name).symlink_to(full_install / name)
    environment = {key: value for key, value in os.environ.items() if key != "SPARK_HOME"}
    environment["PYTHONPATH"] = os.pathsep.join([str(client.parent), str(Path(nli_spark.__file__).parents[1])])
    command = [sys.executable, "-m", *program, "train", jsonl(essays), "--model", "model", "--runner", "spark"]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, cwd=tmp_path, check=False)
    assert process.returncode == 2, process.stderr
    assert "This PySpark is only a client" in process.stderr


def test_the_server_version_is_used_when_the_client_has_a_vendor_version_number(spark, monkeypatch):
    monkeypatch.setattr("pyspark.__version__", "16.4.1")
    major, minor = installed.major_minor(spark.version)
    session = spark.newSession()
    assert not versions.is_before(session, major, minor)
    assert versions.is_before(session, major, minor + 1)


def test_overlapping_workspaces_restore_the_session_settings(spark):
    def settings():
        return dict(spark.sql("SET").collect())

    before, first, second = settings(), ExitStack(), ExitStack()
    first_workspace, second_workspace = (stack.enter_context(open_workspace(spark, None)) for stack in (first, second))
    second_workspace.set_partitions_for(10**7)
    during = settings()
    first.close()
    assert settings() == during
    assert first_workspace.partitions == 2
    second.close()
    assert settings() == before
    assert during != before


def test_usable_cores_include_executors_that_dynamic_allocation_may_add(spark):
    session = spark.newSession()
    session.conf.set("spark.sql.legacy.setCommandRejectsSparkCoreConfs", "false")
    for key, value in {
        "dynamicAllocation.enabled": "true",
        "dynamicAllocation.maxExecutors": "6",
        "executor.cores": "4",
    }.items():
        session.conf.set(f"spark.{key}", value)
    assert usable_cores(spark) == 2
    assert usable_cores(session) == 24


def test_annotation_needs_no_success_marker_from_spark(spark, cli, essays, jsonl):
    spark.conf.set(key := "mapreduce.fileoutputcommitter.marksuccessfuljobs", "false")
    try:
        assert cli("annotate", jsonl(essays[:3]), "--out", "out", "--conllu", "--cache", "cache", *ON_EXECUTORS)[0] == 0
    finally:
        spark.conf.unset(key)
    assert Path("out/corpus.conllu").read_text().count("# newdoc") == 3


@pytest.mark.process
def test_the_package_imports_on_a_platform_without_sighup():
    missing = [name for name in ("SIGHUP", "SIGKILL", "SIGUSR1") if hasattr(signal, name)]
    removal = f"import signal, psutil, joblib; [delattr(signal, name) for name in {missing}]"
    code = f"{removal}; import nli_spark.api, nli_spark.cli"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
