"""Unique names that contain a timestamp, so that their age is known on any file system."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from uuid import uuid4

_TIMESTAMP_FORMAT = "%Y%m%d-%H%M%S"


def timestamped_name() -> str:
    """Return a unique name made of the current UTC time and a random suffix."""
    return f"{datetime.now(UTC):{_TIMESTAMP_FORMAT}}-{uuid4().hex[:6]}"


def age_in_days(name: str) -> float:
    """Return the age of a `timestamped_name`, or 0 if it has another format or its timestamp is in the future."""
    with suppress(ValueError):
        created = datetime.strptime(name.rpartition("-")[0], _TIMESTAMP_FORMAT).replace(tzinfo=UTC)
        return max(0, (datetime.now(UTC) - created) / timedelta(days=1))
    return 0
