"""Tells which author ids, in several sources, are one person."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from nli_spark.corpus.catalog import Catalog
from nli_spark.errors import plural
from nli_spark.feedback.journal import Journal


def with_persons(catalogs: Sequence[Catalog], journal: Journal, *, unrelated: bool) -> list[Catalog]:
    """Adds `person`. The same id with the same L1 is one, unless the sources are unrelated.

    Where most shared ids agree in their L1, the sources number their authors alike, and the rest are slips.
    """
    labels: dict[str, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))  # by author, and then by source
    for number, catalog in enumerate(catalogs):
        for author, label in zip(catalog["author"], catalog["l1"], strict=True):
            if author:
                labels[author][number] |= {label} - {""}
    shared = [list(filter(None, by_source.values())) for by_source in labels.values() if len(by_source) > 1]
    agreeing = sum(len(l1s) < 2 or any(first & second for first, second in combinations(l1s, 2)) for l1s in shared)
    are_alike = not unrelated and 2 * agreeing >= len(shared)
    if agreeing and not unrelated:
        journal.note(
            f"Found {plural(len(shared) if are_alike else agreeing, 'author id')} in more than one source, each taken "
            "for one person. If the sources are unrelated, pass --set read.unrelated_sources=true."
        )

    def person(number: int, catalog: Catalog, author: str) -> str:
        if not author or are_alike or len(catalogs) == 1:
            return author
        return f"{catalog['source'][0] if unrelated else min(labels[author][number], default='')}/{author}"

    return [
        catalog.with_columns(person=np.array([person(number, catalog, author) for author in catalog["author"]], object))
        for number, catalog in enumerate(catalogs)
    ]
