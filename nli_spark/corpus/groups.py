"""Which documents must stay on one side of a split."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nli_spark.corpus.catalog import Catalog


def independent_groups(catalog: Catalog) -> np.ndarray:
    """A group number for each document. A chain of shared authors and identical texts makes one group."""
    first_with: dict[tuple[str, ...], int] = {}
    links = []
    for half in ("", "second_"):
        for kind in ("person", "digest"):
            rows = enumerate(catalog[half + kind])
            links += [(row, first_with.setdefault((kind, value), row)) for row, value in rows if value]
    graph = sparse.coo_array((np.ones(len(links)), tuple(np.array(links).T)), (len(catalog), len(catalog)))
    return connected_components(graph, directed=False)[1]
