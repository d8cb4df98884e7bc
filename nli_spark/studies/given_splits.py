"""Splits that come with the data: a `fold` column, a `split` column, or a test corpus."""

import numpy as np

from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.schema import SPLITS
from nli_spark.errors import InputError, listing
from nli_spark.journal import Journal
from nli_spark.studies.splits import CROSS_CORPUS, SAME_CORPUS, Split


def sides(catalog: Catalog) -> np.ndarray:
    """Each document's `split`, as train, dev, test or the empty string."""
    if unknown := [value for value in catalog.counts("split") if value not in SPLITS]:
        raise InputError(
            f"The column 'split' holds {listing(unknown)}. Use train, dev and test, or ignore it with --column split=."
        )
    return catalog["split"]


def without_test_rows(catalog: Catalog, journal: Journal, were_not: str) -> Catalog:
    is_test = sides(catalog) == "test"
    if not is_test.any():
        return catalog
    journal.note(f"Rows whose split is 'test' were not {were_not}.")
    is_copy = catalog.copies_of(is_test)[~is_test]
    return catalog.drop(is_test, "test split", journal).drop(is_copy, "copy of a test text", journal)


def by_fold_column(catalog: Catalog) -> list[Split]:
    names = sorted(catalog.counts("fold"), key=lambda name: (len(name), name))
    if len(names) < 2:
        raise InputError("The protocol 'fold' needs a column 'fold' with two values or more. Try --protocol kfold.")
    fold = catalog["fold"]
    return [Split(name, np.flatnonzero(fold != name), {SAME_CORPUS: np.flatnonzero(fold == name)}) for name in names]


def by_split_column(catalog: Catalog, scored: str) -> list[Split]:
    side = sides(catalog)
    train = (side == "train") | ((side == "dev") & (scored == "test"))
    for name, rows in (("train", train), (scored, side == scored)):
        if not rows.any():
            other = ", or score the dev rows with --set protocol.score=dev" if name == "test" and "dev" in side else ""
            raise InputError(f"No labelled document has {name!r} in a column 'split'. Try --protocol kfold{other}.")
    return [Split(scored, np.flatnonzero(train), {SAME_CORPUS: np.flatnonzero(side == scored)})]


def by_test_corpus(catalog: Catalog) -> list[Split]:
    is_test = catalog["is_test"]
    if not is_test.any():
        raise InputError("The protocol 'test' needs a test corpus. Give one with --test.")
    return [Split("test", np.flatnonzero(~is_test), {CROSS_CORPUS: np.flatnonzero(is_test)})]
