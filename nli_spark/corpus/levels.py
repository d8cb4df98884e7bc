"""Puts a level that is a number with many values, such as an exam score, into bands."""

import math

import numpy as np

from nli_spark.corpus.catalog import Catalog

_MOST_VALUES = 8
_LEVEL_BANDS = 5


def bands(values: np.ndarray, count: int) -> tuple[list[str], np.ndarray]:
    """The names of up to so many bands of like size, from the lowest, and each value's band."""
    edges = np.quantile(values, np.arange(1, count) / count, method="lower")
    numbers = np.unique(edges.searchsorted(values), return_inverse=True)[1]
    members = (values[numbers == number] for number in range(numbers.max() + 1))
    return [f"{band.min():.10g} to {band.max():.10g}" for band in members], numbers


def levels_of(catalog: Catalog) -> tuple[list[str], np.ndarray]:
    """The levels in order, and each document's as its place among them. Numbers come before any that is not one."""
    numbers = {level: number for level in catalog.counts("level") if (number := as_number(level)) is not None}
    others = sorted(set(catalog["level"]) - numbers.keys())
    names = sorted(numbers, key=numbers.__getitem__)
    place = {level: number for number, level in enumerate(names)}
    if len(numbers) > _MOST_VALUES:
        scored = [level for level in catalog["level"] if level in numbers]
        names, band = bands(np.array([numbers[level] for level in scored]), _LEVEL_BANDS)
        place = dict(zip(scored, band.tolist(), strict=True))
    place |= {level: number for number, level in enumerate(others, start=len(names))}
    return [*names, *others], np.array([place[level] for level in catalog["level"]], int)


def note_on_bands(catalog: Catalog) -> str:
    values, names = set(catalog["level"]), levels_of(catalog)[0]
    if len(names) == len(values):
        return ""
    banded = ", ".join(name for name in names if name not in values)
    return (
        f"The level is a number with {len(values - {''}):,} values, which would make thin strata. So it was put into "
        f"bands: {banded}."
    )


def as_number(level: str) -> float | None:
    try:
        number = float(level.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None
