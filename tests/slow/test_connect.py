"""A real Spark Connect server, whose Python has no nli-spark but the one that the client sends."""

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
    """Its `url`, and a folder `site` on its Python's path."""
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
def results(essays, tmp_path_factory):
    """Of a function of api_calls.py, in a new session. That is a classic one unless a server is given."""
    root = tmp_path_factory.mktemp("calls")

    def of(calls, *session, corpus=essays):
        folder = Path(mkdtemp(dir=root))
        (folder / "mounted").mkdir()
        (file := folder / "corpus.jsonl").write_text("".join(json.dumps(row) + "\n" for row in corpus))
        command = [sys.executable, Path(__file__).with_name("api_calls.py"), calls, file, folder, *session]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=900).stdout)

    return of


@pytest.fixture(scope="module")
def classic(results):
    return results("jobs")


@pytest.mark.parametrize("kind", ["plain", "serverless"])
def test_the_api_gives_the_results_of_a_classic_session(server, results, classic, kind):
    assert results("jobs", server.url, kind) == classic


@pytest.mark.lm
def test_a_language_model_gives_the_results_of_a_classic_session(server, results):
    assert results("language_model", server.url) == results("language_model")


def test_the_clusters_files_and_spark_nlp_are_refused(server, results):
    files, annotator = results("beyond_connect", server.url)
    assert "Spark Connect gives no access to the cluster's files" in files
    assert "Spark NLP cannot be used over Spark Connect" in annotator


def test_without_a_cache_a_long_shared_passage_is_mined_to_its_end(server, results):
    passage = " ".join(first + second for first in "bcdfg" for second in "aeiouyhj")
    corpus = [{"id": name, "text": f"{name} {passage} {name}", "l1": "German"} for name in ("one", "two")]
    found = results("every_level_joined", server.url, "serverless", corpus=corpus)
    assert len(found[0]) == 40 * 41 // 2
    assert found == results("ngrams", corpus=corpus)


def test_a_folder_of_the_clients_reaches_a_task(server, results):
    assert results("shipping", server.url, "serverless") == ["api_calls.py"]


def test_a_session_without_local_checkpoints_is_refused_by_name(server, results):
    assert "refuses localCheckpoint" in results("words", server.url, "serverless", "localCheckpoint")


def test_a_server_that_takes_no_files_needs_this_very_package(server, results):
    session, copy = [server.url, "serverless", "addArtifacts"], server.site / "nli_spark"
    assert "by addArtifacts, and its Python has none" in results("words", *session)
    shutil.copytree(PROJECT / "nli_spark", copy)
    try:
        assert results("words", *session) == results("words")
        assert "refuses addArtifacts, by which the-weights" in results("shipping", *session)
        (copy / "text" / "words.py").write_text("")
        assert "by addArtifacts, and its Python has another version" in results("words", *session)
    finally:
        shutil.rmtree(copy)


def test_weights_that_outgrow_a_message_reach_the_tasks(server, results):
    assert results("large_weights", server.url) == 20_000_000
