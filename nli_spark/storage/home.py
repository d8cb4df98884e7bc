"""The user's folder for what nli-spark fetches or caches."""

import os
from collections.abc import Callable
from pathlib import Path


def home() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nli-spark"
    return Path(os.environ.get("NLI_SPARK_HOME") or default)


def fetched(name: str, fetch: Callable[[Path], None]) -> Path:
    """A folder that `fetch` has filled. It is called again unless it once ran to its end."""
    folder = home() / name
    if not (folder / ".complete").exists():
        folder.mkdir(parents=True, exist_ok=True)
        fetch(folder)
        (folder / ".complete").touch()
    return folder
