"""Tests jobs whose paths are all on s3a://, against MinIO on the loopback."""

import json
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from pyarrow.fs import FileSelector, S3FileSystem

from nli_spark.corpus.synthetic import synthetic_essays
from tests.slow.object_store import object_store
from tests.slow.services import free_port, kill_tree

pytestmark = pytest.mark.slow

COMPETING_WRITERS_SCRIPT = """
import json, sys
from contextlib import ExitStack
from nli_spark.registry.store import Registry
from nli_spark.runners.spark.session import LazySession
with ExitStack() as cleanup:
    registry = Registry(LazySession(cleanup, json.loads(sys.argv[1])).locate("s3a://bucket/team/rivals"))
    registry.create()
    state = registry.read_state()
    # Make both writers find the entry's number unused, as they would if they checked at the same moment.
    location, exists = type(registry.root), type(registry.root).exists
    location.exists = lambda self: exists(self) and bool(sys.exc_info()[0] or self.parent.name != "log")
    appended = [registry.append(state.replace(hold=hold), {}) for hold in (True, False)]
    print(json.dumps([*appended, registry.read_state().hold]))
"""


@contextmanager
def occupy_ipv6_port(port):
    """Occupy the port on ::1, where MinIO would otherwise listen too, whatever address it is given."""
    with ExitStack() as stack:
        with suppress(OSError):  # no IPv6
            stack.enter_context(socket.socket(socket.AF_INET6)).bind(("::1", port))
        yield


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("minio"), free_port()
    with occupy_ipv6_port(port), object_store(folder / "log", port) as minio:
        files = S3FileSystem(**minio.client)
        files.create_dir("bucket")
        yield SimpleNamespace(files=files, properties=minio.properties)


def run(store, *job, kill_at=None):
    """Run a job, return its exit status and output, and kill any process that it leaves running."""
    program = [Path(__file__).with_name("dying.py"), kill_at] if kill_at else ["-m", "nli_spark"]
    settings = [f"--set={key}={value}" for key, value in store.properties.items()]
    process = psutil.Popen(
        [sys.executable, *program, *job, *settings], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    try:
        output = process.communicate()[0]
        return process.returncode, output
    finally:
        kill_tree(process)


def test_retraining_survives_a_kill_and_rolls_back_with_every_path_on_the_store(store, essays):
    def put(name, rows):
        with store.files.open_output_stream(f"bucket/team/{name}") as file:
            file.write("".join(json.dumps(row) + "\n" for row in rows).encode())

    def run_successfully(*job):
        status, output = run(store, *job)
        assert status == 0, output

    def predictions():
        run_successfully(
            "predict",
            f"{team}/new.jsonl",
            "--model",
            registry,
            "--out",
            f"{team}/out/a.csv",
            "--overwrite",
            *folder_options,
        )
        return store.files.open_input_stream("bucket/team/out/a.csv").read()

    team = "s3a://bucket/team"
    registry, folder_options = f"{team}/registry", ["--scratch", f"{team}/scratch", "--cache", f"{team}/cache"]
    retrain = ["retrain", f"{team}/essays", "--registry", registry, *folder_options, "--set", "read.driver_mb=0"]
    put("new.jsonl", synthetic_essays(2, 9))
    put("essays/first.jsonl", essays)
    run_successfully(*retrain, "--recipe", "bykh2012", "--set", "stream=ocpos")
    before = predictions()

    put("essays/second.jsonl", synthetic_essays(20, 1, "second"))
    assert run(store, *retrain, kill_at="Recording")[0] == -signal.SIGKILL
    assert predictions() == before
    run_successfully(*retrain)
    assert predictions() != before
    run_successfully("rollback", "--registry", registry)
    assert predictions() == before


def test_no_temporary_files_are_written_outside_a_new_output_folder(store, essays, jsonl):
    assert run(store, "ngrams", jsonl(essays), "--out", "s3a://bucket/new/ngrams", kill_at="Writing")[0] < 0
    assert {entry.base_name for entry in store.files.get_file_info(FileSelector("bucket"))} - {"team"} == {"new"}


def test_only_one_of_two_competing_writers_appends_the_next_log_entry(store):
    process = subprocess.run(
        [sys.executable, "-c", COMPETING_WRITERS_SCRIPT, json.dumps(store.properties)],
        stdout=subprocess.PIPE,
        check=True,
    )
    first_succeeded, second_succeeded, hold = json.loads(process.stdout)
    assert first_succeeded is True
    assert second_succeeded is False
    assert hold is True
