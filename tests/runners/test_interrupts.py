"""Tests that Ctrl-C and termination signals stop a job cleanly."""

import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import time
import weakref
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import psutil
import pytest

from nli_spark.runners.interrupts import deferring_signals, ending_on_signals, wait_for_calls
from nli_spark.runners.spark.session import LazySession


def wait_for(condition):
    for _ in range(2400):
        if result := condition():
            return result
        time.sleep(0.05)
    raise TimeoutError


@contextmanager
def mining_process(corpus, folder):
    command = [sys.executable, "-m", "nli_spark", "ngrams", corpus, "--out", "out", "--scratch", "."]
    with subprocess.Popen(
        [*command, "--runner", "spark", "--set", "mining.finish_below=0"],
        cwd=folder,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as job:
        yield job


def wait_for_first_join(job):
    next(line for line in job.stderr if "Joined level 1" in line)


def wait_for_jvm_launch(job):
    def is_jvm(child):
        try:
            return "pyspark-shell" in child.cmdline()
        except psutil.Error:
            return False

    wait_for(lambda: any(map(is_jvm, psutil.Process(job.pid).children())))


@pytest.mark.parametrize("wait_for_stage", [wait_for_jvm_launch, wait_for_first_join])
@pytest.mark.spark
def test_ctrl_c_prints_one_line_and_leaves_no_files_or_jvm(essays, jsonl, tmp_path, wait_for_stage):
    with mining_process(jsonl(essays), tmp_path) as job:
        wait_for_stage(job)
        [jvm] = psutil.Process(job.pid).children()
        job.send_signal(signal.SIGINT)
        messages = [line for line in job.stderr.read().splitlines() if line and not line.startswith("[")]
    assert job.returncode == 1
    assert messages == ["nli-spark: Interrupted."]
    assert [path.name for path in tmp_path.iterdir()] == ["corpus.jsonl"]
    assert not jvm.is_running()


def read_trace_after_interrupt(trace):
    def append_to_trace(_):
        for _ in range(6000):
            with trace.open("a") as file:
                file.write(".")
            time.sleep(0.01)

    with ExitStack() as cleanup:
        spark = LazySession(cleanup, {"spark.master": "local[1]"}).spark
        with ThreadPoolExecutor() as pool, pytest.raises(KeyboardInterrupt), ending_on_signals():
            pool.submit(lambda: wait_for(trace.exists) and os.kill(os.getpid(), signal.SIGTERM))
            spark.sparkContext.parallelize([0], 1).foreach(append_to_trace)
        written = trace.read_text()
        time.sleep(0.5)
        return written, trace.read_text()


@pytest.mark.spark
def test_no_task_writes_after_the_interrupt_is_raised(tmp_path):
    # This needs a separate process, because after an interrupted call Py4J can return the wrong reply to the next.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        at_interrupt, later = process.submit(read_trace_after_interrupt, tmp_path / "trace").result()
    assert at_interrupt == later


def interrupt_training_in_callers_session(essays, scratch):
    from pyspark.sql import SparkSession

    import nli_spark

    def interrupt_while_spark_works():
        wait_for(lambda: any(scratch.iterdir()) and spark.sparkContext.statusTracker().getActiveJobsIds())
        os.kill(os.getpid(), signal.SIGINT)

    options = {"spark.driver.bindAddress": "127.0.0.1", "spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false"}
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with (
        SparkSession.builder.master("local[1]").config(map=options).getOrCreate() as spark,
        ThreadPoolExecutor() as pool,
    ):
        before = spark.conf.get("spark.sql.constraintPropagation.enabled")
        pool.submit(interrupt_while_spark_works)
        with pytest.raises(KeyboardInterrupt):
            nli_spark.train(spark.createDataFrame(essays), settings={"scratch": scratch, "mining.finish_below": 0})
        return list(scratch.iterdir()), spark.conf.get("spark.sql.constraintPropagation.enabled") == before


def test_ctrl_c_in_a_callers_session_raises_keyboard_interrupt_and_cleans_up(spark, essays, tmp_path):
    # The `spark` fixture is only here to find Java. The interrupted session runs in a separate process.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        leftovers, is_setting_restored = process.submit(
            interrupt_training_in_callers_session, essays, tmp_path
        ).result()
    assert leftovers == []
    assert is_setting_restored


def test_an_interrupt_is_raised_promptly_when_spark_is_idle(spark):
    spark.range(1).collect()
    with pytest.raises(KeyboardInterrupt), ending_on_signals():
        sent_at = time.monotonic()
        signal.raise_signal(signal.SIGTERM)
    assert time.monotonic() - sent_at < 5


def test_a_signal_cancels_a_job_that_another_thread_has_yet_to_start(spark):
    def late_job():
        time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(0.5)
        spark.sparkContext.parallelize([60], 1).foreach(time.sleep)

    with ThreadPoolExecutor() as pool, pytest.raises(KeyboardInterrupt), ending_on_signals():
        call = pool.submit(late_job)
        wait_for_calls([call])
    assert "cancelled" in str(call.exception())


def test_a_signal_inside_a_finaliser_is_not_lost():
    with pytest.raises(KeyboardInterrupt), ending_on_signals():
        weakref.finalize(set(), signal.raise_signal, signal.SIGTERM)
        time.sleep(60)


def test_an_error_caused_by_a_signal_is_reported_as_an_interrupt():
    with pytest.raises(KeyboardInterrupt), ending_on_signals():
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            raise BrokenPipeError


@pytest.mark.parametrize("signals", [1, 2])
def test_only_the_first_signal_is_deferred(signals):
    n_deferred = 0
    with pytest.raises(KeyboardInterrupt), ending_on_signals(), deferring_signals():
        for _ in range(signals):
            signal.raise_signal(signal.SIGTERM)
            n_deferred += 1
    assert n_deferred == 1


def test_py4j_does_not_log_errors_from_closing_a_connection(spark, monkeypatch):
    from py4j import clientserver

    records = []
    handler = logging.Handler()
    handler.emit = records.append
    monkeypatch.setattr(logging.getLogger(), "handlers", [handler])
    clientserver.logger.error("Exception occurred while shutting down connection")
    assert records == []
