"""Identifies the annotator that produced an annotation, precisely enough to run the same one again."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from nli_spark.errors import InputError, quote_list

LAYERS = frozenset({"tags", "lemmas", "heads", "relations"})
_PARSER_LAYERS = frozenset({"heads", "relations"})
NO_RELATIONS_MESSAGE = (
    "Spark NLP does not give dependency relations (the layer 'relations'), which are needed by `profile` and by the "
    "features of dependencies and tree shape. Use spaCy or CoNLL-U for those, or choose a recipe that does not need "
    "them, such as cimino2013-lex-morph."
)


def needs_parser(layers: frozenset[str]) -> bool:
    """Return whether these layers need a parser. spaCy's coarse tags and lemmas depend on whether it has run."""
    return bool(layers & _PARSER_LAYERS)


@dataclass(frozen=True)
class Annotator:
    """The identity of a tagger or parser, and the annotation layers that it produces."""

    kind: str  # spacy, spark-nlp or conllu
    model: str = ""
    version: str = ""
    language: str = ""
    pretokenized: bool = False
    layers: frozenset[str] = LAYERS

    def __str__(self) -> str:
        return "the given CoNLL-U" if self.kind == "conllu" else f"{self.kind} {self.version}"

    @property
    def identity(self) -> tuple[str, str, bool]:
        """Return the fields that determine the output.

        The path is not among them, so a model's folder may move: `version` covers the model's name or contents.
        """
        return self.kind, self.version, self.pretokenized

    def covers(self, requested: "Annotator") -> bool:
        """Return whether this is the requested annotator and has all the requested layers.

        If the user asks for the given CoNLL-U, any annotator matches.
        """
        return requested.layers <= self.layers and requested.identity in (USER_CONLLU.identity, self.identity)

    def is_reusable_for(self, requested: "Annotator") -> bool:
        """Return whether this annotator's output can be reused because `requested` would produce the same values."""
        return self.covers(requested) and (
            requested.kind != "spacy" or needs_parser(self.layers) == needs_parser(requested.layers)
        )

    def record(self) -> dict[str, Any]:
        return asdict(self) | {"layers": sorted(self.layers)}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        return replace(cls(**record), layers=frozenset(record["layers"]))

    def require_layers(self, layers: frozenset[str]) -> None:
        if self.kind == "spark-nlp" and "relations" in layers:
            raise InputError(NO_RELATIONS_MESSAGE)
        if missing := sorted(layers - self.layers):
            raise InputError(
                f"This job needs the annotation layer {quote_list(missing)}, which {self} lacks. Choose a pipeline "
                "that provides it with --set annotator.model=NAME."
            )

    def require_same(self, installed: "Annotator") -> None:
        if installed.identity != self.identity:
            raise InputError(
                f"This job needs annotation by {self}, but the annotator here is {installed}. Install the version "
                "that is needed, or train or annotate again with the one that is here."
            )


# Stands for CoNLL-U that the user supplies, so no annotator is run.
USER_CONLLU = Annotator("conllu")
