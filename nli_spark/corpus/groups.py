"""Decides which texts are treated as having the same author, and which must stay on one side of a split.

docs/independence.md gives the rules.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nli_spark.corpus.authors import factorize_authors
from nli_spark.corpus.catalog import Catalog, as_mask, factorize, first_indices, renumber_by_appearance
from nli_spark.errors import plural, quote_list
from nli_spark.feedback.journal import Journal

# A text shared by more authors than this is taken to be a stock text, and does not link them.
MAX_LINKED_AUTHORS = 5
_MIN_RATIO_TO_MEDIAN_SIZE = 3


def resolve_authors(catalog: Catalog) -> np.ndarray:
    """Return a number for each document's author. Two different known authors are never merged.

    A text with no known author is assigned to the author of its copies and near-duplicates.
    """
    return _merge_linked(factorize_authors(catalog), *_anonymous_links(catalog))


def independent_groups(catalog: Catalog) -> np.ndarray:
    """Return a group number for each document, such that a split must keep each group on one side.

    The groups are those of `resolve_authors`, except that authors are merged if they share a merged document, or if a
    few of them share a long text.
    """
    author_ids = resolve_authors(catalog)
    if catalog.has_values("second_person"):
        author_ids = _merge_linked(author_ids, _equal_value_links(catalog, "person"))
    merged_ids = _merge_linked(author_ids, _equal_value_links(catalog, "duplicate_cluster"))
    is_too_large = (np.bincount(merged_ids[first_indices(author_ids)]) > MAX_LINKED_AUTHORS)[merged_ids]
    merged_ids[is_too_large] = merged_ids.max(initial=0) + 1 + author_ids[is_too_large]
    del author_ids
    return renumber_by_appearance(merged_ids)


def duplicates_another_author(catalog: Catalog) -> np.ndarray:
    """Return a mask of the long texts that are copies of an earlier document by a different author."""
    long_rows = np.flatnonzero(catalog["duplicate_cluster"] != "")
    digest_codes, author_ids = factorize(catalog["digest"][long_rows]), resolve_authors(catalog)[long_rows]
    return as_mask(long_rows[author_ids != author_ids[first_indices(digest_codes)[digest_codes]]], len(catalog))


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
        f"of texts by the author {quote_list(names, 3)}"
        if names
        else f"of copies and near-duplicates ({quote_list(members['id'], 1)})"
    )
    remedy = (
        "If that name means that the author is unknown, pass --set read.no_author=NAME."
        if names
        else "Remove the copies."
    )
    journal.warn(
        f"One group {description} has {len(members):,} of the {plural(len(catalog), 'text')}, and {count:,} of the "
        f"{catalog.counts('l1')[label]:,} with the L1 {label!r}. A group is never divided between training and "
        "testing, so the folds differ in size and in their mix of L1s, and the scores and probabilities depend "
        f"heavily on this one group. {remedy}"
    )


def _anonymous_links(catalog: Catalog) -> list[np.ndarray]:
    """Return the pairs of rows that link each text with no known author to its copies and near-duplicates."""
    is_known = catalog["person"] != ""
    if is_known.all():
        return []
    anonymous = np.flatnonzero(~is_known)
    # Many people write the same few words, so a text that occurs often is not linked by its digest.
    digest_codes = catalog["digest"].codes[anonymous]
    infrequent = anonymous[(np.bincount(digest_codes) <= MAX_LINKED_AUTHORS)[digest_codes]]
    # Link an anonymous text to the first text in its near-duplicate cluster, preferring one with a known author.
    cluster_links = _equal_value_links(catalog, "duplicate_cluster", np.argsort(~is_known, kind="stable"))
    return [_equal_value_links(catalog, "digest", infrequent), cluster_links[~is_known[cluster_links[:, 0]]]]


def _equal_value_links(catalog: Catalog, column: str, candidates: np.ndarray | None = None) -> np.ndarray:
    """Pair each row in `candidates` with the first of those rows that has the same value in `column`.

    Both texts of a merged document are compared.
    """
    candidates = np.arange(len(catalog), dtype=np.int32) if candidates is None else candidates
    values = catalog.column_for_both_texts(column).codes.reshape(2, -1).T[candidates].ravel()
    is_repeated = np.bincount(values, minlength=1) > 1
    is_repeated[0] = False
    positions = np.flatnonzero(is_repeated[values])
    rows, codes = candidates[positions // 2], factorize(values[positions])
    return np.column_stack([rows, rows[first_indices(codes)[codes]]])


def _merge_linked(group_ids: np.ndarray, *links: np.ndarray) -> np.ndarray:
    """Merge the groups of each pair of linked rows. Groups that were numbered in order of appearance remain so."""
    first, second = group_ids[np.vstack([np.zeros((0, 2), int), *links])].T
    n_groups = group_ids.max(initial=-1) + 1
    graph = sparse.coo_array((np.ones(len(first)), (first, second)), (n_groups, n_groups))
    return connected_components(graph, directed=False)[1][group_ids]
