"""Unique names that contain a timestamp, so that their age is known on any file system."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from uuid import uuid4

_STAMP = "%Y%m%d-%H%M%S"


def new_name() -> str:
    """Return a unique name made of the current UTC time and a random suffix."""
    return f"{datetime.now(UTC):{_STAMP}}-{uuid4().hex[:6]}"


def age_in_days(name: str) -> float:
    """Return the age of a name from `new_name`, or 0 if it has another format or its timestamp is in the future."""
    with suppress(ValueError):
        made = datetime.strptime(name.rpartition("-")[0], _STAMP).replace(tzinfo=UTC)
        return max(0, (datetime.now(UTC) - made) / timedelta(days=1))
    return 0
