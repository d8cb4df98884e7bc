"""The linguistic profile of each L1 (Cimino et al. 2013, section 3.2). docs/profile.md gives the formulas."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from nli_spark.analysis.controls import NOT_BORROWED, Strata, q_values, stratify
from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.groups import authors_of, duplicates_another_author, independent_groups
from nli_spark.corpus.loading import Corpus
from nli_spark.errors import plural
from nli_spark.features.families import PROFILE
from nli_spark.features.values import MEASURES as LISTS
from nli_spark.features.values import Measures
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.inference.means import FEWEST_VARYING, Estimates, differences, means_of, skewness_of
from nli_spark.models.folds import stratified_group_folds
from nli_spark.text.essay import ESSAY_COLUMNS, Essay

MEASURES = [name for family in PROFILE.values() for name in family.names]
EVERYONE = "all"
_MEASURED = pa.schema([("doc", pa.int32()), ("measures", LISTS)])

Row = dict[str, Any]


@dataclass(frozen=True)
class Profile:
    measures: list[Row]
    essays: list[Row]
    record: Row = field(default_factory=dict)
    distances: dict[str, dict[str, float]] = field(default_factory=dict)
    controls: list[str] = field(default_factory=list)
    halves: str = ""
    stability: list[Row] = field(default_factory=list)


def profile(corpus: Corpus, controls: Collection[str], seed: int, journal: Journal) -> Profile:
    """Measure every text and compare the L1s. The corpus must be parsed, and have no empty text."""
    catalog = corpus.catalog
    progress.stage(f"Measuring {plural(len(catalog), 'document')}")
    measured = corpus.documents(*ESSAY_COLUMNS).in_order("doc", len(catalog)).map(_measure, _MEASURED)
    values = Measures.of(measured.collect().sort_by("doc")["measures"]).numbers
    described = [*catalog.names(), *(name for name in ("l1", "author", "prompt", "level") if catalog.has(name))]
    essays = [
        {name: catalog[name][row] for name in described}
        | dict(zip(MEASURES, map(_finite_or_none, values[row]), strict=True))
        for row in range(len(catalog))
    ]
    labels = np.asarray(catalog["l1"]) if catalog.has("l1") else np.full(len(catalog), EVERYONE, object)
    if unlabelled := int((labels == "").sum()):
        journal.note(f"{unlabelled:,} of the texts have no L1. They are in essays.csv alone.")
    known = labels != ""
    is_duplicate = duplicates_another_author(catalog)
    if is_duplicate.any():
        journal.note(NOT_BORROWED.format(plural(int(is_duplicate.sum()), "text")))
        known &= ~is_duplicate
    progress.stage("Comparing the L1s")
    with warnings.catch_warnings(action="ignore"):  # undefined values are NaN, and are written as empty cells
        texts = Measured(values, labels, authors_of(catalog)).take(known)
        found = _compare(catalog.take(known), texts, controls, seed, journal)
    return Profile(essays=essays, **found)


def _measure(documents: pa.RecordBatch) -> pa.RecordBatch:
    essays = Essay.each_in(documents)
    rows = [[float(value) for family in PROFILE.values() for value in family.measure(essay)] for essay in essays]
    return pa.record_batch([documents["doc"], rows], _MEASURED)


def _compare(catalog: Catalog, texts: Measured, controls: Collection[str], seed: int, journal: Journal) -> Row:
    found: Row = {}
    controlled = {}
    if len(set(texts.labels)) > 1:
        strata = stratify(catalog, set(controls) - {"length"})  # length is a measure here, not a control
        controlled = texts.controlled_effects(strata)
        found |= {"distances": _distances(texts), "controls": strata.controls}
        if strata.note:
            journal.note(strata.note)
        if strata.caveat:
            journal.warn(strata.caveat)
    found["measures"] = _rows(texts, controlled)
    if any(row["low"] is None and row["mean"] is not None for row in found["measures"]):
        journal.note(
            f"A mean has no interval where under {FEWEST_VARYING} of the L1's authors vary in that measure, since its "
            "error cannot be told from so few. An effect has none without two authors on each side."
        )
    if len(catalog) > 1:
        if {"train", "dev"} <= set(catalog["split"]):
            found["halves"] = "train and dev"
            halves = [catalog["split"] == side for side in ("train", "dev")]
        else:
            found["halves"] = "two random halves of the authors"
            halves = stratified_group_folds(
                np.unique(texts.labels, return_inverse=True)[1], independent_groups(catalog), 2, seed
            )
        found["stability"] = _stability(*map(texts.take, halves))
    return found


def _distances(texts: Measured) -> dict[str, dict[str, float]]:
    """Return the root mean square difference between the standardized means of each pair of L1s."""
    names = sorted(set(texts.labels))
    means = np.array([np.nanmean(texts.values[texts.labels == name], axis=0) for name in names])
    means /= np.nanstd(texts.values, axis=0, ddof=1)
    distances = np.sqrt(np.nanmean((means[:, None] - means[None]) ** 2, axis=-1))
    return {name: dict(zip(names, row.tolist(), strict=True)) for name, row in zip(names, distances, strict=True)}


def _rows(texts: Measured, controlled: dict[str, np.ndarray]) -> list[Row]:
    rows = []
    for number, label in enumerate(sorted(set(texts.labels))):
        of_l1 = texts.take(texts.labels == label)
        means, effects = texts.means(label), texts.effects(label)
        columns = {"mean": means.value, "sd": np.nanstd(of_l1.values, axis=0, ddof=1)}
        columns["low"], columns["high"] = means.interval
        columns["effect"] = effects.value
        columns["effect_low"], columns["effect_high"] = effects.interval
        columns |= {name: by_label[number] for name, by_label in controlled.items()}
        essays, authors = (~np.isnan(of_l1.values)).sum(axis=0).tolist(), len(set(of_l1.authors))
        rows += [
            {"l1": label, "measure": measure, "essays": essays[place], "authors": authors} | _cells(columns, place)
            for place, measure in enumerate(MEASURES)
        ]
    return rows


def _stability(first: Measured, second: Measured) -> list[Row]:
    """Return rows that compare each L1's means and effects between two halves of the corpus."""
    rows = []
    for label in sorted({*first.labels} & {*second.labels}):
        means_1, means_2 = first.means(label), second.means(label)
        columns = {"mean_1": means_1.value, "mean_2": means_2.value}
        columns["difference_low"], columns["difference_high"] = means_1.minus(means_2).interval
        columns |= {"effect_1": first.effects(label).value, "effect_2": second.effects(label).value}
        rows += [{"l1": label, "measure": measure} | _cells(columns, place) for place, measure in enumerate(MEASURES)]
    return rows


def _cells(columns: dict[str, np.ndarray], place: int) -> Row:
    return {name: _finite_or_none(column[place]) for name, column in columns.items()}


def _finite_or_none(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


@dataclass(frozen=True)
class Measured:
    """The measures, L1 and author of each text. Each array has one row per text."""

    values: np.ndarray  # texts × measures, with NaN where a measure is undefined
    labels: np.ndarray
    authors: np.ndarray

    def take(self, rows: np.ndarray) -> Measured:
        return Measured(self.values[rows], self.labels[rows], self.authors[rows])

    def means(self, label: str) -> Estimates:
        def estimate(values: np.ndarray, is_own: np.ndarray, rows: np.ndarray) -> Estimates:
            return means_of(values[is_own], self.authors[rows][is_own], skewness_of(values))

        return self._where_defined(label, estimate)

    def effects(self, label: str) -> Estimates:
        """Estimate Cohen's d for this L1 against the texts of all other L1s."""

        def estimate(values: np.ndarray, is_own: np.ndarray, rows: np.ndarray) -> Estimates:
            author = self.authors[rows]
            found = differences(values, is_own, author, np.zeros(len(author), int), np.ones(len(author)))
            squares = (
                values - np.where(is_own[:, None], values[is_own].mean(axis=0), values[~is_own].mean(axis=0))
            ) ** 2
            variance = squares.sum(axis=0) / (len(values) - 2)
            effect = found.value / np.sqrt(variance)
            # The standard deviation is also an estimate, which adds to the variance of d.
            variance_from_sd = (effect / 2) ** 2 * squares.var(axis=0) / variance**2 / len(set(author))
            return found._replace(value=effect, error=np.sqrt(found.error**2 / variance + variance_from_sd))

        return self._where_defined(label, estimate)

    def controlled_effects(self, strata: Strata) -> dict[str, np.ndarray]:
        """Estimate each L1's effects within strata, in standard deviations of the corpus.

        Every author has the same total weight. Each returned array is L1s × measures.
        """

        def estimate(values: np.ndarray, is_own: np.ndarray, rows: np.ndarray) -> Estimates:
            author = strata.author[rows]
            scaled = values / np.where(values.std(axis=0) > 1e-12, values.std(axis=0), np.nan)
            return differences(scaled, is_own, author, strata.stratum[rows], 1 / np.bincount(author)[author])

        by_label = [self._where_defined(label, estimate) for label in sorted(set(self.labels))]
        found = Estimates(*np.stack(by_label, axis=1))
        low, high = found.interval
        p = found.p
        q = p.copy()
        q[~np.isnan(p)] = q_values(p[~np.isnan(p)])
        return {"controlled_effect": found.value, "controlled_low": low, "controlled_high": high, "p": p, "q": q}

    def _where_defined(
        self, label: str, estimate: Callable[[np.ndarray, np.ndarray, np.ndarray], Estimates]
    ) -> Estimates:
        """Apply `estimate` to each group of measures that are defined for the same texts, using only those texts."""
        is_own, is_defined = self.labels == label, ~np.isnan(self.values)
        measures_by_mask: dict[bytes, list[int]] = {}
        for measure, rows in enumerate(is_defined.T):
            measures_by_mask.setdefault(rows.tobytes(), []).append(measure)
        found = np.full((len(Estimates._fields), self.values.shape[1]), np.nan)
        for measures in measures_by_mask.values():
            rows = is_defined[:, measures[0]]
            if is_own[rows].any():
                found[:, measures] = estimate(self.values[rows][:, measures], is_own[rows], rows)
        return Estimates(*found)
