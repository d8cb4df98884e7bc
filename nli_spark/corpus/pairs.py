"""Merges short texts in pairs, as Bykh & Meurers (section 7) do for NOCE."""

from collections import defaultdict

import numpy as np

from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.strings import Strings
from nli_spark.errors import plural
from nli_spark.feedback.journal import Journal

# The columns that a merged document keeps from its second text, as `second_person` and so on.
# It also keeps `second_key`, which is 0 for any other document.
SECOND_TEXT_COLUMNS = ("author_id", "person", "digest", "digest_as_read", "duplicate_cluster")


def with_empty_pair_columns(catalog: Catalog) -> Catalog:
    """Add empty `second_*` columns, which mark every document as not merged."""
    return catalog.with_columns(second_key=0, **{f"second_{name}": "" for name in SECOND_TEXT_COLUMNS})


def merge_pairs(catalog: Catalog, under_words: int | None, seed: int, journal: Journal) -> Catalog:
    """Merge texts in random pairs, and drop those left without a partner. `under_words` limits this to shorter texts.

    The two texts of a pair have the same source, L1, split and fold, and the same author wherever possible.
    """
    is_short = (catalog["second_key"] == 0) & (catalog["length"] > 0) & (catalog["l1"] != "")
    is_short &= catalog["length"] < (under_words or np.inf)
    unpaired = list(np.random.RandomState(seed).permutation(np.flatnonzero(is_short)))
    pairs: list[tuple[int, int]] = []
    # Pair within authors first. At most one text of each is left over, so pairs cannot chain everyone into one group.
    for grouping_columns in (["source", "l1", "split", "fold", "person"], ["source", "l1", "split", "fold"]):
        group_ids = catalog.codes(*grouping_columns)
        rows_by_group = defaultdict(list)
        for row in unpaired:
            rows_by_group[group_ids[row]].append(row)
        pairs += [pair for rows in rows_by_group.values() for pair in zip(rows[::2], rows[1::2], strict=False)]
        unpaired = [rows[-1] for rows in rows_by_group.values() if len(rows) % 2]
    first, second = np.array(pairs, int).reshape(-1, 2).T

    partners = np.arange(len(catalog))
    partners[first] = second
    is_single = partners == np.arange(len(catalog))
    partner = catalog.take(partners)
    merged = catalog.with_columns(
        **{f"second_{name}": catalog[f"second_{name}"].where(is_single, partner[name]) for name in SECOND_TEXT_COLUMNS},
        **{name: catalog[name].where(catalog[name] == partner[name], "") for name in ("prompt", "level")},
        second_key=np.where(is_single, catalog["second_key"], partner["key"]),
        id=catalog["id"].where(is_single, Strings.concat_ws("+", catalog["id"], partner["id"])),
        checksum=catalog["checksum"].where(is_single, Strings.concat_ws("", catalog["checksum"], partner["checksum"])),
        length=catalog["length"] + partner["length"] * ~is_single,
    )
    journal.note(f"Merged {plural(2 * len(pairs), 'text')} in pairs." if pairs else "No texts were merged in pairs.")
    journal.drop("merged into another", len(pairs))
    journal.drop("no partner to merge with", len(unpaired))
    return merged.take(np.setdiff1d(np.arange(len(catalog)), [*second, *unpaired]).astype(int))
