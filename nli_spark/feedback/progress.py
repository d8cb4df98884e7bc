"""Reports a job's progress to the logger `nli_spark.progress` and to the listener that displays it."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

from nli_spark.errors import escape_controls

logger = logging.getLogger("nli_spark.progress")
ANNOUNCE_LEVEL = logging.INFO + 1  # the logging level of `announce`
Listener = Callable[[int, str], None]  # called with a logging level and a message
_listeners: list[Listener] = []


def announce(message: str) -> None:
    """Report a message that stays visible, even on a terminal where a spinner replaces the others."""
    _report(ANNOUNCE_LEVEL, message)


def stage(message: str) -> None:
    """Report a step that deserves a line in a log."""
    _report(logging.INFO, message)


def detail(message: str) -> None:
    """Report a minor step, which is shown only while it is in progress."""
    _report(logging.DEBUG, message)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send progress messages to the listener within the block. If blocks are nested, the innermost gets them."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def _report(level: int, message: str) -> None:
    message = escape_controls(message)
    logger.log(level, message)
    for listener in _listeners[-1:]:  # only the innermost
        listener(level, message)


@contextmanager
def reporting_count(description: str, total: int, count_done: Callable[[], int]) -> Iterator[None]:
    """Report `count_done()` while the block runs: every change as a detail, and each quarter as a stage."""
    finished = Event()

    def watch() -> None:
        previous = 0
        while not finished.wait(0.5):
            current = min(count_done(), total)
            if current != previous:
                report = stage if 4 * current // total > 4 * previous // total else detail
                report(f"{description}: {current:,} of {total:,}")
                previous = current

    stage(f"{description}: 0 of {total:,}")
    watcher = Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()
