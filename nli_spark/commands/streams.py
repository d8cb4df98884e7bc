"""Resolves the `--stream` option of `evidence` and `concordance` to a feature block."""

from collections.abc import Sequence

from nli_spark.commands.job import Configuration, Work
from nli_spark.errors import InputError, quote_list
from nli_spark.features.blocks.block import required_columns
from nli_spark.features.blocks.corrections import CorrectionBlock
from nli_spark.features.blocks.custom import CustomCategories
from nli_spark.features.blocks.ngrams import NgramBlock
from nli_spark.features.blocks.per_essay import VocabularyBlock
from nli_spark.text.streams import STREAMS

_CORRECTION_STREAMS = ("error", "edit")
_COLUMN_PREFIX = "column:"


def is_built_in(name: str) -> bool:
    """Return whether the stream name can be resolved without a recipe."""
    return name in STREAMS or name in _CORRECTION_STREAMS or name.startswith(_COLUMN_PREFIX)


def block_for_stream(name: str, settings: Configuration) -> VocabularyBlock:
    """Return the block for a token stream, a kind of correction, `column:NAME` or a block of the named recipe."""
    if name in STREAMS:
        return NgramBlock(stream=name)
    if name in _CORRECTION_STREAMS:
        return CorrectionBlock(family=name)
    if name.startswith(_COLUMN_PREFIX):
        return CustomCategories(family="categories", columns=(name.removeprefix(_COLUMN_PREFIX),))
    block = settings.recipe.features.get(name) if settings.study.recipe else None
    if isinstance(block, VocabularyBlock):
        return block
    if block:
        raise InputError(
            f"The block {name!r} holds measurements, not items that can be counted. To compare measurements between "
            "L1s, use `profile`."
        )
    raise InputError(
        f"There is no stream {name!r}. Give one of {quote_list([*STREAMS, *_CORRECTION_STREAMS], 20)}, a column of "
        f"your table as {_COLUMN_PREFIX}NAME, or a block of the recipe that --recipe names."
    )


def work_for_stream(name: str, block: VocabularyBlock, settings: Configuration) -> Work:
    """Describe the work of extracting the block that the stream `name` resolved to."""
    is_recipe_block = settings.study.recipe and name in settings.recipe.features
    keys: Sequence[str] = ["features"] if is_recipe_block else []
    return Work([block], extra_columns=required_columns([block]), extra_keys=keys)
