import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from nli_spark.corpus.synthetic import synthetic_essays
from nli_spark.home import home
from nli_spark.session import start_session

PROJECT = Path(__file__).parents[1]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests keep their annotation out of the user's cache, but share its Java and jars."""
    folder = tmp_path_factory.mktemp("home")
    for entry in home().glob("*"):
        if entry.name != "annotations":
            (folder / entry.name).symlink_to(entry)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NLI_SPARK_HOME", str(folder))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield


@pytest.fixture(scope="session")
def mounted(tmp_path_factory):
    """The local folder behind viewfs://test/data, a Hadoop file system that needs no server."""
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
    with start_session(properties) as session:
        yield session


@pytest.fixture(scope="session")
def corpora():
    folder = Path(os.environ.get("NLI_SPARK_CORPORA") or PROJECT.parent / "shared" / "corpora")
    if not folder.is_dir():
        pytest.skip("the real corpora are not here: set NLI_SPARK_CORPORA to their folder")
    return folder


@pytest.fixture(scope="session")
def essays():
    """Synthetic: 20 essays for each of 5 L1s."""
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
def cli(spark, monkeypatch, capsys, tmp_path):
    """Runs the command line in this process, on the tests' session. Gives (status, stdout, stderr)."""
    from functools import partial

    from nli_spark import cli, run

    monkeypatch.setattr(run, "open_run", partial(run.open_run, spark=spark))
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        with pytest.raises(SystemExit) as stop:
            cli.main(list(map(str, arguments)))
        return stop.value.code or 0, *capsys.readouterr()

    return call


@pytest.fixture
def without_java(tmp_path):
    """Runs Python in a fresh process, where starting a JVM is an error."""

    def call(*arguments):
        environment = os.environ | {"SPARK_HOME": str(tmp_path / "no-spark")}
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, env=environment, capture_output=True, text=True, cwd=tmp_path, check=False)

    return call
