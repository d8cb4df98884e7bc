"""Reports what a job is doing, as records of the `nli_spark.feedback.progress` logger."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

logger = logging.getLogger("nli_spark.progress")
LASTING = logging.INFO + 1


def announce(message: str) -> None:
    """A line that stays, on a terminal too."""
    logger.log(LASTING, message)


def stage(message: str) -> None:
    """A step that is worth a line in a log."""
    logger.info(message)


def detail(message: str) -> None:
    """A step that is worth showing only while it lasts."""
    logger.debug(message)


@contextmanager
def counting(what: str, total: int, done: Callable[[], int]) -> Iterator[None]:
    """Report `done()` while the block runs: every change as a detail, and each quarter as a stage."""
    finished = Event()

    def watch() -> None:
        last = 0
        while not finished.wait(0.5):
            now = min(done(), total)
            if now != last:
                report = stage if 4 * now // total > 4 * last // total else detail
                report(f"{what}: {now:,} of {total:,}")
                last = now

    stage(f"{what}: 0 of {total:,}")
    watcher = Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()
