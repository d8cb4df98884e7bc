"""Ends a run on Ctrl-C or a termination signal, waiting for Spark's tasks to stop before anything is cleaned up."""

from __future__ import annotations

import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from select import select
from socket import SocketIO
from threading import Thread, Timer
from time import monotonic, sleep
from types import FrameType
from typing import Any

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_CANCEL_TIMEOUT_SECONDS = 10


@dataclass
class _State:
    """The process-wide state that the signal handler reads and updates."""

    received_signal: int | None = None
    is_deferring: bool = False
    other_calls: Sequence[Future[None]] = ()  # other threads' calls to Spark, which this thread is waiting for
    contexts: list[Any] = field(default_factory=list)  # the SparkContexts whose jobs a signal cancels


_state = _State()


@contextmanager
def ending_on_signals(signals: Sequence[int] = _SIGNALS) -> Iterator[None]:
    """Turn the signals into KeyboardInterrupt within the block. A second signal does not wait for Spark."""
    # A signal may be ignored on purpose, as under nohup.
    handled = [signum for signum in signals if signal.getsignal(signum) not in (signal.SIG_IGN, None)]
    previous_handlers = {signum: signal.signal(signum, _interrupt) for signum in handled}
    report_unraisable = sys.unraisablehook

    def signal_again(unraisable: sys.UnraisableHookArgs) -> None:
        # Python discards exceptions raised in finalisers, and Py4J runs one for every Java object.
        if unraisable.exc_type is KeyboardInterrupt and _state.received_signal:
            signum = _state.received_signal
            _state.received_signal = None
            Timer(0.05, os.kill, (os.getpid(), signum)).start()
        else:
            report_unraisable(unraisable)

    sys.unraisablehook = signal_again
    try:
        yield
    except Exception:
        if _state.received_signal:  # an interrupted call may raise some other exception
            raise KeyboardInterrupt from None
        raise
    finally:
        _state.received_signal = None
        sys.unraisablehook = report_unraisable
        for signum, handler in previous_handlers.items():
            signal.signal(signum, handler)


@contextmanager
def deferring_signals() -> Iterator[None]:
    """Defer the first signal until the block ends, for work that must not be interrupted halfway."""
    _state.is_deferring = True
    try:
        yield
    finally:
        _state.is_deferring = False
    if _state.received_signal:
        raise KeyboardInterrupt


@contextmanager
def cancelling_on_signals(context: Any) -> Iterator[None]:
    """Register a SparkContext so that a signal within the block cancels its jobs."""

    def should_log(record: logging.LogRecord) -> bool:
        return not (_state.received_signal and "py4j" in record.pathname)  # Py4J logs an interrupted call's traceback

    loggers = [logging.getLogger(), logging.getLogger("py4j.clientserver")]
    _state.contexts.append(context)
    for logger in loggers:
        logger.addFilter(should_log)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(should_log)
        _state.contexts.remove(context)


def wait_for_calls(calls: Sequence[Future[None]]) -> None:
    """Wait for other threads' calls to Spark. A signal cancels their jobs as it would this thread's."""
    _state.other_calls = calls
    try:
        wait(calls)
    finally:
        _state.other_calls = ()
    for call in calls:
        call.result()


def _interrupt(signum: int, frame: FrameType | None) -> None:
    if not _state.received_signal:
        _state.received_signal = signum
        if _state.is_deferring:
            return
        if _state.contexts:
            reader = frame.f_locals.get("self") if frame else None
            pending_sockets = [reader] if isinstance(reader, SocketIO) else []
            # This thread's connection to the JVM may be in the middle of a call.
            cancel = Thread(target=_cancel_jobs_and_wait, args=(_state.contexts[-1], pending_sockets), daemon=True)
            cancel.start()
            cancel.join(_CANCEL_TIMEOUT_SECONDS)
    raise KeyboardInterrupt


def _cancel_jobs_and_wait(context: Any, sockets: list[SocketIO]) -> None:
    """Cancel jobs repeatedly until the calls in progress have returned and no task is running.

    One cancellation is not enough: a query may be between two jobs, and a cancelled task keeps running for a moment.
    Either could write again in a folder that has just been removed.
    """
    deadline = monotonic() + _CANCEL_TIMEOUT_SECONDS
    with suppress(Exception):  # Spark may be starting, stopping or dead
        tracker = context.statusTracker()
        ended_jobs = set(tracker.getJobIdsForGroup()) - set(tracker.getActiveJobsIds())
        while monotonic() < deadline:
            context.cancelAllJobs()
            all_returned = select(sockets, [], [], 0)[0] == sockets and all(call.done() for call in _state.other_calls)
            sleep(0.05)  # the status tracker lags slightly behind events
            if all_returned and not any(
                _is_running(tracker, job) for job in set(tracker.getJobIdsForGroup()) - ended_jobs
            ):
                return


def _is_running(tracker: Any, job_id: int) -> bool:
    """Return whether a job is running or still has active tasks.

    A cancelled job is marked as failed at once, but its stages count their tasks until those really end.
    """
    job = tracker.getJobInfo(job_id)
    stages = filter(None, map(tracker.getStageInfo, job.stageIds))
    return job.status == "RUNNING" or any(stage.numActiveTasks for stage in stages)
