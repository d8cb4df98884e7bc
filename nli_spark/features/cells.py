"""Reads what a user's column or function gives. A value of the wrong kind raises TypeError or ValueError."""

import ast
import math
import re
from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np

from nli_spark.corpus.conform import as_category
from nli_spark.text.written import SPACE

_NUMBERS = dict.fromkeys(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"], math.nan) | {"true": 1, "false": 0}
_WHOLE = re.compile(r"0*(\d+)(?:\.0+)?")
_VECTOR = re.compile(r"\[(.*)\]", re.DOTALL)


def as_numbers(value: Any) -> list[float]:
    """No numbers at all, if every one is missing."""
    if isinstance(value, str):
        vector = _VECTOR.fullmatch(value.strip())
        value = vector[1].replace(",", " ").split() if vector else value
    elif isinstance(value, Mapping) and value.keys() == {"type", "size", "indices", "values"}:  # Spark ML's vector
        dense = np.zeros(value["size"] or len(value["values"]))
        dense[slice(None) if value["indices"] is None else value["indices"]] = value["values"]
        value = dense
    if isinstance(value, Mapping | Set):  # nothing would keep their order from one essay to the next
        raise TypeError
    numbers = np.array(list(map(_as_number, _listed(value))), float)
    if numbers.ndim > 1 or np.isinf(numbers).any():
        raise ValueError
    return [] if np.isnan(numbers).all() else numbers.tolist()


def _as_number(cell: Any) -> Any:
    return cell if isinstance(cell, Real) else _NUMBERS.get(str(cell).strip().lower(), cell)


def as_items(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        raise TypeError
    items = (" ".join(map(str, item)) if isinstance(item, tuple) else item for item in _listed(value))
    return list(filter(None, map(as_category, items)))


def as_tokens(value: Any) -> list[str]:
    if isinstance(value, str | Set):
        raise TypeError
    return [item.replace(" ", SPACE) for item in as_items(value)]


def as_categories(cell: Any) -> list[str]:
    """Alike from a DataFrame and from its CSV file, which holds a list as its Python text."""
    if isinstance(cell, str) and _VECTOR.fullmatch(cell.strip()):
        with suppress(ValueError, SyntaxError, MemoryError, RecursionError):
            cell = ast.literal_eval(re.sub(r"'\s+'", "', '", cell.strip()))  # NumPy writes no commas
    return list(map(_spelled, as_items(cell)))


def _spelled(category: str) -> str:
    """A CSV file may have True for true, and 1.0 or 01 for 1."""
    if whole := _WHOLE.fullmatch(category):
        return whole[1]
    return category.lower() if category.lower() in ("true", "false") else category


def _listed(value: Any) -> Iterable[Any]:
    return value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
