"""Bins a numeric proficiency level with many values, such as an exam score, into bands."""

from itertools import compress

import numpy as np

from nli_spark.corpus.strings import Strings
from nli_spark.readers.numbers import as_number

_MAX_UNBINNED_VALUES = 8
_N_LEVEL_BANDS = 5


def quantile_bands(values: np.ndarray, max_bands: int) -> tuple[list[str], np.ndarray]:
    """Bin the values into at most `max_bands` quantile bands. Return the names, lowest first, and each value's band."""
    edges = np.quantile(values, np.arange(1, max_bands) / max_bands, method="lower")
    band_codes = np.unique(edges.searchsorted(values), return_inverse=True)[1]
    members = (values[band_codes == code] for code in range(band_codes.max() + 1))
    return [f"{band.min():.10g} to {band.max():.10g}" for band in members], band_codes


def encode_bands(column: Strings) -> tuple[list[str], np.ndarray]:
    """Return the sorted values of a column, such as the level, and each document's index into them.

    Numbers come before all others, and are binned into bands if there are many.
    """
    levels, level_codes = column.unique_inverse()
    values = np.array(list(map(as_number, levels)), float)
    is_number = ~np.isnan(values)
    order = np.argsort(values, kind="stable")  # NaN comes last
    if is_number.sum() <= _MAX_UNBINNED_VALUES:
        return [levels[index] for index in order], np.argsort(order)[level_codes]
    has_numeric_level = is_number[level_codes]
    names, band_codes = quantile_bands(values[level_codes][has_numeric_level], _N_LEVEL_BANDS)
    codes = len(names) - 1 + np.cumsum(~is_number)[level_codes]
    codes[has_numeric_level] = band_codes
    return [*names, *compress(levels, ~is_number)], codes


def note_on_bands(column: Strings, name: str) -> str:
    """Return a note that lists the bands, or the empty string if the values were not binned."""
    values, names = set(column.unique_inverse()[0]), encode_bands(column)[0]
    if len(names) == len(values):
        return ""
    band_names = ", ".join(band for band in names if band not in values)
    return (
        f"The {name} is a number with {len(values - {''}):,} values, so too few texts share any one value to be "
        f"compared. The values were grouped into bands: {band_names}."
    )
