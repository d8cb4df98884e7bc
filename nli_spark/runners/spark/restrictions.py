"""Handles operations that a managed Spark session refuses.

A serverless session refuses all caching, and refuses to change or even read most settings.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from nli_spark.errors import InputError
from nli_spark.feedback import progress

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

SERVERLESS_REMEDY = "Use a cluster that is not serverless, or pass a pandas table or a path without a Spark session."
# Spark's error class or gRPC's status. It is matched only at the start, as a failed task's message may contain any.
_REFUSAL = re.compile(
    r"\[(CONFIG_NOT_AVAILABLE|CANNOT_MODIFY_\w*CONFIG|\w*NOT_SUPPORTED\w*|UNSUPPORTED_\w+|NOT_IMPLEMENTED)\b"
    r"|<\w+ of RPC that terminated with:\s+status = StatusCode\.(PERMISSION_DENIED|UNIMPLEMENTED)"
)


@contextmanager
def skip_if_refused(operation: str) -> Iterator[None]:
    """Skip the rest of the block if the session refuses an operation in it. Any other failure is raised.

    Use this only for operations that no result depends on.
    """
    try:
        yield
    except Exception as error:
        if not (reason := _refusal_reason(error)):
            raise
        progress.detail(f"Doing without {operation}, which the session refuses ({reason})")


@contextmanager
def fail_if_refused(operation: str) -> Iterator[None]:
    """Raise an InputError that names `operation` if the session refuses an operation in the block."""
    try:
        yield
    except Exception as error:
        if not (reason := _refusal_reason(error)):
            raise
        raise InputError(f"This Spark session refuses {operation} ({reason}). {SERVERLESS_REMEDY}") from None


def read_setting(spark: SparkSession, key: str) -> str | None:
    """Return a session setting, or None if it is unset or the session refuses to read it."""
    with skip_if_refused(key):
        return spark.conf.get(key, None)
    return None


def _refusal_reason(error: Exception) -> str | None:
    # A Py4J error is never a refusal, and cannot be converted to text if the JVM has stopped.
    match = None if type(error).__module__.startswith("py4j") else _REFUSAL.match(str(error))
    return match[1] or match[2] if match else None
