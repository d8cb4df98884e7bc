"""The linguistic profile of each L1 (Cimino et al. 2013, section 3.2). docs/profile.md gives the formulas."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from nli_spark.analysis.controls import DUPLICATES_NOTE, Strata, q_values, stratify
from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.groups import duplicates_another_author, independent_groups, resolve_authors
from nli_spark.corpus.loading import Corpus
from nli_spark.errors import plural
from nli_spark.features.families import PROFILE_FAMILIES
from nli_spark.features.values import MEASURE_LIST_TYPE as MEASURES_TYPE
from nli_spark.features.values import Measures
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.inference.means import (
    MIN_VARYING_AUTHORS,
    Estimates,
    column_skewness,
    estimate_differences,
    estimate_means,
)
from nli_spark.models.folds import stratified_group_folds
from nli_spark.text.essay import ESSAY_COLUMNS, Essay

MEASURES = [name for family in PROFILE_FAMILIES.values() for name in family.names]
ALL_TEXTS_LABEL = "all"
_MEASURES_SCHEMA = pa.schema([("doc", pa.int32()), ("measures", MEASURES_TYPE)])

Row = dict[str, Any]


@dataclass(frozen=True)
class Profile:
    """The measures of each L1 and of each essay, with the distances between the L1s."""

    measures: list[Row]
    essays: list[Row]
    record: Row = field(default_factory=dict)
    distances: dict[str, dict[str, float]] = field(default_factory=dict)
    controls: list[str] = field(default_factory=list)
    halves: str = ""  # describes the two halves of the corpus that `stability` compares
    stability: list[Row] = field(default_factory=list)


def profile(corpus: Corpus, controls: Collection[str], seed: int, journal: Journal) -> Profile:
    """Measure every text and compare the L1s. The corpus must be parsed, and have no empty text."""
    catalog = corpus.catalog
    progress.stage(f"Measuring {plural(len(catalog), 'document')}")
    measured = corpus.documents(*ESSAY_COLUMNS).sort_by("doc", len(catalog)).map(_measure, _MEASURES_SCHEMA)
    values = Measures.from_lists(measured.collect().sort_by("doc")["measures"]).numbers
    metadata_columns = [
        *catalog.id_columns(),
        *(name for name in ("l1", "author", "prompt", "level") if catalog.has_values(name)),
    ]
    essays = [
        {name: catalog[name][row] for name in metadata_columns}
        | dict(zip(MEASURES, map(_finite_or_none, values[row]), strict=True))
        for row in range(len(catalog))
    ]
    labels = np.asarray(catalog["l1"]) if catalog.has_values("l1") else np.full(len(catalog), ALL_TEXTS_LABEL, object)
    if n_unlabelled := int((labels == "").sum()):
        journal.note(
            f"Found {plural(n_unlabelled, 'text')} with no L1. Such texts are measured in essays.csv, but are left out "
            "of the comparison of L1s."
        )
    is_counted = labels != ""
    is_duplicate = duplicates_another_author(catalog)
    if is_duplicate.any():
        journal.note(DUPLICATES_NOTE.format(plural(int(is_duplicate.sum()), "text")))
        is_counted &= ~is_duplicate
    progress.stage("Comparing the L1s")
    with warnings.catch_warnings(action="ignore"):  # undefined values are NaN, and are written as empty cells
        texts = MeasuredTexts(values, labels, resolve_authors(catalog)).take(is_counted)
        comparison = _compare(catalog.take(is_counted), texts, controls, seed, journal)
    return Profile(essays=essays, **comparison)


def _measure(documents: pa.RecordBatch) -> pa.RecordBatch:
    essays = Essay.from_batch(documents)
    rows = [
        [float(value) for family in PROFILE_FAMILIES.values() for value in family.measure(essay)] for essay in essays
    ]
    return pa.record_batch([documents["doc"], rows], _MEASURES_SCHEMA)


def _compare(catalog: Catalog, texts: MeasuredTexts, controls: Collection[str], seed: int, journal: Journal) -> Row:
    comparison: Row = {}
    controlled = {}
    if len(set(texts.labels)) > 1:
        strata = stratify(catalog, set(controls) - {"length"})  # length is a measure here, not a control
        controlled = texts.controlled_effects(strata)
        comparison |= {"distances": _distances(texts), "controls": strata.controls}
        if strata.note:
            journal.note(strata.note)
        if strata.caveat:
            journal.warn(strata.caveat)
    comparison["measures"] = _measure_rows(texts, controlled)
    if any(row["low"] is None and row["mean"] is not None for row in comparison["measures"]):
        journal.note(
            f"Some means have no confidence interval, because fewer than {MIN_VARYING_AUTHORS} of the L1's authors "
            "vary in that measure, which is too few to estimate one. An effect size has an interval only if both "
            "groups have at least two authors."
        )
    if len(catalog) > 1:
        if {"train", "dev"} <= set(catalog["split"]):
            comparison["halves"] = "train and dev"
            halves = [catalog["split"] == side for side in ("train", "dev")]
        else:
            comparison["halves"] = "two random halves of the authors"
            halves = stratified_group_folds(
                np.unique(texts.labels, return_inverse=True)[1], independent_groups(catalog), 2, seed
            )
        comparison["stability"] = _stability(*map(texts.take, halves))
    return comparison


def _distances(texts: MeasuredTexts) -> dict[str, dict[str, float]]:
    """Return the root mean square difference between the standardized means of each pair of L1s."""
    labels = sorted(set(texts.labels))
    means = np.array([np.nanmean(texts.values[texts.labels == label], axis=0) for label in labels])
    means /= np.nanstd(texts.values, axis=0, ddof=1)
    distances = np.sqrt(np.nanmean((means[:, None] - means[None]) ** 2, axis=-1))
    return {label: dict(zip(labels, row.tolist(), strict=True)) for label, row in zip(labels, distances, strict=True)}


def _measure_rows(texts: MeasuredTexts, controlled: dict[str, np.ndarray]) -> list[Row]:
    rows = []
    for label_index, label in enumerate(sorted(set(texts.labels))):
        l1_texts = texts.take(texts.labels == label)
        means, effects = texts.means(label), texts.effects(label)
        columns = {"mean": means.value, "sd": np.nanstd(l1_texts.values, axis=0, ddof=1)}
        columns["low"], columns["high"] = means.interval
        columns["effect"] = effects.value
        columns["effect_low"], columns["effect_high"] = effects.interval
        columns |= {name: by_label[label_index] for name, by_label in controlled.items()}
        n_essays, n_authors = (~np.isnan(l1_texts.values)).sum(axis=0).tolist(), len(set(l1_texts.authors))
        rows += [
            {"l1": label, "measure": measure, "essays": n_essays[index], "authors": n_authors} | _cells(columns, index)
            for index, measure in enumerate(MEASURES)
        ]
    return rows


def _stability(first: MeasuredTexts, second: MeasuredTexts) -> list[Row]:
    """Return rows that compare each L1's means and effects between two halves of the corpus."""
    rows = []
    for label in sorted({*first.labels} & {*second.labels}):
        means_1, means_2 = first.means(label), second.means(label)
        columns = {"mean_1": means_1.value, "mean_2": means_2.value}
        columns["difference_low"], columns["difference_high"] = means_1.minus(means_2).interval
        columns |= {"effect_1": first.effects(label).value, "effect_2": second.effects(label).value}
        rows += [{"l1": label, "measure": measure} | _cells(columns, index) for index, measure in enumerate(MEASURES)]
    return rows


def _cells(columns: dict[str, np.ndarray], index: int) -> Row:
    return {name: _finite_or_none(column[index]) for name, column in columns.items()}


def _finite_or_none(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


@dataclass(frozen=True)
class MeasuredTexts:
    """The measures, L1 and author of each text. Each array has one row per text."""

    values: np.ndarray  # texts × measures, with NaN where a measure is undefined
    labels: np.ndarray
    authors: np.ndarray

    def take(self, rows: np.ndarray) -> MeasuredTexts:
        return MeasuredTexts(self.values[rows], self.labels[rows], self.authors[rows])

    def means(self, label: str) -> Estimates:
        def estimate(values: np.ndarray, in_l1: np.ndarray, rows: np.ndarray) -> Estimates:
            return estimate_means(values[in_l1], self.authors[rows][in_l1], column_skewness(values))

        return self._where_defined(label, estimate)

    def effects(self, label: str) -> Estimates:
        """Estimate Cohen's d for this L1 against the texts of all other L1s."""

        def estimate(values: np.ndarray, in_l1: np.ndarray, rows: np.ndarray) -> Estimates:
            author = self.authors[rows]
            difference = estimate_differences(values, in_l1, author, np.zeros(len(author), int), np.ones(len(author)))
            squares = (values - np.where(in_l1[:, None], values[in_l1].mean(axis=0), values[~in_l1].mean(axis=0))) ** 2
            variance = squares.sum(axis=0) / (len(values) - 2)
            effect = difference.value / np.sqrt(variance)
            # The standard deviation is also an estimate, which adds to the variance of d.
            variance_from_sd = (effect / 2) ** 2 * squares.var(axis=0) / variance**2 / len(set(author))
            return difference._replace(
                value=effect, standard_error=np.sqrt(difference.standard_error**2 / variance + variance_from_sd)
            )

        return self._where_defined(label, estimate)

    def controlled_effects(self, strata: Strata) -> dict[str, np.ndarray]:
        """Estimate each L1's effects within strata, in standard deviations of the corpus.

        Every author has the same total weight. Each returned array is L1s × measures.
        """

        def estimate(values: np.ndarray, in_l1: np.ndarray, rows: np.ndarray) -> Estimates:
            author = strata.author[rows]
            scaled = values / np.where(values.std(axis=0) > 1e-12, values.std(axis=0), np.nan)
            return estimate_differences(scaled, in_l1, author, strata.stratum[rows], 1 / np.bincount(author)[author])

        by_label = [self._where_defined(label, estimate) for label in sorted(set(self.labels))]
        effects = Estimates(*np.stack(by_label, axis=1))
        low, high = effects.interval
        p = effects.p
        q = p.copy()
        q[~np.isnan(p)] = q_values(p[~np.isnan(p)])
        return {"controlled_effect": effects.value, "controlled_low": low, "controlled_high": high, "p": p, "q": q}

    def _where_defined(
        self, label: str, estimate: Callable[[np.ndarray, np.ndarray, np.ndarray], Estimates]
    ) -> Estimates:
        """Apply `estimate` to each group of measures that are defined for the same texts, using only those texts."""
        in_l1, is_defined = self.labels == label, ~np.isnan(self.values)
        measures_by_mask: dict[bytes, list[int]] = {}
        for measure, rows in enumerate(is_defined.T):
            measures_by_mask.setdefault(rows.tobytes(), []).append(measure)
        estimates = np.full((len(Estimates._fields), self.values.shape[1]), np.nan)
        for measures in measures_by_mask.values():
            rows = is_defined[:, measures[0]]
            if in_l1[rows].any():
                estimates[:, measures] = estimate(self.values[rows][:, measures], in_l1[rows], rows)
        return Estimates(*estimates)
