"""Merges short texts in pairs, as Bykh & Meurers (section 7) do for NOCE."""

from collections import defaultdict

import numpy as np

from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.strings import Strings
from nli_spark.errors import plural
from nli_spark.feedback.journal import Journal

# What a merged document keeps of its second half, as `second_key` and so on.
SECOND_HALF = ("key", "author_id", "person", "digest", "digest_as_read", "lineage")


def unmerged(catalog: Catalog) -> Catalog:
    return catalog.with_columns(**{f"second_{name}": "" for name in SECOND_HALF})


def merge_pairs(catalog: Catalog, under: int | None, seed: int, journal: Journal) -> Catalog:
    """Halves share their source, L1, split and fold, and their author wherever that can be had."""
    short = (catalog["second_key"] == "") & (catalog["length"] > 0) & (catalog["l1"] != "")
    short &= catalog["length"] < (under or np.inf)
    waiting = list(np.random.RandomState(seed).permutation(np.flatnonzero(short)))
    pairs: list[tuple[int, int]] = []
    # An author then has one text at most with a stranger's, so pairs cannot chain everyone into one group.
    for shared in (["source", "l1", "split", "fold", "person"], ["source", "l1", "split", "fold"]):
        kinds = catalog.numbers(*shared)
        alike = defaultdict(list)
        for row in waiting:
            alike[kinds[row]].append(row)
        pairs += [pair for rows in alike.values() for pair in zip(rows[::2], rows[1::2], strict=False)]
        waiting = [rows[-1] for rows in alike.values() if len(rows) % 2]
    first, second = np.array(pairs, int).reshape(-1, 2).T

    partners = np.arange(len(catalog))
    partners[first] = second
    is_single = partners == np.arange(len(catalog))
    other = catalog.take(partners)
    merged = catalog.with_columns(
        **{f"second_{name}": catalog[f"second_{name}"].where(is_single, other[name]) for name in SECOND_HALF},
        **{name: catalog[name].where(catalog[name] == other[name], "") for name in ("prompt", "level")},
        id=catalog["id"].where(is_single, Strings.joined("+", catalog["id"], other["id"])),
        checksum=catalog["checksum"].where(is_single, Strings.joined("", catalog["checksum"], other["checksum"])),
        length=catalog["length"] + other["length"] * ~is_single,
    )
    journal.note(f"Merged {plural(2 * len(pairs), 'text')} in pairs.")
    journal.drop("merged into another", len(pairs))
    journal.drop("no partner to merge with", len(waiting))
    return merged.take(np.setdiff1d(np.arange(len(catalog)), [*second, *waiting]).astype(int))
