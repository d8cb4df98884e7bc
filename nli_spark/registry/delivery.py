"""Compares new training data with the previous data: its fingerprint, columns, authors, labels and drift."""

import json
from collections.abc import Iterator
from hashlib import sha256
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nli_spark.annotation.annotating import AnnotationService
from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.loading import Corpus
from nli_spark.errors import InputError, plural, quote_list
from nli_spark.features.blocks.block import required_columns
from nli_spark.feedback.journal import Journal
from nli_spark.models.model import Model
from nli_spark.models.provenance import training_label_shares
from nli_spark.models.recipe import Recipe
from nli_spark.settings.study import Fitting

# `retrain` drops an L1 with fewer texts than this, and the gate does not reject a candidate for losing such an L1.
MIN_TEXTS_PER_L1 = 5
_MIN_KEPT_SHARE = 0.5
_MAX_RELABELLED_SHARE = 0.05
_MAX_MOVED_SHARE = 0.25


def require_column(sources: list[dict[str, Any]], field: str, expected: str, journal: Journal) -> None:
    """Reject tables in which no column was found for `field`. `expected` describes that column in the message."""
    if files := [name for source in sources for name in source["tables_without"][field]]:
        journal.refuse(
            "missing-columns",
            f"There is no {expected} in {quote_list(files, 3)}. Rename the column there, or name it with --column "
            f"{field}=NAME.",
        )


def require_same_authors(frozen: Catalog, catalog: Catalog, is_held_out: np.ndarray) -> None:
    """Refuse a corpus in which the serving version's held-out texts have moved to the training side."""
    is_present = frozen.isin("digest", catalog.counts("digest"))
    n_moved = int((is_present & ~frozen.isin("digest", catalog["digest"][is_held_out].counts())).sum())
    if n_moved > max(_MAX_MOVED_SHARE * is_present.sum(), 1):
        raise InputError(
            f"The author column has changed: {n_moved:,} of the serving version's {is_present.sum():,} held-out texts "
            "now have another author, or none, so that version would be scored on its own training texts. Restore "
            "the ids, name their column with --column author=NAME, or pass --force."
        )


def l1_loss_reasons(before: Model, after: Model) -> Iterator[str]:
    """Yield the reasons to reject a model that has lost an L1, or much of an L1's training data."""
    old, new = (model.record["data"]["labels"] for model in (before, after))
    old = {label: n_texts for label, n_texts in old.items() if n_texts >= MIN_TEXTS_PER_L1}
    if lost := [label for label in old if label not in new]:
        yield f"It was not trained on the L1 {quote_list(lost)}, which the serving version knows."
    for label, n_texts in old.items():
        if 0 < new.get(label, 0) < _MIN_KEPT_SHARE * n_texts:
            yield (
                f"It was trained on only {plural(new[label], 'text')} of the L1 {label!r}, whereas the serving version "
                f"had {n_texts:,}."
            )


def relabelling_reasons(sample: pd.DataFrame, catalog: Catalog, margin: float) -> Iterator[str]:
    """Yield the reason to reject a corpus that gives many known texts another L1. `sample` has `digest` and `l1`."""
    known = catalog.take(catalog.isin("digest_as_read", sample["digest"].tolist()))
    current_pairs = set(zip(known["digest_as_read"], known["l1"], strict=True))
    common = sample[sample["digest"].isin(known.counts("digest_as_read"))]
    n_changed = sum(pair not in current_pairs for pair in zip(common["digest"], common["l1"], strict=True))
    if n_changed > max(max(_MAX_RELABELLED_SHARE, margin) * len(common), 1):
        yield f"{n_changed:,} of {len(common):,} texts that the serving version was trained on now have another L1."


def summarise_drift(before: Model, after: Model) -> dict[str, Any]:
    """Summarise how the label distribution, vocabularies and number of features changed between two models."""
    old_shares, new_shares = training_label_shares(before), training_label_shares(after)
    changes = {label: new_shares.get(label, 0) - old_shares.get(label, 0) for label in sorted(old_shares | new_shares)}
    common_sources = sorted(before.learned.vocabularies.keys() & after.learned.vocabularies.keys())
    return {
        "labels": {
            "added": sorted(new_shares.keys() - old_shares.keys()),
            "lost": sorted(old_shares.keys() - new_shares.keys()),
            "change_of_share": changes,
            "total_variation": sum(map(abs, changes.values())) / 2,
        },
        "vocabulary": {name: _turnover(_tokens(before, name), _tokens(after, name)) for name in common_sources},
        "features": {"before": before.record["features"], "after": after.record["features"]},
    }


def _tokens(model: Model, source: str) -> set[str]:
    return set(model.learned.vocabularies[source].tokens)


def _turnover(old: set[str], new: set[str]) -> dict[str, float]:
    n_kept = len(old & new)
    return {
        "kept": n_kept,
        "added": len(new) - n_kept,
        "lost": len(old) - n_kept,
        "jaccard": n_kept / (len(old | new) or 1),
    }


def run_key(corpus: Corpus, recipe: Recipe, seed: int, annotation: AnnotationService, fitting: Fitting) -> str:
    """Return a hash of the data, recipe, seed and solver settings, used to detect a run that repeats the last one.

    Existing registries store this hash, so any new component must be included only when it is set.
    """
    inputs: list[Any] = [corpus.describe()["fingerprint"], recipe.identity(), seed]
    if recipe.layers:
        annotation_digest = corpus.documents("text", "conllu").map_sum(_sum_digests)
        inputs += [annotation.choose_annotator(corpus).identity, annotation_digest.tolist()]
    if required_columns(recipe.blocks):
        inputs.append(corpus.documents("text", "extras").map_sum(_sum_digests).tolist())
    inputs += {block.source: block.checksum for block in recipe.blocks if block.checksum}.values()
    if solver := fitting.model_dump(exclude_defaults=True):
        inputs.append(solver)
    return sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()


def _sum_digests(documents: pa.RecordBatch) -> np.ndarray:
    """Return the sum of the rows' SHA-256 digests, which does not depend on the order of the rows."""
    pairs = zip(*documents.drop_columns("doc").to_pydict().values(), strict=True)
    digests = b"".join(sha256(json.dumps(pair).encode()).digest() for pair in pairs)
    return np.frombuffer(digests, "<u4").reshape(-1, 8).sum(axis=0, dtype=np.int64)
