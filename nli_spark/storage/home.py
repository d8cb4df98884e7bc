"""The per-user folder for nli-spark's downloads and caches."""

import atexit
import os
import shutil
from collections.abc import Callable
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile, mkdtemp
from uuid import uuid4

from nli_spark.errors import InputError

_REMEDY = "Set NLI_SPARK_HOME to a folder that you can write in."


def home() -> Path:
    if configured_home := os.environ.get("NLI_SPARK_HOME"):
        return Path(configured_home)
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nli-spark"
    except RuntimeError:
        raise InputError(f"This user has no home folder. {_REMEDY}") from None


def default_cache() -> Path:
    return home() / "annotations"


def ensure_downloaded(name: str, fetch: Callable[[Path], None]) -> Path:
    """Return the named folder in the home folder, calling `fetch` to fill it unless an earlier call completed."""
    folder = home() / name
    try:
        if (folder / ".complete").exists():
            return folder
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()  # the folder may exist but be read-only
    except OSError as error:
        raise InputError(f"Cannot keep {name} in {folder.parent} ({error.strerror}). {_REMEDY}") from None
    fetch(folder)
    (folder / ".complete").touch()
    return folder


def ensure_cached_file(name: str, write: Callable[[Path], object]) -> Path:
    """Return the named file, calling `write` to create it if it is missing. `name` must identify the contents.

    The file is in a folder that only its owner can read, and it outlives the job so that Spark can read it later. If
    there is no writable home folder, the file is temporary and lasts as long as this process.
    """
    try:
        return _write_once(home() / name, write)
    except (InputError, OSError):
        return _write_once(_temporary_home() / name, write)


def _write_once(file: Path, write: Callable[[Path], object]) -> Path:
    if not file.exists():
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        draft = file.with_name(uuid4().hex)
        try:
            write(draft)
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)
    return file


@cache
def _temporary_home() -> Path:
    folder = mkdtemp(prefix="nli-spark-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
