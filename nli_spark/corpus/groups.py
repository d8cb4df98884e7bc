"""Decides which texts are treated as having the same author, and which must stay on one side of a split.

docs/independence.md gives the rules.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nli_spark.corpus.catalog import Catalog, renumber_by_appearance
from nli_spark.errors import plural, quote_list
from nli_spark.feedback.journal import Journal

# A text shared by more authors than this is taken to be a stock text, and does not link them.
MAX_LINKED_AUTHORS = 5
_MIN_RATIO_TO_MEDIAN_SIZE = 3


def resolve_authors(catalog: Catalog) -> np.ndarray:
    """Return a number for each document's author. Two different known authors are never merged.

    A text with no known author is assigned to the author of its copies and near-duplicates.
    """
    return _component_ids(catalog, *_author_links(catalog))


def independent_groups(catalog: Catalog) -> np.ndarray:
    """Return a group number for each document, such that a split must keep each group on one side.

    The groups are those of `resolve_authors`, except that authors are merged if they share a merged document, or if a
    few of them share a long text.
    """
    links = [*_author_links(catalog), _equal_value_links(catalog, "person")]
    author_ids = _component_ids(catalog, *links)
    merged_ids = _component_ids(catalog, *links, _equal_value_links(catalog, "duplicate_cluster"))
    n_authors = np.bincount(merged_ids[np.unique(author_ids, return_index=True)[1]])
    is_too_large = n_authors[merged_ids] > MAX_LINKED_AUTHORS
    return renumber_by_appearance(np.where(is_too_large, len(catalog) + author_ids, merged_ids))


def duplicates_another_author(catalog: Catalog) -> np.ndarray:
    """Return a mask of the long texts that are copies of an earlier document by a different author."""
    _, first, digest_codes = np.unique(catalog.codes("digest"), return_index=True, return_inverse=True)
    author_ids = resolve_authors(catalog)
    return (catalog["duplicate_cluster"] != "") & (author_ids != author_ids[first[digest_codes]])


def warn_of_large_group(catalog: Catalog, share: float, journal: Journal) -> None:
    """Warn if one group is too large for even, stratified splits.

    `share` is the fraction of all texts, and of each L1's texts, that is meant to be held out at a time.
    """
    groups, labels = independent_groups(catalog), catalog.codes("l1")
    sizes = np.bincount(groups)
    share_of_l1 = sparse.coo_array((1 / np.bincount(labels)[labels], (groups, labels))).tocsr().max(axis=1).toarray()
    is_large = (sizes > 1.25 * share * len(catalog)) | (share_of_l1.ravel() > max(2 * share, 0.5))
    is_large &= sizes >= _MIN_RATIO_TO_MEDIAN_SIZE * np.median(sizes)
    if not is_large.any():
        return
    members = catalog.take(groups == np.argmax(sizes * is_large))
    label, count = max(members.counts("l1").items(), key=lambda pair: pair[1])
    names = members.take(members["person"] != "").counts("author")
    description = (
        f"by the author {quote_list(names, 3)}"
        if names
        else f"of copies and drafts, such as {quote_list(members['id'], 1)}"
    )
    remedy = "If that name stands for no author, pass --set read.no_author=NAME." if names else "Remove the copies."
    journal.warn(
        f"One group {description} has {len(members):,} of the {plural(len(catalog), 'text')}, and {count:,} of the "
        f"{catalog.counts('l1')[label]:,} with the L1 {label!r}. It stays on one side, so the folds are uneven and "
        f"not stratified, and scores and probabilities depend on that one group. {remedy}"
    )


def _author_links(catalog: Catalog) -> list[np.ndarray]:
    is_known = catalog["person"] != ""
    anonymous = np.flatnonzero(~is_known)
    # Many people write the same few words, so a text that occurs often is not linked by its digest.
    digest_codes = catalog["digest"].codes[anonymous]
    infrequent = anonymous[np.bincount(digest_codes)[digest_codes] <= MAX_LINKED_AUTHORS]
    # Link an anonymous text to the first text in its near-duplicate cluster, preferring one with a known author.
    cluster_links = _equal_value_links(catalog, "duplicate_cluster", np.argsort(~is_known, kind="stable"))
    anonymous_cluster_links = cluster_links[~is_known[cluster_links[:, 0]]]
    return [
        _equal_value_links(catalog, "person", texts_per_row=1),
        _equal_value_links(catalog, "digest", infrequent),
        anonymous_cluster_links,
    ]


def _equal_value_links(
    catalog: Catalog, column: str, candidates: np.ndarray | None = None, *, texts_per_row: int = 2
) -> np.ndarray:
    """Pair each row in `candidates` with the first of those rows that has the same value in `column`.

    With `texts_per_row=1`, only the first text of a merged document is compared. With 2, both of its texts are.
    """
    candidates = np.arange(len(catalog)) if candidates is None else candidates
    values = catalog.column_for_both_texts(column).codes.reshape(2, -1)[:texts_per_row, candidates].T.ravel()
    rows = np.repeat(candidates, texts_per_row)[values > 0]
    _, first, inverse = np.unique(values[values > 0], return_index=True, return_inverse=True)
    return np.column_stack([rows, rows[first[inverse]]])


def _component_ids(catalog: Catalog, *links: np.ndarray) -> np.ndarray:
    pairs = np.vstack(links)
    graph = sparse.coo_array((np.ones(len(pairs)), (pairs[:, 0], pairs[:, 1])), (len(catalog), len(catalog)))
    return connected_components(graph, directed=False)[1]
