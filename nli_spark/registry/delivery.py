"""Checks of a delivery of data that need no scores: its columns, its authors, and the size and labels of each L1."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from nli_spark.corpus.catalog import Catalog
from nli_spark.errors import InputError, listing, plural
from nli_spark.feedback.journal import Journal
from nli_spark.models.model import Model

# `retrain` leaves out an L1 with fewer texts, and a version that has one may lose it.
FEWEST_TEXTS = 5
_LEAST_KEPT = 0.5
_MOST_RELABELLED = 0.05
_MOST_MOVED = 0.25


def require_column(sources: list[dict[str, Any]], field: str, expected: str, journal: Journal) -> None:
    """Refuse the tables in which no column was found for this field. `expected` says what the column should be."""
    if files := [name for source in sources for name in source["tables_without"][field]]:
        journal.refuse(
            "missing-columns",
            f"There is no {expected} in {listing(files, 3)}. Rename the column there, or name it with --column "
            f"{field}=NAME.",
        )


def require_same_authors(frozen: Catalog, catalog: Catalog, is_held_out: np.ndarray) -> None:
    """Refuse a corpus in which the serving version's held-out texts have moved to the training side."""
    still_there = frozen.among("digest", catalog.counts("digest"))
    moved = int((still_there & ~frozen.among("digest", catalog["digest"][is_held_out].counts())).sum())
    if moved > max(_MOST_MOVED * still_there.sum(), 1):
        raise InputError(
            f"The author column has changed: {moved:,} of the serving version's {still_there.sum():,} held-out texts "
            "now have another author, or none, so that version would be scored on its own training texts. Restore "
            "the ids, name their column with --column author=NAME, or pass --force."
        )


def shrunken_l1s(before: Model, after: Model) -> Iterator[str]:
    """Yield the reasons to reject a model that has lost an L1, or much of an L1's training data."""
    old, new = (model.record["data"]["labels"] for model in (before, after))
    old = {label: texts for label, texts in old.items() if texts >= FEWEST_TEXTS}
    if lost := [label for label in old if label not in new]:
        yield f"It has lost the L1 {listing(lost)}."
    for label, texts in old.items():
        if 0 < new.get(label, 0) < _LEAST_KEPT * texts:
            yield f"It has {plural(new[label], 'text')} of the L1 {label!r}, and the serving version had {texts:,}."


def relabelled_texts(before: pd.DataFrame, catalog: Catalog, margin: float) -> Iterator[str]:
    """Yield the reason to reject a corpus that gives many known texts another L1. `before` has `digest` and `l1`."""
    known = catalog.take(catalog.among("digest_as_read", before["digest"].tolist()))
    labelled = set(zip(known["digest_as_read"], known["l1"], strict=True))
    both = before[before["digest"].isin(known.counts("digest_as_read"))]
    changed = sum(pair not in labelled for pair in zip(both["digest"], both["l1"], strict=True))
    if changed > max(max(_MOST_RELABELLED, margin) * len(both), 1):
        yield f"{changed:,} of {len(both):,} texts that the serving version was trained on now have another L1."
