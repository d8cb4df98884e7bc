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
        columns = catalog["source"], catalog[f"{half}author"], catalog[f"{half}digest"]
        for row, (source, author, digest) in enumerate(zip(*columns, strict=True)):
            links += [(row, first_with.setdefault(key, row)) for key in ((source, author), (digest,)) if key[-1]]
    graph = sparse.coo_array((np.ones(len(links)), tuple(np.array(links).T)), (len(catalog), len(catalog)))
    return connected_components(graph, directed=False)[1]
