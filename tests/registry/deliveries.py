"""Synthetic deliveries of essays, and helpers that read the registry in the working folder."""

from pathlib import Path

import nli_spark
from nli_spark.corpus.synthetic import synthetic_essays
from nli_spark.registry.store import Registry
from nli_spark.storage.locations import LocalLocation

FIRST = [essay | {"author": essay["id"]} for essay in synthetic_essays(40, 0, "first")]
SECOND = [essay | {"author": essay["id"]} for essay in synthetic_essays(30, 1, "second")]
NEW_TEXTS = [essay["text"] for essay in synthetic_essays(2, 9)]
LABELS = sorted({essay["l1"] for essay in FIRST})
MISLABELLED = [
    essay | {"author": essay["id"], "l1": LABELS[LABELS.index(essay["l1"]) - 1]}
    for essay in synthetic_essays(80, 2, "bad")
]


def serving_predictions():
    return nli_spark.load_model("registry").predict(NEW_TEXTS)


def registry_state():
    return Registry(LocalLocation(Path("registry"))).read_state()
