"""Tests the local runner's pool of worker processes."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures.process import BrokenProcessPool

import psutil
import pyarrow as pa
import pytest

from nli_spark.errors import InputError
from nli_spark.runners.local.rows import LocalRows
from nli_spark.runners.local.workers import Workers

pytestmark = pytest.mark.process

SCHEMA = pa.schema([("number", pa.int64()), ("process", pa.int64())])


@pytest.fixture
def workers(tmp_path):
    pool = Workers(2, str(tmp_path))
    yield pool
    pool.stop()


@pytest.mark.parametrize(("seconds", "uses_workers"), [(0, False), (0.25, True)])
def test_only_slow_work_goes_to_the_workers_and_rows_keep_their_order(workers, tmp_path, seconds, uses_workers):
    def add_process_id(batch):
        time.sleep(seconds)
        return batch.append_column("process", [os.getpid()] * len(batch))

    table = LocalRows(pa.table({"number": range(40)}), workers).map(add_process_id, SCHEMA, 2).collect()
    assert table["number"].to_pylist() == list(range(40))
    ran_in_workers = set(table["process"].to_pylist()) != {os.getpid()}
    assert ran_in_workers == uses_workers
    assert list(tmp_path.iterdir()) == []


def test_an_input_error_in_a_worker_reaches_the_caller_unchanged(workers):
    def fail(task):
        raise InputError(f"Task {task} is bad.")

    with pytest.raises(InputError, match=r"^Task 0 is bad\.$"):
        list(workers.run(fail, [0]))


def test_a_killed_worker_breaks_the_pool(workers):
    with pytest.raises(BrokenProcessPool):
        list(workers.run(lambda _: os.kill(os.getpid(), signal.SIGKILL), range(5)))


def test_a_worker_that_holds_a_large_matrix_is_not_replaced(workers):
    def allocate(_):
        if not hasattr(sys, "held"):
            sys.held = b"x" * 350_000_000
        time.sleep(0.6)
        return os.getpid()

    initial_pids = set(workers.run(lambda _: time.sleep(0.2) or os.getpid(), range(4)))
    assert set(workers.run(allocate, range(6))) == initial_pids


def test_a_script_needs_no_main_guard_and_its_workers_have_one_blas_thread(tmp_path):
    (tmp_path / "script.py").write_text("""if True:
        import numpy, threadpoolctl
        from nli_spark.runners.local.workers import Workers
        print("once", flush=True)
        threads = lambda: numpy.ones(1) @ [max(pool["num_threads"] for pool in threadpoolctl.threadpool_info())]
        print(*Workers(2).run(lambda task: task(), [threads, threads]))
    """)
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    process = subprocess.run([sys.executable, tmp_path / "script.py"], env=environment, capture_output=True, timeout=60)
    assert process.stdout == b"once\n1.0 1.0\n"
    assert process.stderr == b""


def test_stopping_the_pool_kills_busy_workers_and_their_child_processes(workers):
    def work(task):
        if task:
            time.sleep(600)
        return os.getpid(), subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"]).pid

    results = workers.run(work, [0, 1, 1])
    processes = [psutil.Process(pid) for pid in next(results)]
    workers.stop()
    with pytest.raises(BrokenProcessPool):
        next(results)
    assert psutil.wait_procs(processes, timeout=10)[1] == []


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_workers_exit_silently_when_their_job_ends(tmp_path, signal_number):
    script = """if True:
        import time
        from contextlib import ExitStack
        from nli_spark.cli import reporting_errors
        from nli_spark.runners.interrupts import ending_on_signals
        from nli_spark.runners.local.workers import Workers
        with reporting_errors(), ending_on_signals(), ExitStack() as cleanup:
            workers = Workers(2, ".")
            cleanup.callback(workers.stop)
            list(workers.run(lambda _: (print(flush=True), time.sleep(600)), [0, 1]))
    """
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    restore_sigint = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with psutil.Popen([sys.executable, "-c", script], cwd=tmp_path, preexec_fn=restore_sigint, **options) as job:
        assert job.stdout.read(2) == "\n\n"
        # A terminal sends Ctrl-C to the whole group.
        send = os.killpg if signal_number == signal.SIGINT else os.kill
        send(job.pid, signal_number)
        errors = job.communicate(timeout=60)[1]  # the pipes close only once every worker has ended
    if signal_number == signal.SIGINT:
        assert errors == "nli-spark: Interrupted.\n"
        assert list(tmp_path.iterdir()) == []
