"""Downloads packages that are not on PyPI from conda-forge."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from nli_spark.errors import InputError
from nli_spark.feedback import progress
from nli_spark.storage.home import home

CHANNELS = ["conda-forge"]


def install(specs: list[str], prefix: Path, remedy: str) -> None:
    """Install packages and their dependencies into `prefix`."""
    import rattler

    cache = home() / "conda"  # rattler's default cache is in ~/.cache, which may not be accessible

    async def solve_and_install() -> None:
        virtual_packages = rattler.VirtualPackage.detect()
        records = await rattler.solve(
            CHANNELS, specs, rattler.Gateway(cache / "index"), virtual_packages=virtual_packages
        )
        await rattler.install(records, target_prefix=prefix, cache_dir=cache / "packages", show_progress=False)

    _fetch(solve_and_install(), specs[0], remedy)


def unpack(spec: str, folder: Path, remedy: str) -> None:
    """Download and unpack one platform-independent package, without its dependencies."""
    from rattler import Client, Gateway
    from rattler.package_streaming import download_and_extract

    async def download() -> None:
        results = await Gateway(folder / ".index").query(CHANNELS, ["noarch"], [spec], recursive=False)
        newest = max((record for records in results for record in records), key=lambda record: record.version)
        await download_and_extract(Client(), newest.url, folder, newest.sha256)

    _fetch(download(), spec, remedy)


def _fetch(coroutine: Coroutine[Any, Any, None], spec: str, remedy: str) -> None:
    progress.stage(f"Fetching {spec} from conda-forge")
    try:
        with ThreadPoolExecutor(1) as thread:  # a notebook's own thread already runs an event loop
            thread.submit(asyncio.run, coroutine).result()
    except Exception as error:  # rattler's errors share no base class
        raise InputError(f"Could not fetch {spec} from conda-forge ({error}). {remedy}") from None
