"""Tells whether a run would train the same model as the last one."""

import json
from hashlib import sha256
from typing import Any

import numpy as np
import pyarrow as pa

from nli_spark.annotation.annotating import Annotation
from nli_spark.corpus.loading import Corpus
from nli_spark.features.blocks.block import columns_for
from nli_spark.models.recipe import Recipe
from nli_spark.settings.study import Fitting


def run_key(corpus: Corpus, recipe: Recipe, seed: int, annotation: Annotation, fitting: Fitting) -> str:
    """Stored registries rely on these parts, so a new one may count only where it is set."""
    inputs: list[Any] = [corpus.describe()["fingerprint"], recipe.identity(), seed]
    if recipe.layers:
        given = corpus.documents("text", "conllu").total(_digests)
        inputs += [annotation.annotator_for(corpus).identity, given.tolist()]
    if columns_for(recipe.blocks):
        inputs.append(corpus.documents("text", "extras").total(_digests).tolist())
    inputs += {block.source: block.checksum for block in recipe.blocks if block.checksum}.values()
    if solver := fitting.model_dump(exclude_defaults=True):
        inputs.append(solver)
    return sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()


def _digests(documents: pa.RecordBatch) -> np.ndarray:
    """A sum, which no order of the rows changes."""
    pairs = zip(*documents.drop_columns("doc").to_pydict().values(), strict=True)
    digests = b"".join(sha256(json.dumps(pair).encode()).digest() for pair in pairs)
    return np.frombuffer(digests, "<u4").reshape(-1, 8).sum(axis=0, dtype=np.int64)
