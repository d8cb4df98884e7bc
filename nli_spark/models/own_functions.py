"""A model stores the names of its user's functions and a sample of their output, but never their code."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from nli_spark.errors import InputError, listing
from nli_spark.features.blocks.own import OwnBlock
from nli_spark.models.model import Model

Functions = Mapping[str, Callable[[Any], Any]]


def with_functions(model: Model, functions: Functions) -> Model:
    needed = {name: block for name, block in model.recipe.blocks_of(OwnBlock).items() if block.own}
    if lacking := [name for name in needed if not callable(functions.get(name))]:
        raise InputError(
            f"The model takes the features {listing(lacking)} from a Python function, which is not stored with it. "
            f"Open it in Python: nli_spark.load_model(path, functions={{{lacking[0]!r}: your_function}})."
        )
    if idle := [name for name in functions if name not in needed]:
        raise InputError(f"The model has no features {listing(idle)} that come from a function. Leave that out.")
    bound = {name: block.model_copy(update={"function": functions[name]}) for name, block in needed.items()}
    if changed := [name for name, block in bound.items() if block.fingerprint() != model.record["functions"][name]]:
        raise InputError(
            f"The function for {listing(changed)} gives other values than in training, so the answers would be wrong. "
            "Give the same function, or train again."
        )
    return replace(model, recipe=model.recipe.replacing(bound))
