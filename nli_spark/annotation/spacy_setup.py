"""Installs spaCy's small English pipeline, which conda-forge has and PyPI does not."""

import shutil
import sysconfig
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from nli_spark.annotation.spacy_pipeline import DEFAULT_MODEL
from nli_spark.errors import InputError
from nli_spark.storage import conda

_REMEDY = f"Install it with `python -m spacy download {DEFAULT_MODEL}`."


def ensure_default_model() -> None:
    if find_spec(DEFAULT_MODEL):
        return
    site = Path(sysconfig.get_path("purelib"))
    try:
        # Unpack next to the destination, so that each folder can be moved into place atomically.
        with TemporaryDirectory(dir=site, prefix=".nli-spark-") as folder:
            conda.unpack(f"spacy-model-{DEFAULT_MODEL} 3.8.*", Path(folder), _REMEDY)
            for entry in sorted(Path(folder, "site-packages").iterdir(), key=lambda path: path.name == DEFAULT_MODEL):
                shutil.rmtree(site / entry.name, ignore_errors=True)
                entry.rename(site / entry.name)
    except OSError as error:
        raise InputError(
            f"Cannot install {DEFAULT_MODEL} in {site} ({error.strerror}). Use a virtual environment."
        ) from None
