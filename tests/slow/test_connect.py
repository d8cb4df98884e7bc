"""A real Spark Connect server, whose Python has no nli-spark but the one that the client sends."""

import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.slow.services import SPARK_HOME, free_port, java, python_without_site, service

pytestmark = pytest.mark.slow


@pytest.mark.lm
def test_the_api_gives_the_results_of_a_classic_session(essays, jsonl, tmp_path):
    def results(name, *remote):
        command = [sys.executable, Path(__file__).with_name("api_calls.py"), corpus, tmp_path / name, *remote]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

    corpus, port = jsonl(essays), free_port()
    java()
    for name in ("remote", "classic"):
        (tmp_path / name).mkdir()
    properties = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.hadoop.fs.viewfs.mounttable.test.link./data": (tmp_path / "remote").as_uri(),
    }
    server = [SPARK_HOME / "bin" / "spark-submit", "--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    options = [word for key, value in properties.items() for word in ("--conf", f"{key}={value}")]
    python = str(python_without_site(tmp_path / "python", sysconfig.get_path("purelib")))
    with service(
        [*server, *options],
        tmp_path / "log",
        "Spark Connect server started",
        PYSPARK_PYTHON=python,
        PYTHONPATH="",
        SPARK_HOME=str(SPARK_HOME),
    ):
        remote = results("remote", f"sc://127.0.0.1:{port}")
    assert remote | {"refusals": []} == results("classic")
    files, annotator = remote["refusals"]
    assert "Spark Connect gives no access to the cluster's files" in files
    assert "Spark NLP cannot be used over Spark Connect" in annotator
