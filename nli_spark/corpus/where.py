"""The conditions of `--where`."""

from collections.abc import Sequence
from dataclasses import dataclass

from nli_spark.corpus.numbers import AMBIGUOUS_NUMBER, as_number, comparison_key
from nli_spark.errors import InputError

BOUNDS = (">=", "<=")


@dataclass(frozen=True)
class Condition:
    """A cell must equal one of the values, if there are any, and be a number within all the bounds."""

    name: str
    values: frozenset[str]
    bounds: dict[str, float]  # by what the user wrote, such as ">=30"

    @staticmethod
    def of(name: str, given: Sequence[str]) -> "Condition":
        numbers = {value: _to_compare(value[2:], name) for value in given if value.startswith(BOUNDS)}
        bounds = {value: number for value, number in numbers.items() if number is not None}
        return Condition(name, frozenset(comparison_key(value) for value in given if value not in bounds), bounds)

    def holds(self, cell: str) -> bool:
        is_listed = comparison_key(cell) in self.values
        if not self.bounds:
            return is_listed
        number = _to_compare(cell, self.name)
        if number is None:
            return is_listed or cell in self.bounds  # a column of age groups may have the value ">=50"
        are_met = (number >= bound if sign[0] == ">" else number <= bound for sign, bound in self.bounds.items())
        return all(are_met) and (is_listed or not self.values)


def _to_compare(cell: str, column: str) -> float | None:
    if AMBIGUOUS_NUMBER.fullmatch(cell.strip()):
        raise InputError(
            f"--where {column} cannot compare {cell!r}, whose comma may be decimal or may mark thousands. Write such "
            "numbers with a decimal point and no other mark."
        )
    return as_number(cell)
