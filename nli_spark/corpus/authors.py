"""Decides which author ids refer to the same person, and which are placeholders for an unknown author."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations

import numpy as np

from nli_spark.corpus.catalog import Catalog, renumber_by_appearance
from nli_spark.corpus.strings import Strings
from nli_spark.errors import InputError, plural, quote_list
from nli_spark.feedback.journal import Journal
from nli_spark.settings.study import ReadSettings

_NUMBERED_ID = re.compile(r"\D*(\d{1,9})")
_MIN_SHARE = 0.75
# A spreadsheet writes a long number in scientific notation, and keeps only its first digits.
_SCIENTIFIC = re.compile(r"(\d)(?:[.,](\d+))?[eE]\+(\d{1,2})")
_INTEGER, _LEADING_ZEROS = re.compile(r"(\d+)[.,]0"), re.compile(r"(?<!\d)0+(?=\d)")


def with_persons(catalogs: Sequence[Catalog], reading: ReadSettings, journal: Journal) -> list[Catalog]:
    """Add the columns `author_id` and `person`, and leave `author` as it was typed.

    `person` distinguishes different people who share an id.
    """
    catalogs = with_author_ids(catalogs, reading.no_author, journal)
    within_l1 = reading.author_ids == "per-l1"
    if reading.author_ids == "auto" and any(map(are_numbered_within_each_l1, catalogs)):
        within_l1 = True
        journal.note(
            "The authors seem to be numbered within each L1, so the same id under two L1s was treated as two "
            "different people. If each id always means the same person, pass --set read.author_ids=unique."
        )
    if within_l1:
        catalogs = list(map(with_ids_within_each_l1, catalogs))
    return _match_across_sources(catalogs, journal, unrelated=reading.unrelated_sources) if catalogs[1:] else catalogs


def factorize_authors(catalog: Catalog) -> np.ndarray:
    """Number the authors in order of appearance. Each text with no known author gets a number of its own."""
    codes = catalog.codes("person")
    is_anonymous = catalog["person"] == ""
    codes[is_anonymous] = codes.max(initial=0) + 1 + np.arange(is_anonymous.sum())
    return renumber_by_appearance(codes)


def author_names(catalog: Catalog) -> Strings:
    """Return the name to show for each text's author in an output.

    This is the author id if the ids tell the authors apart, and otherwise `person`. A text with no known author is
    named by its own id.
    """
    known_authors = catalog.take(catalog["person"] != "").first_rows("person")
    are_distinct = len(known_authors.first_rows("source", "author_id")) == len(known_authors)
    return catalog["author_id" if are_distinct else "person"].where(catalog["person"] != "", catalog["id"])


def require_authors(catalog: Catalog, reading: ReadSettings, journal: Journal) -> None:
    """Raise an error unless the texts can be pooled by author.

    Pooling is also refused if the L1s, which are unknown in a real prediction, would decide whose texts are pooled.
    """
    if not ((catalog["person"] != "") & (catalog["author"] != "")).any():
        raise InputError("--by author needs authors, and no text has one. Name their column with --column author=NAME.")
    require_unrounded_ids(catalog)
    distinct_ids = catalog.first_rows("source", "author_id")
    if reading.author_ids == "auto" and len(catalog.first_rows("source", "person")) > len(distinct_ids):
        raise InputError(
            "--by author cannot tell whose texts to pool, as the same author ids occur under several L1s. Pass --set "
            "read.author_ids=per-l1 if the authors are numbered separately within each L1, or --set "
            "read.author_ids=unique if each id is one person."
        )
    if n_anonymous := int((catalog["person"] == "").sum()):
        journal.note(
            f"No author is known for {plural(n_anonymous, 'text')}. Each such text gets a prediction of its own."
        )


def require_unrounded_ids(catalog: Catalog) -> None:
    """Raise an error if any author ids were rounded to scientific notation."""
    if rounded := [name for name in catalog.counts("author_id") if _SCIENTIFIC.fullmatch(author_key(name, set()))]:
        raise InputError(
            f"The author ids {quote_list(rounded, 3)} were rounded to scientific notation, as a spreadsheet does to "
            "long numbers, so many people now share one. Export that column as text. If every text has a different "
            "author, ignore the column by passing --column author= with no name."
        )


def normalise_placeholders(placeholders: Sequence[str]) -> set[str]:
    """Normalise the placeholder names that mean "no known author", for use with `author_key`."""
    return {_normalise_placeholder(name) for name in placeholders}


def author_key(name: str, placeholders: set[str]) -> str:
    """Return a key shared by all spellings of one id, or the empty string if the name is in `placeholders`."""
    if _normalise_placeholder(name) in placeholders:
        return ""
    if (scientific := _SCIENTIFIC.fullmatch(name)) and len(scientific[2] or "") == int(
        scientific[3]
    ):  # it has all its digits
        return scientific[1] + (scientific[2] or "")
    return _LEADING_ZEROS.sub("", integer[1] if (integer := _INTEGER.fullmatch(name)) else name.casefold())


def with_author_ids(catalogs: Sequence[Catalog], placeholders: Sequence[str], journal: Journal) -> list[Catalog]:
    """Add `author_id`, which has one spelling per id and is empty for a placeholder, and copy it to `person`."""
    text_counts = sum((Counter(catalog.counts("author")) for catalog in catalogs), Counter())
    normalised_placeholders = normalise_placeholders(placeholders)
    spelling_by_key = {"": ""}
    id_by_name = {
        name: spelling_by_key.setdefault(author_key(name, normalised_placeholders), name)
        for name in sorted(text_counts)
    }
    if placeholder_names := [name for name in id_by_name if not id_by_name[name]]:
        journal.note(
            f"The author of {plural(sum(map(text_counts.__getitem__, placeholder_names)), 'text')} is given as "
            f"{quote_list(placeholder_names)}, which was taken to mean no known author. To treat each such name as a "
            "real author, pass --set read.no_author= with no value."
        )
    if respelled := [name for name in id_by_name if id_by_name[name] not in ("", name)]:
        journal.note(
            "Author ids that differ only in letter case or in leading or decimal zeros, such as "
            f"{quote_list(respelled[:1])} and {quote_list([id_by_name[respelled[0]]])}, were treated as the same "
            "person."
        )
    columns = [catalog["author"] for catalog in catalogs]
    if placeholder_names or respelled:
        columns = [column.map_values(lambda name: id_by_name.get(name, "")) for column in columns]
    return [
        catalog.with_columns(author_id=column, person=column) for catalog, column in zip(catalogs, columns, strict=True)
    ]


def _normalise_placeholder(name: str) -> str:
    return name.strip("[]()<>{}*_ ").casefold()


def are_numbered_within_each_l1(catalog: Catalog) -> bool:
    """Return whether the author numbering seems to restart for each L1.

    It does if, in the L1s other than the largest, most ids also occur under another L1 and the ids cover most of the
    lowest numbers.
    """
    people = [(label, name) for label, name in _l1_person_pairs(catalog) if label and name]
    n_l1s_by_name = Counter(name for _, name in people)
    matches = {name: _NUMBERED_ID.fullmatch(name) for name in n_l1s_by_name}
    numbers = {name: int(match[1]) for name, match in matches.items() if match}
    if len(numbers) < len(n_l1s_by_name):
        return False
    rank = {number: position for position, number in enumerate(sorted(set(numbers.values())), start=1)}
    names_by_l1 = defaultdict(list)
    for label, name in sorted(people):
        names_by_l1[label].append(name)
    smaller_l1s = sorted(names_by_l1.values(), key=len)[:-1]
    n_ids = sum(map(len, smaller_l1s))
    n_reused_ids = sum(n_l1s_by_name[name] > 1 for names in smaller_l1s for name in names)
    sum_of_max_ranks = sum(max(rank[numbers[name]] for name in names) for names in smaller_l1s)
    return n_ids > 1 and n_reused_ids >= _MIN_SHARE * n_ids and n_ids >= _MIN_SHARE * sum_of_max_ranks


def _l1_person_pairs(catalog: Catalog) -> Iterator[tuple[str, str]]:
    """Return the distinct pairs of L1 and person."""
    distinct = catalog.first_rows("l1", "person")
    return zip(distinct["l1"], distinct["person"], strict=True)


def with_ids_within_each_l1(catalog: Catalog) -> Catalog:
    """Prefix `person` with the L1, so that one id under two L1s counts as two people."""
    person = Strings.concat_ws("/", catalog["l1"], catalog["person"])
    return catalog.with_columns(person=person.where(catalog["person"] != "", ""))


def _match_across_sources(catalogs: Sequence[Catalog], journal: Journal, *, unrelated: bool) -> list[Catalog]:
    """Treat the same id with the same L1 in several sources as one person, unless the sources are unrelated.

    If most shared ids agree in their L1, the sources are taken to use the same ids, and the disagreements to be errors.
    """
    labels: dict[str, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))  # by author, and then by source
    for source_index, catalog in enumerate(catalogs):
        for label, author in _l1_person_pairs(catalog):
            if author:
                labels[author][source_index] |= {label} - {""}
    l1s_of_common_ids = [list(filter(None, by_source.values())) for by_source in labels.values() if len(by_source) > 1]
    n_agreeing = sum(
        len(l1s) < 2 or any(first & second for first, second in combinations(l1s, 2)) for l1s in l1s_of_common_ids
    )
    use_same_ids = not unrelated and 2 * n_agreeing >= len(l1s_of_common_ids)
    if n_agreeing and not unrelated:
        journal.note(
            f"Found {plural(len(l1s_of_common_ids) if use_same_ids else n_agreeing, 'author id')} in more than one "
            "source. Texts with the same id were treated as having the same author. If the sources number their "
            "authors separately, pass --set read.unrelated_sources=true."
        )

    def person_id(source_index: int, catalog: Catalog, author: str) -> str:
        if not author or use_same_ids:
            return author
        return f"{catalog['source'][0] if unrelated else min(labels[author][source_index], default='')}/{author}"

    return [
        catalog.with_columns(person=catalog["person"].map_values(partial(person_id, source_index, catalog)))
        for source_index, catalog in enumerate(catalogs)
    ]
