"""The kinds of block. block.py says what one does."""

from typing import Any

from nli_spark.errors import listing, nearest
from nli_spark.features.blocks import corrections, families, language_model, ngrams, own
from nli_spark.features.blocks.block import Block
from nli_spark.settings.study import as_list

# To add a kind, write its module and name its class here. A block is of the first kind that takes its keys, so
# OwnStream stands before NgramBlock.
KINDS: list[type[Block]] = [
    own.OwnStream,
    own.OwnNumbers,
    own.OwnCategories,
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


def kind_and_keys(name: str, keys: dict[str, Any], recipe: str) -> tuple[type[Block], dict[str, Any]]:
    """For a block as a recipe has it. Keys of other kinds are left out, so that --set can change its kind."""
    keys = _with_family(name, _spelled_out(keys, f"{name} in {recipe}"))
    kind = next(kind for kind in KINDS if kind.takes(keys))
    foreign = {key for other in KINDS for key in other.model_fields} - kind.model_fields.keys()
    return kind, {key: value for key, value in keys.items() if key not in foreign}


def _spelled_out(keys: dict[str, Any], function_name: str) -> dict[str, Any]:
    """A user writes `numbers`, `categories`, or a `stream` that is a function."""
    given = [key for key in ("numbers", "categories", "stream") if key in keys]
    if not given or (given == ["stream"] and not callable(keys["stream"])):
        return keys
    if len(given) > 1:
        raise ValueError(f"a block takes only one of {listing(given)}")
    (key,) = given
    # A block of unit length weighs as much as each of those in `best`.
    spelled = {"weighting": "binary-idf", **keys, "family": "ngrams" if key == "stream" else key}
    source = spelled.pop(key)
    if "layers" in keys:
        spelled["layers"] = as_list(keys["layers"])
    return spelled | ({"function": source, "own": function_name} if callable(source) else {"columns": as_list(source)})


def _with_family(name: str, keys: dict[str, Any]) -> dict[str, Any]:
    """A block that names no family is of the family that it is named after, or else holds n-grams."""
    known = [*_NGRAM_FAMILIES, *(family for kind in KINDS for family in kind.families)]
    holds_ngrams = name not in known and keys.keys() & {"stream", "n_min", "n_max"}
    family = keys.get("family", "ngrams" if holds_ngrams else name)
    if family not in known:
        raise ValueError(f"there is no family {family!r} (did you mean {nearest(str(family), known)!r}?)")
    if family in _NGRAM_FAMILIES:
        return _NGRAM_FAMILIES[family] | keys | {"family": "ngrams"}
    return keys | {"family": family}
