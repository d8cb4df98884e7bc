"""The two kinds of feature family: `Counted` lists items to count, and `Measured` computes numeric measures."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from nli_spark.text.essay import Essay

TAG_LAYERS = frozenset({"tags"})
PARSE_LAYERS = frozenset({"tags", "heads", "relations"})


@dataclass(frozen=True)
class Counted:
    """A family that lists the items of an essay, so that they can be counted."""

    items: Callable[[Essay], Iterable[str]]
    layers: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Measured:
    """A family of numeric measures. A measure that is undefined for an essay, such as an empty mean, is NaN."""

    names: Sequence[str]
    measure: Callable[[Essay], Sequence[float]]
    layers: frozenset[str] = frozenset()


Family = Counted | Measured


def mean(values: Sequence[float]) -> float:
    return sum(values) / len(values) if values else math.nan


def bin_shares(values: Sequence[int], bins: range) -> list[float]:
    """Return the proportion of the values equal to each bin. The last bin also includes all larger values."""
    return [mean([min(value, bins[-1]) == bin_value for value in values]) for bin_value in bins]


def bin_names(prefix: str, bins: range) -> list[str]:
    return [f"{prefix}_{bin_value}" + ("_or_more" if bin_value == bins[-1] else "") for bin_value in bins]
