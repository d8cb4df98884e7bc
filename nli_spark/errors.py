"""The error that users are meant to see, and help with wording it."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input or usage. The message is one line that gives the cause and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(message.splitlines()))


class SparkError(RuntimeError):
    """A failure inside Spark, with Spark's own account of it."""


def listing(items: Iterable[object], most: int = 5) -> str:
    """Quote the first few items, and count the rest."""
    names = [str(item) for item in items]
    shown = ", ".join(repr(name if len(name) <= 60 else name[:57] + "...") for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def nearest(word: str, choices: Iterable[str]) -> str:
    return get_close_matches(word, list(choices), n=1, cutoff=0)[0]


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


@contextmanager
def readable_spark_errors() -> Iterator[None]:
    """Raise again an InputError that Spark has wrapped in a task's traceback.

    Any other error from the JVM is put into words here, since it cannot be once the JVM has stopped.
    """
    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith(("py4j", "pyspark")):
            raise
        try:
            text = str(error)
        except Exception:
            text = "Spark's JVM has stopped. It may have run out of memory."
        if wrapped := re.search(r"nli_spark\.errors\.InputError: (.+)", text):
            raise InputError(wrapped[1]) from None
        raise SparkError(text) from None
