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


def wait_for(found):
    for _ in range(2400):
        if result := found():
            return result
        time.sleep(0.05)
    raise TimeoutError


@contextmanager
def mining(corpus, folder):
    command = [sys.executable, "-m", "nli_spark", "ngrams", corpus, "--out", "out", "--scratch", "."]
    with subprocess.Popen(
        [*command, "--runner", "spark", "--set", "mining.finish_below=0"],
        cwd=folder,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as job:
        yield job


def while_joining(job):
    next(line for line in job.stderr if "Joined level 1" in line)


def while_the_jvm_starts(job):
    def launched(child):
        try:
            return "pyspark-shell" in child.cmdline()
        except psutil.Error:
            return False

    wait_for(lambda: any(map(launched, psutil.Process(job.pid).children())))


@pytest.mark.parametrize("moment", [while_the_jvm_starts, while_joining])
@pytest.mark.spark
def test_ctrl_c_gives_one_line_and_leaves_nothing(essays, jsonl, tmp_path, moment):
    with mining(jsonl(essays), tmp_path) as job:
        moment(job)
        [jvm] = psutil.Process(job.pid).children()
        job.send_signal(signal.SIGINT)
        last_words = [line for line in job.stderr.read().splitlines() if line and not line.startswith("[")]
    assert (job.returncode, last_words) == (1, ["nli-spark: Interrupted."])
    assert [path.name for path in tmp_path.iterdir()] == ["corpus.jsonl"]
    assert not jvm.is_running()


def traces_after_an_interrupt(trace):
    def scribble(_):
        for _ in range(6000):
            with trace.open("a") as file:
                file.write(".")
            time.sleep(0.01)

    with ExitStack() as cleanup:
        spark = LazySession(cleanup, {"spark.master": "local[1]"}).spark
        with ThreadPoolExecutor() as pool, pytest.raises(KeyboardInterrupt), ending_on_signals():
            pool.submit(lambda: wait_for(trace.exists) and os.kill(os.getpid(), signal.SIGTERM))
            spark.sparkContext.parallelize([0], 1).foreach(scribble)
        written = trace.read_text()
        time.sleep(0.5)
        return written, trace.read_text()


@pytest.mark.spark
def test_no_task_writes_once_the_interrupt_is_raised(tmp_path):
    # In a process of its own: after an interrupted call, Py4J can give the next one another's answer.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        at_once, later = process.submit(traces_after_an_interrupt, tmp_path / "trace").result()
    assert at_once == later


def after_ctrl_c_in_a_call(essays, scratch):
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


def test_ctrl_c_in_a_callers_session_is_raised_as_such_and_leaves_nothing(spark, essays, tmp_path):
    # The fixture has found Java. The session that is interrupted is another, in a process of its own.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        assert process.submit(after_ctrl_c_in_a_call, essays, tmp_path).result() == ([], True)


def test_the_wait_ends_as_soon_as_spark_is_at_rest(spark):
    spark.range(1).collect()
    with pytest.raises(KeyboardInterrupt), ending_on_signals():
        sent = time.monotonic()
        signal.raise_signal(signal.SIGTERM)
    assert time.monotonic() - sent < 5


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


def test_an_error_that_the_signal_caused_is_reported_as_the_interrupt():
    with pytest.raises(KeyboardInterrupt), ending_on_signals():
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            raise BrokenPipeError


@pytest.mark.parametrize("signals", [1, 2])
def test_only_the_first_signal_is_held(signals):
    survived = 0
    with pytest.raises(KeyboardInterrupt), ending_on_signals(), deferring_signals():
        for _ in range(signals):
            signal.raise_signal(signal.SIGTERM)
            survived += 1
    assert survived == 1


def test_py4j_says_nothing_of_a_connection_that_breaks_as_it_is_closed(spark, monkeypatch):
    from py4j import clientserver

    heard = []
    listener = logging.Handler()
    listener.emit = heard.append
    monkeypatch.setattr(logging.getLogger(), "handlers", [listener])
    clientserver.logger.error("Exception occurred while shutting down connection")
    assert heard == []
