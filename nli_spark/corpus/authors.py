"""Decides which author ids refer to the same person, and which are placeholders for an unknown author."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations

import numpy as np

from nli_spark.corpus.catalog import Catalog, in_order_of_appearance, numbered
from nli_spark.corpus.strings import Strings
from nli_spark.errors import InputError, listing, plural
from nli_spark.feedback.journal import Journal
from nli_spark.settings.study import Reading

_NUMBERED = re.compile(r"\D*(\d{1,9})")
_MIN_SHARE = 0.75
# A spreadsheet writes a long number in scientific notation, and keeps only its first digits.
_SCIENTIFIC = re.compile(r"(\d)(?:[.,](\d+))?[eE]\+(\d{1,2})")
_INTEGER, _LEADING_ZEROS = re.compile(r"(\d+)[.,]0"), re.compile(r"(?<!\d)0+(?=\d)")


def with_persons(catalogs: Sequence[Catalog], reading: Reading, journal: Journal) -> list[Catalog]:
    """Add the columns `author_id` and `person`, and leave `author` as it was typed.

    `person` distinguishes different people who share an id.
    """
    catalogs = with_author_ids(catalogs, reading.no_author, journal)
    within_l1 = reading.author_ids == "per-l1"
    if reading.author_ids == "auto" and any(map(are_numbered_within_each_l1, catalogs)):
        within_l1 = True
        journal.note(
            "The authors seem to be numbered within each L1, so one id under two L1s was taken for different people. "
            "If an id is one person, pass --set read.author_ids=unique."
        )
    if within_l1:
        catalogs = list(map(with_ids_within_each_l1, catalogs))
    return _match_across_sources(catalogs, journal, unrelated=reading.unrelated_sources) if catalogs[1:] else catalogs


def author_numbers(catalog: Catalog) -> np.ndarray:
    """Number the authors in order of appearance. Each text with no known author gets a number of its own."""
    alone = np.where(catalog["person"] == "", np.arange(len(catalog)), -1)
    return in_order_of_appearance(numbered(alone, catalog["person"]))


def author_names(catalog: Catalog) -> Strings:
    """Return the name to show for each text's author in an output.

    This is the author id if the ids tell the authors apart, and otherwise `person`. A text with no known author is
    named by its own id.
    """
    known = catalog.take(catalog["person"] != "").firsts("person")
    are_distinct = len(known.firsts("source", "author_id")) == len(known)
    return catalog["author_id" if are_distinct else "person"].where(catalog["person"] != "", catalog["id"])


def require_authors(catalog: Catalog, reading: Reading, journal: Journal) -> None:
    """Raise an error unless the texts can be pooled by author.

    Pooling is also refused if the L1s, which are unknown in a real prediction, would decide whose texts are pooled.
    """
    if not ((catalog["person"] != "") & (catalog["author"] != "")).any():
        raise InputError("--by author needs authors, and no text has one. Name their column with --column author=NAME.")
    require_whole_ids(catalog)
    ids = catalog.firsts("source", "author_id")
    if reading.author_ids == "auto" and len(catalog.firsts("source", "person")) > len(ids):
        raise InputError(
            "--by author cannot tell whose texts to pool, as the same author ids occur under several L1s. Pass --set "
            "read.author_ids=per-l1 if they count within each L1, or read.author_ids=unique if each is one person."
        )
    if anonymous := int((catalog["person"] == "").sum()):
        journal.note(f"No author is known for {plural(anonymous, 'text')}, each of which has its own answer.")


def require_whole_ids(catalog: Catalog) -> None:
    """Raise an error if any author ids were rounded to scientific notation."""
    if rounded := [name for name in catalog.counts("author_id") if _SCIENTIFIC.fullmatch(author_key(name, set()))]:
        raise InputError(
            f"The author ids {listing(rounded, 3)} were rounded to scientific notation, as a spreadsheet does to long "
            "numbers, so many people now share one. Export that column as text. If every text has a different "
            "author, ignore it with --column author=."
        )


def stand_in_keys(stand_ins: Sequence[str]) -> set[str]:
    """Normalise the placeholder names that mean "no known author", for use with `author_key`."""
    return {_bare(name) for name in stand_ins}


def author_key(name: str, stand_ins: set[str]) -> str:
    """Return a key shared by all spellings of one id, or the empty string for a placeholder in `stand_ins`."""
    if _bare(name) in stand_ins:
        return ""
    if (number := _SCIENTIFIC.fullmatch(name)) and len(number[2] or "") == int(number[3]):  # it has all its digits
        return number[1] + (number[2] or "")
    return _LEADING_ZEROS.sub("", integer[1] if (integer := _INTEGER.fullmatch(name)) else name.casefold())


def with_author_ids(catalogs: Sequence[Catalog], stand_ins: Sequence[str], journal: Journal) -> list[Catalog]:
    """Add `author_id`, which has one spelling per id and is empty for a placeholder, and copy it to `person`."""
    texts = sum((Counter(catalog.counts("author")) for catalog in catalogs), Counter())
    placeholders = stand_in_keys(stand_ins)
    by_key = {"": ""}
    ids = {name: by_key.setdefault(author_key(name, placeholders), name) for name in sorted(texts)}
    if found := [name for name in ids if not ids[name]]:
        journal.note(
            f"The author {listing(found)} was taken to mean no known author, for "
            f"{plural(sum(map(texts.__getitem__, found)), 'text')}. --set read.no_author= keeps it as one person."
        )
    if respelled := [name for name in ids if ids[name] not in ("", name)]:
        journal.note(
            f"Author ids that differ only in letter case or in zeros, such as {listing(respelled[:1])} and "
            f"{listing([ids[respelled[0]]])}, were taken for one person."
        )
    columns = [catalog["author"] for catalog in catalogs]
    if found or respelled:
        columns = [column.renamed(lambda name: ids.get(name, "")) for column in columns]
    return [
        catalog.with_columns(author_id=column, person=column) for catalog, column in zip(catalogs, columns, strict=True)
    ]


def _bare(name: str) -> str:
    return name.strip("[]()<>{}*_ ").casefold()


def are_numbered_within_each_l1(catalog: Catalog) -> bool:
    """Return whether the author numbering seems to restart for each L1.

    It does if, in the L1s other than the largest, most ids also occur under another L1 and the ids cover most of the
    lowest numbers.
    """
    people = [(label, name) for label, name in _people(catalog) if label and name]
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
    return ids > 1 and shared >= _MIN_SHARE * ids and ids >= _MIN_SHARE * places_up_to_their_highest


def _people(catalog: Catalog) -> Iterator[tuple[str, str]]:
    """Return the distinct pairs of L1 and person."""
    distinct = catalog.firsts("l1", "person")
    return zip(distinct["l1"], distinct["person"], strict=True)


def with_ids_within_each_l1(catalog: Catalog) -> Catalog:
    """Prefix `person` with the L1, so that one id under two L1s counts as two people."""
    person = Strings.joined("/", catalog["l1"], catalog["person"])
    return catalog.with_columns(person=person.where(catalog["person"] != "", ""))


def _match_across_sources(catalogs: Sequence[Catalog], journal: Journal, *, unrelated: bool) -> list[Catalog]:
    """Treat the same id with the same L1 in several sources as one person, unless the sources are unrelated.

    If most shared ids agree in their L1, the sources are taken to use the same ids, and the disagreements to be errors.
    """
    labels: dict[str, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))  # by author, and then by source
    for number, catalog in enumerate(catalogs):
        for label, author in _people(catalog):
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
        catalog.with_columns(person=catalog["person"].renamed(partial(person, number, catalog)))
        for number, catalog in enumerate(catalogs)
    ]
