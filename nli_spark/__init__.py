"""Native Language Identification on Apache Spark.

The names in ``__all__`` are the public API, with those of `nli_spark.sklearn` and `nli_spark.ml`.
Everything else may change between releases.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from nli_spark.version import __version__ as __version__

if TYPE_CHECKING:
    from nli_spark.api import (
        InputError,
        concordance,
        evaluate,
        evidence,
        explain,
        inspect,
        load_model,
        load_results,
        load_vectors,
        mine_ngrams,
        predict,
        profile,
        read_corpus,
        sweep,
        train,
        weights,
    )

# MLflow and the model hub read these when they are imported, and report their use unless told not to.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

__all__ = [
    "InputError",
    "concordance",
    "evaluate",
    "evidence",
    "explain",
    "inspect",
    "load_model",
    "load_results",
    "load_vectors",
    "mine_ngrams",
    "predict",
    "profile",
    "read_corpus",
    "sweep",
    "train",
    "weights",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `--help` and Spark's workers import only what they need.
    if name in __all__:
        return getattr(import_module("nli_spark.api"), name)
    raise AttributeError(f"module 'nli_spark' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
