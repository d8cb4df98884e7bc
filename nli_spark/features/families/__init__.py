"""The feature families of Cimino et al. 2013, section 2. docs/reference/features.md defines each one."""

from importlib import import_module

from nli_spark.features.families import tag_shares
from nli_spark.features.families.family import Counted, Family, Measured

# Each of these modules has a dict FAMILIES. To add a family, write its module and name it here.
_MODULES = [
    "lexical",
    "morphology",
    "dependencies",
    "syntax",
    "metadata",
]
FAMILIES: dict[str, Family] = {
    name: family for module in _MODULES for name, family in import_module(f"{__name__}.{module}").FAMILIES.items()
}
COUNTED_FAMILIES = {name: family for name, family in FAMILIES.items() if isinstance(family, Counted)}
MEASURED_FAMILIES = {name: family for name, family in FAMILIES.items() if isinstance(family, Measured)}
PROFILE_FAMILIES = MEASURED_FAMILIES | tag_shares.MEASURES
