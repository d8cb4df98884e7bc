"""Finds a column that behaves like an author id, in a table where no column has a recognised author name."""

import json
import re
from collections.abc import Mapping
from functools import partial, reduce
from zlib import crc32

import numpy as np
import pyarrow as pa

from nli_spark.corpus.authors import are_numbered_within_each_l1, author_key, with_ids_within_each_l1
from nli_spark.corpus.catalog import Catalog, factorize, first_indices
from nli_spark.corpus.strings import Strings
from nli_spark.errors import plural, quote_list
from nli_spark.feedback.journal import Journal
from nli_spark.readers.columns import is_document_id_column, is_person_id_column, normalise_column_name
from nli_spark.runners.interface import Rows

_CELL_SCHEMA = pa.schema([("place", pa.int64()), ("column", pa.string()), ("value", pa.string())])
# In a larger corpus, columns are tested on one in `sample_step` of their values, with all the texts of each.
_MAX_TEXTS = 50_000
_N_FOLDS = 5
_MIN_KAPPA = 0.8
_ID_PREFIX_COLUMN = "id, up to its last part"
_ID_SUFFIX = re.compile(r"(?:[-_ ][^-_ ]*)$")
_ATTRIBUTE_NAME = re.compile(
    r"site|school|country|nation|city|town|region|class|course|group|teacher|universit|institut|^age"
)


def with_inferred_authors(
    catalog: Catalog, rows: Mapping[str, Rows], placeholders: set[str], journal: Journal
) -> Catalog:
    """Group the texts that have no author by the likeliest columns, if there are any. `author` stays empty."""
    is_anonymous = catalog["person"] == ""
    if not is_anonymous.any():
        return catalog
    sample_step = 1 + len(catalog) // _MAX_TEXTS
    columns = _unmapped_columns(catalog, rows, placeholders, None, sample_step)
    names = [name for name, values in columns.items() if _is_author_like(name, values, catalog, sample_step)]
    if names and sample_step > 1:
        columns = _unmapped_columns(catalog, rows, placeholders, names, 1)
    if not names and sample_step == 1:
        columns[_ID_PREFIX_COLUMN] = (
            catalog["id"].map_values(partial(_ID_SUFFIX.sub, "")).where(catalog["has_own_id"], "")
        )
        names = [name for name in [_ID_PREFIX_COLUMN] if _is_author_like(name, columns[name], catalog, 1)]
    if not names:
        return catalog

    # Each file may have its own name for the column.
    author_columns = list(filter(is_person_id_column, names)) or [_coarsest_column(names, columns)]
    author_columns += [
        name
        for name in columns
        if name not in author_columns and _is_continuation(columns[author_columns[0]], columns[name])
    ]
    values = reduce(lambda first, second: first.where(first != "", second), map(columns.__getitem__, author_columns))
    if not (values != "")[is_anonymous].any():
        return catalog
    is_id_prefix = author_columns == [_ID_PREFIX_COLUMN]
    origin = "their id without its last part" if is_id_prefix else f"the column {quote_list(author_columns)}"
    journal.note(
        f"Grouped the texts by {origin}, which behaves like an author id and has "
        f"{plural(len(values.counts()), 'value')}. Texts with the same value are treated as having the same author. "
        "To choose the author column yourself, pass --column author=NAME, or to turn this off, pass --column author= "
        "with no name."
    )
    # Map a value to the known author who has it as their id, or who has it in this column.
    with_author = catalog.take(~is_anonymous)
    aliases = zip(
        [*(author_key(name, set()) for name in with_author["author_id"]), *values[~is_anonymous]],
        [*range(len(with_author))] * 2,
        strict=True,
    )
    row_by_alias = {alias: row for alias, row in aliases if alias}
    inferred = {}
    for name in ("person", "author_id"):
        known_ids = with_author[name].tolist()
        inferred[name] = catalog[name].where(
            ~is_anonymous, values.map_values(partial(_resolve_alias, row_by_alias, known_ids))
        )
    catalog = catalog.with_columns(**inferred)
    return with_ids_within_each_l1(catalog) if is_anonymous.all() and are_numbered_within_each_l1(catalog) else catalog


def _is_continuation(first: Strings, second: Strings) -> bool:
    """Return whether the two columns are never filled in the same row, yet have several values in common."""
    return not ((first != "") & (second != "")).any() and len(first.counts().keys() & second.counts()) >= _N_FOLDS


def _resolve_alias(row_by_alias: dict[str, int], known_ids: list[str], value: str) -> str:
    return known_ids[row_by_alias[value]] if value in row_by_alias else value


def _coarsest_column(names: list[str], columns: dict[str, Strings]) -> str:
    """Choose the coarsest of nested columns, such as the writer's id rather than the essay id of a sentence."""
    coarsest, *others = sorted(names, key=lambda name: (-_count_repeated_values(columns[name]), name))
    for name in others:
        if not _ATTRIBUTE_NAME.search(normalise_column_name(name)) and _is_nested(columns[coarsest], columns[name]):
            coarsest = name
    return coarsest


def _unmapped_columns(
    catalog: Catalog, rows: Mapping[str, Rows], placeholders: set[str], names: list[str] | None, sample_step: int
) -> dict[str, Strings]:
    """Return the columns that are not mapped to any field, restricted to `names` if it is given."""
    tables = []
    for source, documents in rows.items():
        positions = np.flatnonzero((catalog["source"] == source) & catalog["has_others"])
        if len(positions):
            keys = pa.table({"key": catalog["key"][positions], "place": positions})
            sample_cells = partial(_sample_cells, placeholders, names, sample_step)
            tables.append(documents.select("key", "others").join(keys, "key").map(sample_cells, _CELL_SCHEMA).collect())
    table = pa.concat_tables([_CELL_SCHEMA.empty_table(), *tables])
    column_names, columns = Strings.from_values(table["column"]), {}
    for name in column_names.counts():
        column_cells = table.filter(column_names == name)
        values = Strings.from_values(column_cells["value"])
        codes = np.zeros(len(catalog), values.codes.dtype)
        codes[column_cells["place"].to_numpy()] = values.codes
        columns[name] = Strings(values.distinct, codes)
    return columns


def _sample_cells(
    placeholders: set[str], names: list[str] | None, sample_step: int, documents: pa.RecordBatch
) -> pa.RecordBatch:
    cells = [
        {"place": row["place"], "column": name, "value": key}
        for row in documents.to_pylist()
        for name, value in json.loads(row["others"]).items()
        if (names is None or name in names) and (key := author_key(value, placeholders))
        if crc32(key.encode()) % sample_step == 0
    ]
    return pa.RecordBatch.from_pylist(cells, _CELL_SCHEMA)


def _is_author_like(name: str, values: Strings, catalog: Catalog, sample_step: int) -> bool:
    """Return whether a column behaves like an author id: it has many values, and each value has mostly one L1."""
    if is_document_id_column(name):
        return _count_repeated_values(values) > 0
    if is_person_id_column(name):
        return len(values.counts()) * sample_step >= _N_FOLDS
    is_known = (values != "") & (catalog["l1"] != "")
    values, l1_codes = values[is_known], factorize(catalog["l1"][is_known])
    if _count_repeated_values(values) < _N_FOLDS or not l1_codes.any():
        return False
    # Measure how often a text has the L1 of the first text with its value, corrected for chance as in Cohen's kappa.
    value_codes = factorize(values)
    first_row = first_indices(value_codes)[value_codes]
    agreement = (l1_codes == l1_codes[first_row])[first_row != np.arange(len(first_row))].mean()
    chance_agreement = ((np.bincount(l1_codes) / len(l1_codes)) ** 2).sum()
    if (agreement - chance_agreement) / (1 - chance_agreement) < _MIN_KAPPA:
        return False

    # Countries and sites also have one L1 each. Grouping by them is safe too, unless it leaves too little to train on.
    values_by_l1, texts_by_l1 = (
        np.bincount(l1_codes[first_indices(factorize(value_codes, l1_codes))]),
        np.bincount(l1_codes),
    )
    fills_the_folds = values_by_l1 * sample_step >= _N_FOLDS
    if _is_fine_grained(values, sample_step) and not _ATTRIBUTE_NAME.search(normalise_column_name(name)):
        return bool(texts_by_l1[fills_the_folds].sum() > len(l1_codes) / 2)
    is_split_given = catalog.has_values("split") or catalog.has_values("fold") or catalog["is_test"].any()
    return bool(fills_the_folds.all()) and not is_split_given


def _count_repeated_values(values: Strings) -> int:
    return int((np.bincount(values.codes)[1:] > 1).sum())


def _is_fine_grained(values: Strings, sample_step: int) -> bool:
    """Return whether the number of distinct values is at least the mean number of texts per value."""
    counts = np.bincount(values.codes)[1:]
    return bool(np.count_nonzero(counts) * sample_step >= counts.sum() / np.count_nonzero(counts))


def _is_nested(inner: Strings, outer: Strings) -> bool:
    """Return whether all the texts that share a value of `inner` also share a value of `outer`."""
    is_known = inner != ""
    is_filled = bool((outer[is_known] != "").all())
    return is_filled and factorize(inner[is_known], outer[is_known]).max() == factorize(inner[is_known]).max()
