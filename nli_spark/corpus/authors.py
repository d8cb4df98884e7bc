"""Tells which author ids are one person, and which are nobody."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from nli_spark.corpus.catalog import Catalog
from nli_spark.errors import listing, plural
from nli_spark.feedback.journal import Journal
from nli_spark.settings.study import Reading

_NUMBERED = re.compile(r"\D*(\d{1,9})")
_MOST = 0.75


def with_persons(catalogs: Sequence[Catalog], reading: Reading, journal: Journal) -> list[Catalog]:
    """Adds `person`, which is empty where no author is known. `author` stays as it was typed."""
    catalogs = [_without_stand_ins(catalog, reading.no_author, journal) for catalog in catalogs]
    within_l1 = reading.author_ids == "per-l1"
    if reading.author_ids == "auto" and any(map(_are_numbered_within_each_l1, catalogs)):
        within_l1 = True
        journal.warn(
            "The authors seem to be numbered within each L1, so one id under two L1s was taken for different people. "
            "Confirm that with --set read.author_ids=per-l1, or pass read.author_ids=unique if an id is one person."
        )
    if within_l1:
        catalogs = [catalog.with_columns(person=_with_l1(catalog)) for catalog in catalogs]
    return _across_sources(catalogs, journal, unrelated=reading.unrelated_sources) if catalogs[1:] else catalogs


def _without_stand_ins(catalog: Catalog, stand_ins: Sequence[str], journal: Journal) -> Catalog:
    def bare(name: str) -> str:
        return name.strip("[]()<>{}*_ ").casefold()

    meaning_nobody = set(map(bare, stand_ins))
    found = {name: texts for name, texts in catalog.counts("author").items() if bare(name) in meaning_nobody}
    if found:
        journal.note(
            f"The author {listing(found)} was taken to mean no known author, for "
            f"{plural(sum(found.values()), 'text')}. --set read.no_author= keeps it as one person."
        )
    return catalog.with_columns(person=np.where(catalog.among("author", found), "", catalog["author"]))


def _are_numbered_within_each_l1(catalog: Catalog) -> bool:
    """Most ids of the smaller L1s are under another L1 too, and those L1s have most of the lowest numbers."""
    people = {(label, name) for label, name in zip(catalog["l1"], catalog["person"], strict=True) if label and name}
    l1s_of = Counter(name for _, name in people)
    matches = {name: _NUMBERED.fullmatch(name) for name in l1s_of}
    numbers = {name: int(match[1]) for name, match in matches.items() if match}
    if len(numbers) < len(l1s_of):
        return False
    rank = {number: place for place, number in enumerate(sorted(set(numbers.values())), start=1)}
    by_l1 = defaultdict(list)
    for label, name in sorted(people):
        by_l1[label].append(name)
    smaller = sorted(by_l1.values(), key=len)[:-1]
    ids = sum(map(len, smaller))
    shared = sum(l1s_of[name] > 1 for names in smaller for name in names)
    places_up_to_their_highest = sum(max(rank[numbers[name]] for name in names) for names in smaller)
    return ids > 1 and shared >= _MOST * ids and ids >= _MOST * places_up_to_their_highest


def _with_l1(catalog: Catalog) -> np.ndarray:
    return np.where(catalog["person"] == "", "", catalog["l1"] + "/" + catalog["person"])


def _across_sources(catalogs: Sequence[Catalog], journal: Journal, *, unrelated: bool) -> list[Catalog]:
    """The same id with the same L1 is one person, unless the sources are unrelated.

    Where most shared ids agree in their L1, the sources number their authors alike, and the rest are slips.
    """
    labels: dict[str, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))  # by author, and then by source
    for number, catalog in enumerate(catalogs):
        for author, label in zip(catalog["person"], catalog["l1"], strict=True):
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
        if not author or are_alike:
            return author
        return f"{catalog['source'][0] if unrelated else min(labels[author][number], default='')}/{author}"

    return [
        catalog.with_columns(person=np.array([person(number, catalog, author) for author in catalog["person"]], object))
        for number, catalog in enumerate(catalogs)
    ]
