"""The registry of feature block types. block.py describes their interface."""

from typing import Any

from nli_spark.errors import closest_spelling, quote_list
from nli_spark.features.blocks import corrections, custom, families, language_model, ngrams
from nli_spark.features.blocks.block import Block
from nli_spark.settings.study import as_list

# To add a block type, write its module and list its class here. The first class that accepts a block's keys is used,
# so OwnStream must come before NgramBlock.
BLOCK_TYPES: list[type[Block]] = [
    custom.CustomStream,
    custom.CustomNumbers,
    custom.CustomCategories,
    ngrams.NgramBlock,
    families.CountedFamily,
    families.MeasuredFamily,
    corrections.CorrectionBlock,
    language_model.LanguageModelBlock,
]
# Two of Cimino et al.'s families are n-grams, and so are mined like any others.
_NGRAM_FAMILIES: dict[str, dict[str, Any]] = {
    "word-ngrams": {"stream": "token", "n_min": 1, "n_max": 2},
    "character-bigrams": {"stream": "char", "n_min": 2, "n_max": 2},
}


def resolve_block_type(name: str, keys: dict[str, Any], recipe: str) -> tuple[type[Block], dict[str, Any]]:
    """Return the block class and the normalized keys for one block of a recipe.

    Keys that belong only to other block types are dropped, so that --set can change a block's type.
    """
    keys = _with_family(name, _expand_shorthand(keys, f"{name} in {recipe}"))
    block_type = next(block_type for block_type in BLOCK_TYPES if block_type.accepts_keys(keys))
    inapplicable_keys = {key for other in BLOCK_TYPES for key in other.model_fields} - block_type.model_fields.keys()
    return block_type, {key: value for key, value in keys.items() if key not in inapplicable_keys}


def _expand_shorthand(keys: dict[str, Any], function_name: str) -> dict[str, Any]:
    """Expand the shorthand for custom blocks (`numbers`, `categories` or a callable `stream`) into full keys."""
    shorthand_keys = [key for key in ("numbers", "categories", "stream") if key in keys]
    if not shorthand_keys or (shorthand_keys == ["stream"] and not callable(keys["stream"])):
        return keys
    if len(shorthand_keys) > 1:
        raise ValueError(f"a block takes only one of {quote_list(shorthand_keys)}")
    (key,) = shorthand_keys
    # With unit norm, the block has the same weight as each block of the `best` recipe.
    expanded = {"weighting": "binary-idf", **keys, "family": "ngrams" if key == "stream" else key}
    source = expanded.pop(key)
    if "layers" in keys:
        expanded["layers"] = as_list(keys["layers"])
    return expanded | ({"function": source, "own": function_name} if callable(source) else {"columns": as_list(source)})


def _with_family(name: str, keys: dict[str, Any]) -> dict[str, Any]:
    """Fill in `family`. It defaults to the block's name, or to n-grams if that is no family and n-gram keys are set."""
    known_families = [*_NGRAM_FAMILIES, *(family for block_type in BLOCK_TYPES for family in block_type.families)]
    has_ngram_keys = name not in known_families and keys.keys() & {"stream", "n_min", "n_max"}
    family = keys.get("family", "ngrams" if has_ngram_keys else name)
    if family not in known_families:
        raise ValueError(
            f"there is no family {family!r} (did you mean {closest_spelling(str(family), known_families)!r}?)"
        )
    if family in _NGRAM_FAMILIES:
        return _NGRAM_FAMILIES[family] | keys | {"family": "ngrams"}
    return keys | {"family": family}
