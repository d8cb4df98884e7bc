"""Tells numbers from codes in a table's cells, so that `30`, `30.0` and `30,0` are equal and `007` is not `7`."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal

# A leading zero or plus sign marks a code, as does an exponent such as that of `1e3`.
_NUMBER = re.compile(r"-?(?:(?:0|[1-9][0-9]*)(?:[.,][0-9]+)?|\.[0-9]+)(?:[eE]-[0-9]{1,3})?")
# The comma may be a decimal one, or may mark the thousands.
AMBIGUOUS_NUMBER = re.compile(r"-?[1-9][0-9]{0,2},[0-9]{3}")


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) and not AMBIGUOUS_NUMBER.fullmatch(cell)


def comparison_key(cell: str) -> str:
    """Return a key that equal cells share: a number's canonical form, or else the case-folded text."""
    if not is_number(cell):
        return cell.casefold()
    digits = f"{Decimal(cell.replace(',', '.')):f}"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def as_number(cell: str) -> float | None:
    """Return the value by which to order a cell. For that purpose a code such as `07` is a number too."""
    try:
        number = float(cell.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def commonest_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """Map each of these cells that is a number to the commonest spelling of that number."""
    numbers = sorted(filter(is_number, counts), key=lambda cell: (-counts[cell], cell))
    commonest: dict[str, str] = {}
    return {cell: commonest.setdefault(comparison_key(cell), cell) for cell in numbers}
