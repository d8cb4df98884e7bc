"""What must hold on every version of Spark, and beside other users of a session."""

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
def test_smoke_each_row_goes_to_the_partition_of_its_number(spark, count):
    rows = versions.repartition_by_id(spark.range(count), count, F.col("id").cast("int")).select(
        "id", F.spark_partition_id()
    )
    assert sorted(map(tuple, rows.collect())) == [(number, number) for number in range(count)]


@pytest.mark.parametrize("rows", [0, 2])
def test_smoke_a_table_keeps_its_nulls_and_types_through_spark(spark, rows):
    table = pa.table({"n": pa.array([2**53 + 1, None]), "list": [[1.5], None], "bytes": [b"\0", None]}).slice(0, rows)
    assert versions.to_arrow(versions.from_arrow(spark, table)).equals(table)


def test_an_unsupported_version_gets_one_line():
    for version in ("3.5.5-amzn-1", "4.3.0.dev1"):
        installed.require_supported(version)
    for version in ("3.4.4", "5.0.0"):
        with pytest.raises(nli_spark.InputError, match=f"runs on Spark 3.5 to 4.x, and this is {version}"):
            installed.require_supported(version)


def test_a_spark_home_of_another_version_is_named(monkeypatch, tmp_path):
    (tmp_path / "jars").mkdir()
    (tmp_path / "jars" / "spark-core_2.13-4.99.1.jar").touch()
    monkeypatch.setenv("SPARK_HOME", str(tmp_path))
    with pytest.raises(nli_spark.InputError, match=r"SPARK_HOME has Spark 4\.99\.1, and Python has PySpark"):
        installed.require_matching_pyspark()


@pytest.mark.process
@pytest.mark.parametrize("launcher", [[], ["bin/spark-submit"]], ids=["pyspark-client", "databricks-connect"])
@pytest.mark.parametrize("program", [["nli_spark"], ["nli_spark.cli.submit", "."]], ids=["command", "submit"])
def test_a_pyspark_that_is_only_a_client_is_named(tmp_path, essays, jsonl, launcher, program):
    whole, client = Path(find_spark_home.__file__).parent, tmp_path / "site" / "pyspark"
    (client / "bin").mkdir(parents=True)
    shutil.copy(find_spark_home.__file__, client)  # a link would lead it to the whole Spark
    modules = {entry.name for entry in whole.iterdir()} - {"bin", "jars", "find_spark_home.py", "__pycache__"}
    for name in [*modules, *launcher]:
        (client / name).symlink_to(whole / name)
    variables = {key: value for key, value in os.environ.items() if key != "SPARK_HOME"}
    variables["PYTHONPATH"] = os.pathsep.join([str(client.parent), str(Path(nli_spark.__file__).parents[1])])
    command = [sys.executable, "-m", *program, "train", jsonl(essays), "--model", "model", "--runner", "spark"]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, cwd=tmp_path, check=False)
    assert (done.returncode, "This PySpark is only a client" in done.stderr) == (2, True), done.stderr


def test_a_client_that_has_its_vendors_version_leaves_the_choice_to_the_server(spark, monkeypatch):
    monkeypatch.setattr("pyspark.__version__", "16.4.1")
    major, minor = installed.major_minor(spark.version)
    own = spark.newSession()
    assert [versions.is_before(own, major, minor), versions.is_before(own, major, minor + 1)] == [False, True]


def test_calls_that_overlap_leave_the_settings_as_they_were(spark):
    def settings():
        return dict(spark.sql("SET").collect())

    before, first, second = settings(), ExitStack(), ExitStack()
    one, other = (stack.enter_context(open_workspace(spark, None)) for stack in (first, second))
    other.set_partitions_for(10**7)
    during = settings()
    first.close()
    assert (settings(), one.partitions) == (during, 2)
    second.close()
    assert settings() == before != during


def test_with_dynamic_allocation_the_cores_that_may_come_count(spark):
    own = spark.newSession()
    own.conf.set("spark.sql.legacy.setCommandRejectsSparkCoreConfs", "false")
    for key, value in {
        "dynamicAllocation.enabled": "true",
        "dynamicAllocation.maxExecutors": "6",
        "executor.cores": "4",
    }.items():
        own.conf.set(f"spark.{key}", value)
    assert (usable_cores(spark), usable_cores(own)) == (2, 24)


def test_annotation_needs_no_success_marker_from_spark(spark, cli, essays, jsonl):
    spark.conf.set(key := "mapreduce.fileoutputcommitter.marksuccessfuljobs", "false")
    try:
        assert cli("annotate", jsonl(essays[:3]), "--out", "out", "--conllu", "--cache", "cache", *ON_EXECUTORS)[0] == 0
    finally:
        spark.conf.unset(key)
    assert Path("out/corpus.conllu").read_text().count("# newdoc") == 3


@pytest.mark.process
def test_the_package_imports_where_there_is_no_sighup():
    missing = [name for name in ("SIGHUP", "SIGKILL", "SIGUSR1") if hasattr(signal, name)]
    removal = f"import signal, psutil, joblib; [delattr(signal, name) for name in {missing}]"
    code = f"{removal}; import nli_spark.api, nli_spark.cli"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
