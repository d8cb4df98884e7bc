"""The feature families of Cimino et al. 2013, section 2. docs/features.md defines each one."""

from nli_spark.features.families import dependencies, lexical, metadata, morphology, syntax, tag_shares
from nli_spark.features.families.family import Counted, Measured

FAMILIES: dict[str, Counted | Measured] = {
    **lexical.FAMILIES,
    **morphology.FAMILIES,
    **dependencies.FAMILIES,
    **syntax.FAMILIES,
    **metadata.FAMILIES,
}

PROFILE = {name: family for name, family in FAMILIES.items() if isinstance(family, Measured)} | tag_shares.MEASURES
