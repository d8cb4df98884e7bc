"""Fetches what PyPI does not have from conda-forge, into the user's cache folder."""

import asyncio
import os
from pathlib import Path

from nli_spark import progress
from nli_spark.errors import InputError


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nli-spark"
    return Path(os.environ.get("NLI_SPARK_HOME") or default)


def fetched(name: str) -> Path | None:
    """The prefix under which `name` was fetched, if that ran to its end."""
    prefix = cache_folder() / name
    return prefix if (prefix / ".complete").exists() else None


def fetch(name: str, spec: str, remedy: str) -> Path:
    from rattler import VirtualPackage, install, solve

    async def solve_and_install() -> None:
        records = await solve(["conda-forge"], [spec], virtual_packages=VirtualPackage.detect())
        await install(records, target_prefix=prefix, show_progress=False)

    prefix = cache_folder() / name
    progress.stage(f"Fetching {spec} from conda-forge into {prefix}")
    try:
        asyncio.run(solve_and_install())
    except Exception as error:  # rattler's errors share no base class
        raise InputError(f"Could not fetch {spec} from conda-forge ({error}). {remedy}") from None
    (prefix / ".complete").touch()
    return prefix
