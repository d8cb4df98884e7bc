"""Helps a job to say which of the given settings it will not read."""

from collections.abc import Iterable, Sequence

from nli_spark.errors import listing


def under(keys: Iterable[str], prefixes: Iterable[str]) -> list[str]:
    """The keys that are one of these, or lie under one."""
    starts = tuple(f"{prefix}." for prefix in prefixes)
    return [key for key in keys if f"{key}.".startswith(starts)]


def no_effect(keys: Sequence[str], where: str) -> str:
    subject = f"setting {listing(keys)} has" if len(keys) == 1 else f"settings {listing(keys, 12)} have"
    return f"The {subject} no effect {where}."
