"""Tests the API on a real Spark Connect server, whose Python has nli-spark only if the client sends it."""

import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from tempfile import mkdtemp
from types import SimpleNamespace

import pytest

from tests.slow.services import PROJECT, SPARK_HOME, free_port, java, python_without_site, service

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Start the server, and yield its `url` and a folder `site` that is on its Python's path."""
    folder, port = tmp_path_factory.mktemp("connect"), free_port()
    java()
    for name in ("mounted", "site"):
        (folder / name).mkdir()
    properties = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.hadoop.fs.viewfs.mounttable.test.link./data": (folder / "mounted").as_uri(),
    }
    launch = [SPARK_HOME / "bin" / "spark-submit", "--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    options = [word for key, value in properties.items() for word in ("--conf", f"{key}={value}")]
    python = str(python_without_site(folder / "python", sysconfig.get_path("purelib"), str(folder / "site")))
    with service(
        [*launch, *options],
        folder / "log",
        "Spark Connect server started",
        PYSPARK_PYTHON=python,
        PYTHONPATH="",
        SPARK_HOME=str(SPARK_HOME),
    ):
        yield SimpleNamespace(url=f"sc://127.0.0.1:{port}", site=folder / "site")


@pytest.fixture(scope="module")
def call_api(essays, tmp_path_factory):
    """Return a function that runs a function of api_calls.py in a new session: a classic one, unless given a server."""
    root = tmp_path_factory.mktemp("calls")

    def call(calls, *session, corpus=essays):
        folder = Path(mkdtemp(dir=root))
        (folder / "mounted").mkdir()
        (file := folder / "corpus.jsonl").write_text("".join(json.dumps(row) + "\n" for row in corpus))
        command = [sys.executable, Path(__file__).with_name("api_calls.py"), calls, file, folder, *session]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=900).stdout)

    return call


@pytest.fixture(scope="module")
def classic_results(call_api):
    return call_api("jobs")


@pytest.mark.parametrize("kind", ["plain", "serverless"])
def test_the_api_gives_the_same_results_as_in_a_classic_session(server, call_api, classic_results, kind):
    assert call_api("jobs", server.url, kind) == classic_results


@pytest.mark.lm
def test_a_language_model_gives_the_same_results_as_in_a_classic_session(server, call_api):
    assert call_api("language_model", server.url) == call_api("language_model")


def test_cluster_paths_and_spark_nlp_are_refused(server, call_api):
    files, annotator = call_api("unsupported_on_connect", server.url)
    assert "Spark Connect gives no access to the cluster's files" in files
    assert "Spark NLP cannot be used over Spark Connect" in annotator


def test_a_long_shared_passage_is_fully_mined_when_the_session_refuses_caching(server, call_api):
    passage = " ".join(first + second for first in "bcdfg" for second in "aeiouyhj")
    corpus = [{"id": name, "text": f"{name} {passage} {name}", "l1": "German"} for name in ("one", "two")]
    tables = call_api("every_level_joined", server.url, "serverless", corpus=corpus)
    assert len(tables[0]) == 40 * 41 // 2
    assert tables == call_api("ngrams", corpus=corpus)


def test_files_shipped_from_the_client_reach_a_task(server, call_api):
    assert call_api("shipping", server.url, "serverless") == ["api_calls.py"]


def test_a_session_without_local_checkpoints_is_refused_with_the_reason(server, call_api):
    assert "refuses localCheckpoint" in call_api("words", server.url, "serverless", "localCheckpoint")


def test_a_server_that_refuses_artifacts_needs_the_same_package_version_installed(server, call_api):
    session, copy = [server.url, "serverless", "addArtifacts"], server.site / "nli_spark"
    assert "with addArtifacts, and the server's Python has no copy" in call_api("words", *session)
    shutil.copytree(PROJECT / "nli_spark", copy)
    try:
        assert call_api("words", *session) == call_api("words")
        assert "refuses addArtifacts, by which the-weights" in call_api("shipping", *session)
        (copy / "text" / "words.py").write_text("")
        assert "with addArtifacts, and the server's Python has another version" in call_api("words", *session)
    finally:
        shutil.rmtree(copy)


def test_weights_larger_than_the_message_limit_reach_the_tasks(server, call_api):
    assert call_api("large_weights", server.url) == 20_000_000
