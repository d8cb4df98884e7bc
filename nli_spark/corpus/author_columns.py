"""Finds a column that behaves like an author id, in a table where no column has a recognised author name."""

import json
import re
from collections.abc import Mapping
from functools import partial, reduce
from zlib import crc32

import numpy as np
import pyarrow as pa

from nli_spark.corpus.authors import are_numbered_within_each_l1, author_key, with_ids_within_each_l1
from nli_spark.corpus.catalog import Catalog, firsts, numbered
from nli_spark.corpus.strings import Strings
from nli_spark.errors import listing, plural
from nli_spark.feedback.journal import Journal
from nli_spark.readers.columns import names_documents, names_people, normalise_column_name
from nli_spark.runners.interface import Rows

_CELLS = pa.schema([("place", pa.int64()), ("column", pa.string()), ("value", pa.string())])
# In a larger corpus, columns are tested on a sample of their values, keeping all the texts of each sampled value.
_MAX_TEXTS = 50_000
_FOLDS = 5
_MIN_KAPPA = 0.8
_START_OF_THE_ID = "id, up to its last part"
_LAST_PART = re.compile(r"(?:[-_ ][^-_ ]*)$")
_ATTRIBUTE = re.compile(
    r"site|school|country|nation|city|town|region|class|course|group|teacher|universit|institut|^age"
)


def with_inferred_authors(catalog: Catalog, rows: Mapping[str, Rows], stand_ins: set[str], journal: Journal) -> Catalog:
    """Group the texts that have no author by the likeliest columns, if there are any. `author` stays empty."""
    is_anonymous = catalog["person"] == ""
    if not is_anonymous.any():
        return catalog
    one_in = 1 + len(catalog) // _MAX_TEXTS
    columns = _other_columns(catalog, rows, stand_ins, None, one_in)
    names = [name for name, values in columns.items() if _is_author_like(name, values, catalog, one_in)]
    if names and one_in > 1:
        columns = _other_columns(catalog, rows, stand_ins, names, 1)
    if not names and one_in == 1:
        columns[_START_OF_THE_ID] = catalog["id"].renamed(partial(_LAST_PART.sub, "")).where(catalog["has_own_id"], "")
        names = [name for name in [_START_OF_THE_ID] if _is_author_like(name, columns[name], catalog, 1)]
    if not names:
        return catalog

    # Each file may have its own name for the column.
    chosen = list(filter(names_people, names)) or [_coarsest(names, columns)]
    chosen += [name for name in columns if name not in chosen and _is_continuation(columns[chosen[0]], columns[name])]
    values = reduce(lambda first, second: first.where(first != "", second), map(columns.__getitem__, chosen))
    if not (values != "")[is_anonymous].any():
        return catalog
    journal.note(
        f"Grouped the texts by the column {listing(chosen)}, which behaves like an author id: it has "
        f"{plural(len(values.counts()), 'value')}. --column author=NAME names the author column, and --column author= "
        "turns this off."
    )
    # Map a value to the known author who has it as their id, or who has it in this column.
    named = catalog.take(~is_anonymous)
    aliases = zip(
        [*(author_key(name, set()) for name in named["author_id"]), *values[~is_anonymous]],
        [*range(len(named))] * 2,
        strict=True,
    )
    row_of = {alias: row for alias, row in aliases if alias}
    inferred = {}
    for name in ("person", "author_id"):
        known = named[name].tolist()
        inferred[name] = catalog[name].where(~is_anonymous, values.renamed(partial(_resolve_alias, row_of, known)))
    catalog = catalog.with_columns(**inferred)
    return with_ids_within_each_l1(catalog) if is_anonymous.all() and are_numbered_within_each_l1(catalog) else catalog


def _is_continuation(first: Strings, second: Strings) -> bool:
    """Return whether the two columns are never filled in the same row, yet have several values in common."""
    return not ((first != "") & (second != "")).any() and len(first.counts().keys() & second.counts()) >= _FOLDS


def _resolve_alias(row_of: dict[str, int], known: list[str], value: str) -> str:
    return known[row_of[value]] if value in row_of else value


def _coarsest(names: list[str], columns: dict[str, Strings]) -> str:
    """Choose the coarsest of nested columns, such as the writer's id rather than the essay id of a sentence."""
    chosen, *others = sorted(names, key=lambda name: (-_repeated_values(columns[name]), name))
    for name in others:
        if not _ATTRIBUTE.search(normalise_column_name(name)) and _is_nested(columns[chosen], columns[name]):
            chosen = name
    return chosen


def _other_columns(
    catalog: Catalog, rows: Mapping[str, Rows], stand_ins: set[str], names: list[str] | None, one_in: int
) -> dict[str, Strings]:
    """Return the columns that are not mapped to any field, restricted to `names` if it is given."""
    tables = []
    for source, documents in rows.items():
        places = np.flatnonzero((catalog["source"] == source) & catalog["has_others"])
        if len(places):
            keys = pa.table({"key": catalog["key"][places].to_arrow(), "place": places})
            cells = partial(_cells, stand_ins, names, one_in)
            tables.append(documents.select("key", "others").lookup(keys, "key").map(cells, _CELLS).collect())
    table = pa.concat_tables([_CELLS.empty_table(), *tables])
    column_of, columns = Strings.of(table["column"]), {}
    for name in column_of.counts():
        of_column = table.filter(column_of == name)
        values = Strings.of(of_column["value"])
        codes = np.zeros(len(catalog), values.codes.dtype)
        codes[of_column["place"].to_numpy()] = values.codes
        columns[name] = Strings(values.distinct, codes)
    return columns


def _cells(stand_ins: set[str], names: list[str] | None, one_in: int, documents: pa.RecordBatch) -> pa.RecordBatch:
    cells = [
        {"place": row["place"], "column": name, "value": key}
        for row in documents.to_pylist()
        for name, value in json.loads(row["others"]).items()
        if (names is None or name in names) and (key := author_key(value, stand_ins))
        if crc32(key.encode()) % one_in == 0
    ]
    return pa.RecordBatch.from_pylist(cells, _CELLS)


def _is_author_like(name: str, values: Strings, catalog: Catalog, one_in: int) -> bool:
    """Return whether a column behaves like an author id: it has many values, and each value has mostly one L1."""
    if names_documents(name):
        return _repeated_values(values) > 0
    if names_people(name):
        return len(values.counts()) * one_in >= _FOLDS
    is_known = (values != "") & (catalog["l1"] != "")
    values, l1 = values[is_known], numbered(catalog["l1"][is_known])
    if _repeated_values(values) < _FOLDS or not l1.any():
        return False
    # Measure how often a text has the L1 of the first text with its value, corrected for chance as in Cohen's kappa.
    number = numbered(values)
    first = firsts(number)[number]
    agreement = (l1 == l1[first])[first != np.arange(len(first))].mean()
    chance = ((np.bincount(l1) / len(l1)) ** 2).sum()
    if (agreement - chance) / (1 - chance) < _MIN_KAPPA:
        return False

    # Countries and sites also have one L1 each. Grouping by them is safe too, unless it leaves too little to train on.
    values_by_l1, texts_by_l1 = np.bincount(l1[firsts(numbered(number, l1))]), np.bincount(l1)
    fills_the_folds = values_by_l1 * one_in >= _FOLDS
    if _is_fine_grained(values, one_in) and not _ATTRIBUTE.search(normalise_column_name(name)):
        return bool(texts_by_l1[fills_the_folds].sum() > len(l1) / 2)
    is_split_given = catalog.has("split") or catalog.has("fold") or catalog["is_test"].any()
    return bool(fills_the_folds.all()) and not is_split_given


def _repeated_values(values: Strings) -> int:
    return int((np.bincount(values.codes)[1:] > 1).sum())


def _is_fine_grained(values: Strings, one_in: int) -> bool:
    """Return whether the number of distinct values is at least the mean number of texts per value."""
    counts = np.bincount(values.codes)[1:]
    return bool(np.count_nonzero(counts) * one_in >= counts.sum() / np.count_nonzero(counts))


def _is_nested(inner: Strings, outer: Strings) -> bool:
    """Return whether all the texts that share a value of `inner` also share a value of `outer`."""
    is_known = inner != ""
    is_filled = bool((outer[is_known] != "").all())
    return is_filled and numbered(inner[is_known], outer[is_known]).max() == numbered(inner[is_known]).max()
