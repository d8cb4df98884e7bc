"""Packs this Python environment, with an interpreter, for machines that have neither."""

import sys
import sysconfig
import tarfile
from pathlib import Path

from nli_spark.errors import InputError
from nli_spark.feedback import progress
from nli_spark.settings.paths import is_uri
from nli_spark.storage import conda
from nli_spark.storage.home import ensure_downloaded
from nli_spark.storage.locations import LocalLocation
from nli_spark.storage.publish import publish_file

# Spark provides the first two, and this package is shipped with each job.
_EXCLUDED_PREFIXES = ("pyspark", "py4j", "nli_spark", "__editable__")


def pack_environment(out: str, *, overwrite: bool) -> None:
    if is_uri(out) or not out.endswith((".tar.gz", ".tgz")):
        raise InputError(
            f"Cannot write {out}. Give a local path that ends in .tar.gz, because Spark needs that suffix to unpack "
            "the file."
        )
    with publish_file(LocalLocation(Path(out)), overwrite=overwrite) as file:
        _pack(Path(str(file)))


def _pack(target: Path) -> None:
    """Archive the installed packages together with a Python interpreter from conda-forge.

    That interpreter runs from any folder, unlike a virtual environment's.
    """
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    remedy = "Pack the environment with conda-pack instead."
    interpreter = ensure_downloaded(
        f"python-{version}", lambda folder: conda.install([f"python={version}"], folder, remedy)
    )
    site_packages = f"lib/python{version}/site-packages"
    progress.stage(f"Packing {sys.prefix}")
    with tarfile.open(target, "w:gz", compresslevel=1) as archive:
        for name in ("bin", "lib"):
            archive.add(interpreter / name, name, filter=lambda entry: None if entry.name == site_packages else entry)
        for folder in sorted({Path(sysconfig.get_path(kind)).resolve() for kind in ("purelib", "platlib")}):
            for entry in sorted(folder.iterdir()):
                if not entry.name.startswith(_EXCLUDED_PREFIXES):
                    archive.add(entry.resolve(), f"{site_packages}/{entry.name}")
