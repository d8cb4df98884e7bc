"""What a recipe can say: which features to take, and how to learn from them."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from nli_spark.settings import Section, StreamName


class NgramFeatures(Section):
    family: Literal["ngrams"] = "ngrams"
    stream: StreamName = "word"
    n_min: PositiveInt = 1
    n_max: PositiveInt = 2
    min_df: PositiveInt = 2
    weighting: Literal["binary"] = "binary"

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.n_min > self.n_max:
            raise ValueError(f"n_min ({self.n_min}) is above n_max ({self.n_max})")
        return self


class Learner(Section):
    kind: Literal["linear-svm"] = "linear-svm"
    C: PositiveFloat = 1.0
    max_iter: PositiveInt = 1000
    tol: PositiveFloat = 1e-4


class AnnotatorChoice(Section):
    kind: Literal["auto", "spacy", "spark-nlp", "conllu"] = "auto"
    model: str | None = None
    language: str = Field(default="en", pattern="^[a-z]{2,3}$")  # Spark NLP's; a spaCy pipeline knows its own
    pretokenized: bool = False

    @property
    def is_open(self) -> bool:
        return self.kind == "auto" and not self.model and not self.pretokenized


class Recipe(Section):
    name: str
    features: dict[str, NgramFeatures] = Field(min_length=1)
    learner: Learner = Learner()
    annotator: AnnotatorChoice = AnnotatorChoice()

    @property
    def streams(self) -> set[str]:
        return {block.stream for block in self.features.values()}

    @property
    def first_block(self) -> NgramFeatures:
        """The block that stands for the recipe in jobs that mine one stream at a time."""
        return next(iter(self.features.values()))
