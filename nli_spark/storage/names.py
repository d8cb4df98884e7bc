"""Names that no other run takes, and that tell their age on any store."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from uuid import uuid4

_STAMP = "%Y%m%d-%H%M%S"


def new_name() -> str:
    return f"{datetime.now(UTC):{_STAMP}}-{uuid4().hex[:6]}"


def age_in_days(name: str) -> float:
    """0 for a name that is not ours, or that is from the future."""
    with suppress(ValueError):
        made = datetime.strptime(name.rpartition("-")[0], _STAMP).replace(tzinfo=UTC)
        return max(0, (datetime.now(UTC) - made) / timedelta(days=1))
    return 0
