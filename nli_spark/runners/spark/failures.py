"""Summarises Spark's failures as one-line messages."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from nli_spark.errors import InputError

# In order of preference: running out of memory or disk, a Python worker's exception, and the JVM's root cause.
_CAUSE_PATTERNS = [
    r"^.*?(OutOfMemoryError.*|No space left on device.*)",
    r"^((?:\w+\.)*\w+(?:Error|Exception): .+)(?:\n*\Z|\n+\s*at org\.apache\.spark\.api\.python)",
    r"^(?:Caused by)?: (.+)",
]
_MAX_MESSAGE_LENGTH = 400


class SparkError(RuntimeError):
    """A failure inside Spark. `details` holds Spark's full error text."""

    def __init__(self, details: str) -> None:
        super().__init__(f"Spark failed: {extract_cause(details)}")
        self.details = details


def extract_cause(text: str) -> str:
    """Extract the most informative line from the text of a Spark error."""
    matches = next(filter(None, (re.findall(pattern, text, re.MULTILINE) for pattern in _CAUSE_PATTERNS)), None)
    line = matches[-1] if matches else text.strip().partition("\n")[0]
    return re.sub(r"^(?:[a-z]\w*\.)+(?=[A-Z])", "", line)[:_MAX_MESSAGE_LENGTH]


@contextmanager
def readable_spark_errors() -> Iterator[None]:
    """Re-raise an InputError that Spark has wrapped in a task's traceback, and any other Spark error as SparkError.

    The error is converted to text here, because that is impossible once the JVM has stopped.
    """
    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith(("py4j", "pyspark")):
            raise
        try:
            text = str(error)
        except Exception:
            text = "Its JVM has stopped, and may have run out of memory."
        if wrapped := re.search(r"nli_spark\.errors\.InputError: (.+)", text):
            raise InputError(wrapped[1]) from None
        raise SparkError(text) from None
