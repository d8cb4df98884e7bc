"""Finds a column that behaves like an author id, in a table whose author column has no name that we know."""

import json
from collections.abc import Mapping
from functools import partial
from zlib import crc32

import numpy as np
import pyarrow as pa

from nli_spark.corpus.authors import author_key
from nli_spark.corpus.catalog import Catalog, firsts, numbered
from nli_spark.corpus.columns import names_documents
from nli_spark.corpus.strings import Strings
from nli_spark.errors import plural
from nli_spark.feedback.journal import Journal
from nli_spark.runners.interface import Rows

_CELLS = pa.schema([("place", pa.int64()), ("column", pa.string()), ("value", pa.string())])
# In a larger corpus, columns are judged on a sample of their values, each with all its texts.
_MOST_TEXTS = 50_000
_FOLDS = 5
_FEW_TEXTS = 10
_LEAST_PURITY = 0.8


def with_inferred_authors(catalog: Catalog, rows: Mapping[str, Rows], stand_ins: set[str], journal: Journal) -> Catalog:
    """Group the texts that have no author by the likeliest column, if there is one. `author` stays empty."""
    is_anonymous = catalog["person"] == ""
    if not is_anonymous.any():
        return catalog
    one_in = 1 + int(is_anonymous.sum()) // _MOST_TEXTS
    columns = _other_columns(catalog, rows, stand_ins, None, one_in)
    names = [name for name, values in columns.items() if _is_author_like(name, values, catalog, one_in)]
    if not names:
        return catalog
    if one_in > 1:
        columns = _other_columns(catalog, rows, stand_ins, names, 1)

    # Of a sentence's essay and that essay's writer, the writer is the one to group by.
    chosen, *others = sorted(names, key=lambda name: (-_repeated_values(columns[name]), name))
    for name in others:
        if _is_fine_grained(columns[name], 1) and _is_nested(columns[chosen], columns[name]):
            chosen = name
    values = columns[chosen]
    journal.note(
        f"Grouped the texts by the column {chosen!r}, which behaves like an author id: it has "
        f"{plural(len(values.counts()), 'value')}. --column author=NAME names the author column, and --column author= "
        "turns this off."
    )
    inferred = {name: catalog[name].where(~is_anonymous, values) for name in ("person", "author_id")}
    return catalog.with_columns(**inferred)


def _other_columns(
    catalog: Catalog, rows: Mapping[str, Rows], stand_ins: set[str], names: list[str] | None, one_in: int
) -> dict[str, Strings]:
    """Return the columns that no field uses, or those of them that are named, for the texts with no author."""
    tables = []
    for source, documents in rows.items():
        places = np.flatnonzero((catalog["source"] == source) & (catalog["person"] == "") & catalog["has_others"])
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
    """An author id has many values, and the texts that share one share their L1."""
    if names_documents(name):
        return _repeated_values(values) > 0
    is_known = (values != "") & (catalog["l1"] != "")
    values, l1 = values[is_known], numbered(catalog["l1"][is_known])
    if _repeated_values(values) < _FOLDS or not l1.any():
        return False
    # How far each text agrees with the first that has its value, beyond chance, as in Cohen's kappa.
    number = numbered(values)
    first = firsts(number)[number]
    agreement = (l1 == l1[first])[first != np.arange(len(first))].mean()
    chance = ((np.bincount(l1) / len(l1)) ** 2).sum()
    if (agreement - chance) / (1 - chance) < _LEAST_PURITY:
        return False

    # Countries and sites also have one L1 each. Grouping by them is safe too, unless it leaves too little to train on.
    values_by_l1 = np.bincount(l1[firsts(numbered(number, l1))])
    fills_the_folds = values_by_l1 * one_in >= _FOLDS
    if _is_fine_grained(values, one_in):
        return bool((fills_the_folds | (np.bincount(l1) <= _FEW_TEXTS * values_by_l1)).all())
    is_split_given = catalog.has("split") or catalog.has("fold") or catalog["is_test"].any()
    return bool(fills_the_folds.all()) and not is_split_given


def _repeated_values(values: Strings) -> int:
    return int((np.bincount(values.codes)[1:] > 1).sum())


def _is_fine_grained(values: Strings, one_in: int) -> bool:
    """Tell whether there are more values than texts for each."""
    counts = np.bincount(values.codes)[1:]
    return bool(np.count_nonzero(counts) * one_in >= counts.sum() / np.count_nonzero(counts))


def _is_nested(inner: Strings, outer: Strings) -> bool:
    """Tell whether all the texts that share a value of the first column share one of the second."""
    is_known = inner != ""
    is_filled = bool((outer[is_known] != "").all())
    return is_filled and numbered(inner[is_known], outer[is_known]).max() == numbered(inner[is_known]).max()
