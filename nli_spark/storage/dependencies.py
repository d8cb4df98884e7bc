"""The packages that nli-spark depends on, as its own metadata declares them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata


def installed_dependencies(extras: Sequence[str] = ()) -> dict[str, str | None]:
    """Return each dependency's installed version, or None. The result is empty where nli-spark has no metadata."""
    conditions = ["", *(f'extra == "{extra}"' for extra in extras)]
    with suppress(metadata.PackageNotFoundError):
        declared = [requirement.partition(";") for requirement in metadata.requires("nli-spark") or []]
        names = [re.split(r"[^\w.-]", name)[0] for name, _, condition in declared if condition.strip() in conditions]
        return {name: next((dist.version for dist in metadata.distributions(name=name)), None) for name in names}
    return {}
