"""The schema of a recipe: which features to extract, and which classifiers to train on them."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, SerializeAsAny, TypeAdapter, ValidationInfo, field_validator

from nli_spark.errors import InputError, quote_list
from nli_spark.features.blocks import resolve_block_type
from nli_spark.features.blocks.block import Block, required_layers
from nli_spark.features.blocks.ngrams import NgramBlock
from nli_spark.models.learners import LEARNERS
from nli_spark.models.learners.learner import Learner
from nli_spark.settings.learner import ClassifierSettings
from nli_spark.settings.study import AnnotatorChoice, Names, Prior, Section
from nli_spark.text.preparation import Preparation

DIGEST_LENGTH = 12

BlockT = TypeVar("BlockT", bound=Block)


def _parse_learner(keys: Any) -> Any:
    if not isinstance(keys, dict):
        return keys
    kind = str(keys.get("kind", ClassifierSettings().kind))
    if kind not in LEARNERS:
        raise ValueError(f"its kind should be one of {quote_list(LEARNERS, 20)}, not {kind!r}")
    # Keys of other classifiers are dropped, so that --set can change the kind.
    other_keys = {key for other in LEARNERS.values() for key in other.model_fields} - LEARNERS[kind].model_fields.keys()
    return LEARNERS[kind].model_validate({key: value for key, value in keys.items() if key not in other_keys})


AnyLearner = Annotated[SerializeAsAny[Learner], BeforeValidator(_parse_learner), Field(validate_default=True)]


class Component(Section):
    """One classifier of a recipe, with the names of the feature blocks that it is trained on."""

    features: Names = Field(default_factory=list)  # empty means all blocks
    learner: AnyLearner = Field(default_factory=dict)  # type: ignore[assignment]


class Ensemble(Section):
    """Several components, combined by voting or stacking."""

    method: Literal["vote", "stack"]  #: How the ensemble combines its components
    #: Each component is a table with `features` (a list of block names) and a `learner`
    components: list[Component] = Field(min_length=2)


class Recipe(Section):
    """A model's specification: its feature blocks, preprocessing, and classifier or ensemble."""

    name: str  #: The recipe's name. The default is the name of its file
    features: dict[str, SerializeAsAny[Block]] = Field(min_length=1)
    learner: AnyLearner = Field(default_factory=dict)  # type: ignore[assignment]  # in a stack, the final classifier
    ensemble: Ensemble | None = None
    #: Calibration and ensembles use this many cross-validation folds within the training texts
    inner_folds: int = Field(default=5, ge=2)
    prior: Prior = "training"  #: How common each L1 is assumed to be. The study's `prior` overrides it
    mask_names: bool = False
    # `read_recipe` turns this on. The default applies only to old stored recipes, which lack the key.
    #: Normalise capitals, quotes and spacing. It is on by default, except in models saved before this key existed
    even_typing: bool = False
    annotator: AnnotatorChoice = AnnotatorChoice()
    #: Written by `select`: short checksums of the texts used to choose the recipe, so that it is not tested on them
    chosen_on: list[str] = Field(default_factory=list)

    @field_validator("features", mode="before")
    @classmethod
    def _parse_blocks(cls, raw_blocks: Any, info: ValidationInfo) -> Any:
        if not isinstance(raw_blocks, dict):
            return raw_blocks
        blocks = dict(raw_blocks)
        for name, keys in raw_blocks.items():
            if isinstance(keys, dict):
                kind, keys = resolve_block_type(name, keys, str(info.data.get("name")))
                # Validated under its name, so that an error gives the whole key.
                blocks |= TypeAdapter(dict[str, kind]).validate_python({name: keys}, context=info.context)  # type: ignore[valid-type]
        return blocks

    @field_validator("ensemble")
    @classmethod
    def _check_block_names(cls, ensemble: Ensemble | None, info: ValidationInfo) -> Ensemble | None:
        blocks = info.data.get("features")
        if ensemble and blocks:
            used = {name for component in ensemble.components for name in component.features or blocks}
            if unknown := sorted(used - blocks.keys()):
                raise ValueError(f"a component names {quote_list(unknown)}, which is not under [features]")
            if unused := sorted(blocks.keys() - used):
                raise ValueError(f"no component uses the features {quote_list(unused)}")
        return ensemble

    @classmethod
    def from_stored(cls, keys: Mapping[str, Any], record: Mapping[str, Any]) -> Self:
        """Rebuild a stored recipe as it was used by the run with this record."""
        return cls.model_validate(keys).map_blocks(lambda block: block.restore_from_record(record))

    def identity(self) -> dict[str, Any]:
        """Return the settings to fingerprint. `even_typing`, which old recipes lack, is included only if it is on."""
        return self.model_dump(mode="json", exclude=None if self.even_typing else {"even_typing"})

    @property
    def blocks(self) -> list[Block]:
        return list(self.features.values())

    def blocks_of_type(self, kind: type[BlockT]) -> dict[str, BlockT]:
        return {name: block for name, block in self.features.items() if isinstance(block, kind)}

    def map_blocks(self, transform: Callable[[Block], Block]) -> Self:
        return self.replace_blocks({name: transform(block) for name, block in self.features.items()})

    def replace_blocks(self, blocks: Mapping[str, Block]) -> Self:
        return self.model_copy(update={"features": {**self.features, **blocks}})

    @property
    def first_ngram_block(self) -> NgramBlock:
        """Return the first n-gram block, or a default one, for jobs that mine one stream at a time."""
        return next(iter(self.blocks_of_type(NgramBlock).values()), NgramBlock())

    @property
    def layers(self) -> frozenset[str]:
        return required_layers(self.blocks)

    def preparation(self, blocks: list[Block] | None = None) -> Preparation:
        """Return the text preprocessing for the recipe's blocks, or for `blocks` if given.

        The stream `word` already ignores typing habits, so they are normalised only if a block has another source.
        """
        sees_typing = any(block.source != "word" for block in blocks or self.blocks)
        return Preparation(self.even_typing and sees_typing, self.mask_names)

    @property
    def components(self) -> list[Component]:
        declared = self.ensemble.components if self.ensemble else [Component(learner=self.learner)]
        return [
            Component(features=component.features or [*self.features], learner=component.learner)
            for component in declared
        ]

    def tunes_block_weight(self, block_name: str) -> bool:
        return any(
            component.learner.tunes_block_weights and block_name in component.features for component in self.components
        )

    @property
    def gives_probabilities(self) -> bool:
        if self.ensemble:
            return self.ensemble.method == "stack"
        return self.learner.probabilities or self.learner.has_probabilities

    def require_probabilities(self, key: str) -> None:
        if not self.gives_probabilities:
            raise InputError(
                f"--{key.replace('_', '-')} needs probabilities, and the recipe {self.name} gives none. Use the recipe "
                "best, or train with --set learner.probabilities=true."
            )
