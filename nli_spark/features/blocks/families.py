"""Blocks for the feature families defined in features/families/."""

from collections.abc import Iterable, Sequence
from typing import Self

from nli_spark.annotation.annotating import AnnotationService
from nli_spark.corpus.loading import Corpus
from nli_spark.errors import InputError
from nli_spark.features.blocks.block import Block
from nli_spark.features.blocks.per_essay import CountedBlock, MeasuredBlock
from nli_spark.features.families import COUNTED_FAMILIES, FAMILIES, MEASURED_FAMILIES, metadata, syntax
from nli_spark.features.texts import Texts
from nli_spark.feedback.journal import Journal


class _FamilyBlock(Block):
    """The behaviour common to blocks of the built-in families of Cimino et al. 2013."""

    @property
    def needed_layers(self) -> frozenset[str]:
        return FAMILIES[self.family].layers

    @property
    def needed_fields(self) -> Sequence[str]:
        return [self.family] if self.family in metadata.FAMILIES else []

    def resolve_for_corpus(self, corpus: Corpus, annotation: AnnotationService, journal: Journal) -> Self:
        for name in self.needed_fields:
            if not corpus.catalog.has_values(name):
                raise InputError(f"The recipe uses the {name}, and no document has one. Try --column {name}=NAME.")
            journal.warn(
                f"The {name} is a feature here. It can give the L1 away although it says nothing about an essay's "
                "language, so the score may be too high."
            )
        if self.family in syntax.FAMILIES:
            annotation.require_known_scheme(corpus)
        return self

    def describe(self, name: str) -> str:
        return f"the family {self.family} (Cimino et al. 2013)"


class CountedFamily(_FamilyBlock, CountedBlock):
    """A block that counts the items of a built-in family, such as dependency triples."""

    families = COUNTED_FAMILIES.keys()

    def items(self, texts: Texts) -> Iterable[Iterable[str]]:
        return map(COUNTED_FAMILIES[self.family].items, texts.essays)


class MeasuredFamily(_FamilyBlock, MeasuredBlock):
    """A block of the numeric measures of a built-in family, such as tree depth."""

    families = MEASURED_FAMILIES.keys()

    def measures(self, texts: Texts) -> Iterable[Sequence[float]]:
        return map(MEASURED_FAMILIES[self.family].measure, texts.essays)
