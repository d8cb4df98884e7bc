"""Helpers for warning about settings that a job will not read."""

from collections.abc import Iterable, Sequence

from nli_spark.errors import quote_list


def keys_under(keys: Iterable[str], prefixes: Iterable[str]) -> list[str]:
    """Return the dotted keys that equal one of the prefixes or are nested under one."""
    starts = tuple(f"{prefix}." for prefix in prefixes)
    return [key for key in keys if f"{key}.".startswith(starts)]


def no_effect_warning(keys: Sequence[str], where: str) -> str:
    """Return the warning that these settings have no effect."""
    subject = f"setting {quote_list(keys)} has" if len(keys) == 1 else f"settings {quote_list(keys, 12)} have"
    return f"The {subject} no effect {where}."
