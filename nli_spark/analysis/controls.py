"""Stratifies texts by prompt, level and length, so that L1s are compared within each stratum."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from scipy.special import fdtrc

from nli_spark.corpus.catalog import Catalog, factorize, first_indices
from nli_spark.corpus.groups import resolve_authors
from nli_spark.corpus.levels import encode_bands, note_on_bands
from nli_spark.corpus.loading import Corpus
from nli_spark.errors import InputError, join_with_and, percentage
from nli_spark.readers.conform import as_category

# Lengths within one bin differ by less than this factor.
_LENGTH_BIN_RATIO = 1.4
_LENGTH_ALPHA = 0.05
_PREFIX = "control:"  # of a catalog column that holds a column of the user's table
_MIN_COMPARED_SHARE = 0.5
_MIN_AUTHORS_PER_STRATUM = 5
DUPLICATES_NOTE = "A copy of another author's text is not independent evidence, so the statistics leave out {}."


@dataclass(frozen=True)
class Strata:
    """The author, cell and stratum of each text. A cell is all that one author wrote in one stratum."""

    controls: list[str]  # the requested controls that apply to this corpus
    author: np.ndarray
    cell: np.ndarray
    stratum: np.ndarray
    comparable_share: float  # the proportion of texts whose stratum also contains another L1
    note: str = ""  # tells the user how numbers were grouped into bands

    def take(self, texts: np.ndarray) -> "Strata":
        """Return the strata of a subset of the texts, which must include a text from every cell."""
        return replace(self, author=self.author[texts], cell=self.cell[texts], stratum=self.stratum[texts])

    @property
    def caveat(self) -> str:
        """Return a warning if the strata leave too little to compare, and otherwise an empty string."""
        rule = f"L1s are compared only among texts that are alike in {join_with_and(self.controls)}"
        advice = (
            "Real differences may therefore be missed. To compare more texts, name fewer controls with --controls, or "
            "pass --controls none. A difference may then be due to something other than the L1, such as the topic."
        )
        if self.controls and self.comparable_share < _MIN_COMPARED_SHARE:
            amount = percentage(self.comparable_share, "only") if self.comparable_share else "none"
            return f"{rule}, and {amount} of the texts can be compared with a text of another L1. {advice}"
        median_authors = np.median(np.bincount(self.stratum[first_indices(self.cell)])[self.stratum])
        if self.controls and median_authors < _MIN_AUTHORS_PER_STRATUM:
            return f"{rule}, and most texts are in a group of fewer than {_MIN_AUTHORS_PER_STRATUM} authors. {advice}"
        return ""

    @property
    def cell_weights(self) -> np.ndarray:
        """Return a weight for each cell, such that each author's cells sum to 1."""
        author = self.author[first_indices(self.cell)]
        return 1 / np.bincount(author)[author]


def with_control_columns(corpus: Corpus, names: Sequence[str]) -> Corpus:
    """Add these columns of the user's table to the catalog, for `stratify`. One that repeats the label is refused."""
    if not names:
        return corpus
    schema = pa.schema([("doc", pa.int32()), *((_PREFIX + name, pa.string()) for name in names)])

    def read_cells(documents: pa.RecordBatch) -> pa.RecordBatch:
        rows = [json.loads(cells or "{}") for cells in documents["extras"].to_pylist()]
        columns = ([as_category(row.get(name)) for row in rows] for name in names)
        return pa.record_batch([documents["doc"], *columns], schema)

    cells = Catalog.collect(corpus.documents("extras").map(read_cells, schema))
    cells = cells.take(np.argsort(cells["doc"]))
    for name in names:
        if (cells[_PREFIX + name] == corpus.catalog["l1"]).all():
            raise InputError(f"The column {name!r} is the label itself, so it cannot be a control. Change --controls.")
    return corpus.with_catalog(corpus.catalog.with_columns(**{name: cells[name] for name in schema.names[1:]}))


def stratify(catalog: Catalog, requested: Collection[str]) -> Strata:
    """Assign each text to a stratum by the `requested` controls.

    Every text must have an L1 and at least one word. Length is controlled for only if the L1s differ in it.
    """
    columns = {name: catalog[name] for name in ("prompt", "level") if name in requested}
    columns |= {name: catalog[_PREFIX + name] for name in requested if _PREFIX + name in catalog}
    controls = [name for name, values in columns.items() if factorize(values).any()]
    label = factorize(catalog["l1"])
    author = factorize(resolve_authors(catalog), label)
    control_values = (columns[name] if name == "prompt" else encode_bands(columns[name])[1] for name in controls)
    stratum = factorize(np.zeros(len(catalog), int), *control_values)
    note = " ".join(filter(None, (note_on_bands(columns[name], name) for name in controls if name != "prompt")))
    cell = factorize(author, stratum)
    log_lengths = np.log(np.bincount(cell, catalog["length"]))[cell]
    if "length" in requested and _differs_by_l1(
        log_lengths - group_means(stratum, log_lengths)[stratum], author, label
    ):
        controls.append("length")
        stratum = factorize(stratum, log_lengths // np.log(_LENGTH_BIN_RATIO))
    l1s_per_stratum = np.bincount(stratum[first_indices(factorize(stratum, label))])
    return Strata(controls, author, cell, stratum, float((l1s_per_stratum[stratum] > 1).mean()), note)


@dataclass(frozen=True)
class QValues:
    """The Benjamini–Hochberg adjustment of one family of tests, as a step function from p to q."""

    p: np.ndarray  # the highest p-value of each step
    q: np.ndarray

    @staticmethod
    def from_counts(p: np.ndarray, counts: np.ndarray) -> "QValues":
        """Fit the adjustment to a family in which each of these p-values occurs so many times."""
        order = np.argsort(p)
        q = np.minimum.accumulate((p[order] * counts.sum() / np.cumsum(counts[order]))[::-1])[::-1]
        ends_step = np.diff(q, append=np.inf) != 0
        return QValues(p[order][ends_step], q[ends_step])

    def __call__(self, p: np.ndarray) -> np.ndarray:
        return self.q[self.p.searchsorted(p)]


def q_values(p: np.ndarray) -> np.ndarray:
    """Return Benjamini–Hochberg adjusted p-values, treating the whole array as one family of tests."""
    return QValues.from_counts(*np.unique(p, return_counts=True))(p)


def group_means(group_ids: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the mean of `values` in each group, where `group_ids` gives each value's group."""
    return np.bincount(group_ids, values) / np.bincount(group_ids)


def _differs_by_l1(values: np.ndarray, author: np.ndarray, label: np.ndarray) -> bool:
    """Return whether the L1s differ significantly, by a one-way ANOVA on the authors' means."""
    values = group_means(author, values)
    label = label[first_indices(author)]
    fitted = group_means(label, values)[label]
    df_between, df_within = label.max(), len(label) - label.max() - 1
    if not (df_between and df_within and np.ptp(fitted) > 1e-9):
        return False
    f_statistic = (fitted.var() / df_between) / ((values - fitted).var() / df_within + 1e-300)
    return bool(fdtrc(df_between, df_within, f_statistic) < _LENGTH_ALPHA)
