"""Displays progress on standard error or in a notebook cell."""

import logging
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from threading import current_thread, main_thread
from time import monotonic

from rich.console import Console
from rich.text import Text

from nli_spark.feedback import progress


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show progress on standard error: a spinner on a terminal, and otherwise one line for each stage."""
    console = Console(stderr=True)
    started = monotonic()

    def show(level: int, message: str) -> None:
        if spinner and level < progress.ANNOUNCE_LEVEL:
            spinner.update(Text(message))
        elif level >= logging.INFO:
            clock = "" if spinner else f"[{monotonic() - started:4.0f} s] "
            console.print(Text(clock + message), soft_wrap=True)

    with console.status("Starting") if console.is_terminal else nullcontext() as spinner, progress.listening(show):
        yield


def showing_progress_if_interactive() -> AbstractContextManager[None]:
    """Show the progress of an API call, but only from the main thread and in a notebook or on a terminal.

    Elsewhere, progress goes only to the logger, which the calling program controls.
    """
    if current_thread() is not main_thread():
        return nullcontext()
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if hasattr(shell, "kernel"):
        return _showing_progress_in_notebook()
    return showing_progress() if sys.stderr and sys.stderr.isatty() else nullcontext()


@contextmanager
def _showing_progress_in_notebook() -> Iterator[None]:
    """Show progress on one line of a notebook cell's output, and clear that line at the end."""
    line = sys.modules["IPython"].display.display({"text/plain": ""}, raw=True, display_id=True)
    started = monotonic()

    def show(_: int, message: str) -> None:
        line.update({"text/plain": f"[{monotonic() - started:3.0f} s] {message}"}, raw=True)

    try:
        with progress.listening(show):
            yield
    finally:
        line.update({"text/plain": ""}, raw=True)
