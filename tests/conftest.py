"""Fixtures and hooks that all the tests share."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

from nli_spark.corpus.synthetic import synthetic_essays
from nli_spark.runners.spark.session import LazySession
from nli_spark.storage.home import home
from tests.helpers import running

PROJECT = Path(__file__).parents[1]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


MARKS_OF_FIXTURES = {"spark": "spark", "without_java": "process", "corpora": "corpora", "pretrained": "lm"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture in MARKS_OF_FIXTURES.keys() & item.fixturenames:
            item.add_marker(MARKS_OF_FIXTURES[fixture])


def pytest_make_parametrize_id(val, argname):
    """Leave bytes out of test ids: an archive holds a timestamp, and every worker must collect the same ids."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(autouse=True)
def no_spark_without_its_marker(request, monkeypatch):
    """Fail an unmarked test that starts Spark. The version matrix would miss it, and it would slow `make quick`."""
    if not (request.node.get_closest_marker("spark") or request.node.get_closest_marker("slow")):
        monkeypatch.setattr(LazySession, "start", lambda _: pytest.fail("This test starts Spark. Mark it `spark`."))
        monkeypatch.setenv("SPARK_SUBMIT_OPTS", "-XX:+ThisTestNeedsTheMarkerSpark")  # stops a subprocess's JVM


@pytest.fixture(autouse=True)
def no_figures_without_their_marker(request, monkeypatch):
    """Skip figures unless the test is marked `figures`, since drawing takes longer than the rest of a small job."""
    if not request.node.get_closest_marker("figures"):
        monkeypatch.setattr("nli_spark.report.pages._draw", lambda *_: [])


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests' annotations out of the user's cache, but share its Java and jars."""
    folder = tmp_path_factory.mktemp("home")
    for entry in home().glob("*"):
        if entry.name != "annotations":
            (folder / entry.name).symlink_to(entry)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NLI_SPARK_HOME", str(folder))
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """Use one BLAS thread, as a Spark task does.

    On some CPUs more threads round differently, and the tests compare the runners bit for bit.
    """
    with pytest.MonkeyPatch.context() as patch, threadpool_limits(1, "blas"):
        patch.setenv("OPENBLAS_NUM_THREADS", "1")
        yield


@pytest.fixture(scope="session")
def mounted(tmp_path_factory):
    """Return the local folder behind viewfs://test/data, a Hadoop file system that needs no server."""
    return tmp_path_factory.mktemp("mounted")


@pytest.fixture(scope="session")
def spark(mounted, tmp_path_factory):
    properties = {
        "spark.master": "local[2]",
        "spark.sql.shuffle.partitions": "1",
        "spark.local.dir": str(tmp_path_factory.mktemp("spark")),
        "spark.hadoop.fs.viewfs.mounttable.test.link./data": mounted.as_uri(),
        # Tests run many short queries, which never repay the optimising compiler.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m",
    }
    with ExitStack() as cleanup:
        yield LazySession(cleanup, properties).spark


@pytest.fixture(scope="session")
def corpora():
    folder = Path(os.environ.get("NLI_SPARK_CORPORA") or PROJECT.parent / "shared" / "corpora")
    if not folder.is_dir():
        pytest.skip("the real corpora are not here: set NLI_SPARK_CORPORA to their folder")
    return folder


@pytest.fixture(scope="session")
def essays():
    """Return 20 synthetic essays for each of 5 L1s."""
    return synthetic_essays(20, seed=0)


@pytest.fixture
def jsonl(tmp_path):
    def write(rows, name="corpus.jsonl"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return str(path)

    return write


@pytest.fixture
def shared_session(request, monkeypatch, no_spark_without_its_marker):
    """Give the tests' session to any job that needs Spark. The session is not started until then."""
    if not (request.node.get_closest_marker("spark") or request.node.get_closest_marker("slow")):
        return
    start = LazySession.start

    def start_shared(lazy_session):
        if "spark.local.dir" in lazy_session.properties:  # the tests' session itself
            return start(lazy_session)
        lazy_session.session = request.getfixturevalue("spark")
        return None

    monkeypatch.setattr(LazySession, "start", start_shared)


@pytest.fixture(params=["local", pytest.param("spark", marks=pytest.mark.spark)])
def runner(request):
    """Return the options that select each runner. On Spark, even a small input is read by the executors."""
    return ["--runner", request.param, *["--set", "read.driver_mb=0"] * (request.param == "spark")]


@pytest.fixture
def cli(shared_session, monkeypatch, capsys, tmp_path):
    """Return a function that runs the command line in this process and returns (status, stdout, stderr)."""
    from nli_spark import cli

    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        with pytest.raises(SystemExit) as system_exit:
            cli.main(list(map(str, arguments)))
        return system_exit.value.code or 0, *capsys.readouterr()

    return call


@pytest.fixture
def without_java(tmp_path):
    """Return a function that runs Python in a new process, where Java is missing and importing PySpark is an error."""
    (tmp_path / "no-spark").mkdir()
    for name in ("pyspark", "py4j"):
        (tmp_path / "no-spark" / f"{name}.py").write_text(f"raise SystemExit('{name} was imported')")

    def call(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "no-spark"), "PATH": "", "JAVA_HOME": ""}
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, env=environment, capture_output=True, text=True, cwd=tmp_path, check=False)

    return call


@pytest.fixture
def folder(tmp_path):
    """Return a function that writes {name: content} as files, in a folder whose name has special characters."""

    def write(files):
        root = tmp_path / "my corpus [v2] 100%"
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return root

    return write


@pytest.fixture
def read(shared_session):
    """Return a function that loads a corpus as every job does.

    It returns the documents without their empty fields, and sets `read.journal` and `read.corpus`.
    """

    def load(corpus, settings=None, on_executors=False):
        overrides = {"corpus": corpus if isinstance(corpus, list) else str(corpus)}
        overrides |= {"runner": "spark", "read.driver_mb": 0} if on_executors else {}
        with running("inspect", overrides | (settings or {})) as run:
            loaded = run.corpus(labelled=False)
            texts = {
                (name, row["key"]): row["text"]
                for name, rows in loaded.rows.items()
                for row in rows.collect().to_pylist()
            }
        load.journal, load.corpus, catalog = run.journal, loaded, loaded.catalog
        fields = ["id", "l1", "author", "prompt", "level", "split", "fold", "l2"]
        documents = [
            {name: catalog[name][row] for name in fields if catalog[name][row]}
            | {"text": texts[catalog["source"][row], catalog["key"][row]]}
            for row in range(len(catalog))
        ]
        return sorted(documents, key=lambda document: document["id"])

    return load
