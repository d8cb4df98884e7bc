"""Which documents must stay on one side of a split."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nli_spark.corpus.catalog import Catalog


def author_keys(catalog: Catalog) -> list[tuple[str, ...]]:
    """A document with no author counts as the only work of its own."""
    columns = catalog["source"], catalog["author"], catalog["id"]
    return [(source, author) if author else (source, "", name) for source, author, name in zip(*columns, strict=True)]


def independent_groups(catalog: Catalog) -> np.ndarray:
    """A group number for each document. A chain of shared authors and identical texts makes one group."""
    rows = np.arange(len(catalog))
    firsts = []
    for keys in (author_keys(catalog), catalog["digest"]):
        first_with: dict[object, int] = {}
        firsts.append([first_with.setdefault(key, row) for row, key in enumerate(keys)])
    links = sparse.coo_array((np.ones(2 * len(rows)), (np.tile(rows, 2), np.concatenate(firsts))), (len(rows),) * 2)
    return connected_components(links, directed=False)[1]
