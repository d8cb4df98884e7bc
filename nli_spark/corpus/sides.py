"""Reads the column `split` (train, dev or test), and keeps test texts and their authors out of training."""

import numpy as np

from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.strings import Strings
from nli_spark.errors import InputError, plural, quote_list
from nli_spark.feedback.journal import Journal
from nli_spark.readers.schema import SPLIT_ALIASES

COPY_OF_A_TEST_TEXT = "copy of a test text"
BY_A_TEST_AUTHOR = "by the author of a test text"


def checked_split_column(catalog: Catalog) -> Strings:
    """Return each document's `split` as train, dev, test or the empty string, and reject any other value."""
    if unknown := [value for value in catalog.counts("split") if value not in SPLIT_ALIASES]:
        raise InputError(
            f"The column 'split' holds {quote_list(unknown)}. Use train, dev and test, or ignore the column by "
            "passing --column split= with no name."
        )
    return catalog["split"]


def is_for_testing(catalog: Catalog) -> np.ndarray:
    """Return a mask of the documents that are in a test corpus or whose split is `test`."""
    return catalog["is_test"] | (catalog["split"] == "test")


def drop_test_rows(catalog: Catalog, journal: Journal, *, include_test: bool, note_ending: str) -> Catalog:
    """Return the rows that a job may use to fit, select or compare models.

    Rows whose split is `test`, their copies and their authors' other texts are dropped, unless `include_test` is set. A
    separate test corpus is kept, since it is scored whole. `note_ending` completes the note "Rows ... were not".
    """
    in_test_split = is_for_testing(catalog) & ~catalog["is_test"]
    if include_test or not in_test_split.any():
        return catalog
    journal.note(f"Rows whose split is 'test' were not {note_ending}.")
    journal.drop("test split", int(in_test_split.sum()))
    rest = drop_leaking_texts(catalog, in_test_split, ~is_for_testing(catalog), journal)
    return rest.take(rest["is_test"] | ~is_for_testing(rest))


def drop_leaking_texts(catalog: Catalog, is_tested: np.ndarray, is_trained: np.ndarray, journal: Journal) -> Catalog:
    """Drop the training texts that are copies of test texts, or that are by the author of a test text."""
    is_copy = is_trained & catalog.is_copy_of(is_tested)
    is_by_author = is_by_test_author(catalog, is_tested, is_trained & ~is_copy, journal)
    journal.drop(COPY_OF_A_TEST_TEXT, int(is_copy.sum()))
    journal.drop(BY_A_TEST_AUTHOR, int(is_by_author.sum()))
    note_shared_authors(catalog, is_by_author, journal)
    return catalog.take(~is_copy & ~is_by_author)


def is_by_test_author(catalog: Catalog, is_tested: np.ndarray, is_trained: np.ndarray, journal: Journal) -> np.ndarray:
    """Return a mask of the training texts that must be left out because their authors are tested."""
    is_shared = is_trained & catalog.shares_value("person", is_tested)
    if not is_shared.any():
        return is_shared
    if "shared-authors" in journal.allowed:
        journal.warn(
            "Some authors are on both sides of the given split, which --set allow=shared-authors permits. The score "
            "may be too high, because the classifier can recognise those authors and not just their L1s."
        )
        return np.zeros(len(catalog), bool)
    if len(catalog["l1"][is_trained & ~is_shared].counts()) < 2:
        raise InputError(
            f"{_shared_authors_message(catalog, is_shared)}, and without their texts too little is left to train on. "
            f"Split the texts by author, as --protocol kfold does. {_shared_authors_remedy(catalog)}"
        )
    return is_shared


def note_shared_authors(catalog: Catalog, is_left_out: np.ndarray, journal: Journal) -> None:
    if is_left_out.any():
        journal.note(
            f"{_shared_authors_message(catalog, is_left_out)}, so training left out "
            f"{plural(int(is_left_out.sum()), 'text')} of theirs. {_shared_authors_remedy(catalog)}"
        )


def _shared_authors_message(catalog: Catalog, rows: np.ndarray) -> str:
    names = catalog["author_id"][rows].counts()
    return f"Some authors are on both sides of the given split{f' ({quote_list(names, 3)})' if names else ''}"


def _shared_authors_remedy(catalog: Catalog) -> str:
    unrelated_hint = " If the corpora number their authors separately, pass --set read.unrelated_sources=true."
    allow_hint = "If a published protocol requires training on their texts, pass --set allow=shared-authors."
    return allow_hint + (unrelated_hint if catalog["is_test"].any() else "")
