"""The linguistic profile of each L1 (Cimino et al. 2013, section 3.2). docs/profile.md gives the formulas."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from nli_spark.analysis.controlled_effects import controlled_effects
from nli_spark.analysis.controls import stratify
from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.groups import independent_groups
from nli_spark.corpus.loading import Corpus
from nli_spark.errors import plural
from nli_spark.evaluation.resampling import interval, resampled_weights
from nli_spark.features.families import PROFILE
from nli_spark.features.values import MEASURES as LISTS
from nli_spark.features.values import Measures
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.models.folds import deal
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


@dataclass(frozen=True)
class _Estimate:
    """One L1's moments: for each measure, how many essays define it, its sum and its sum of squares."""

    observed: np.ndarray  # 3 × measures
    draws: np.ndarray  # 3 × draws × measures; NaN with a single author
    authors: int


def profile(corpus: Corpus, controls: Collection[str], seed: int, journal: Journal) -> Profile:
    """The corpus is parsed, and has no empty text."""
    catalog = corpus.catalog
    progress.stage(f"Measuring {plural(len(catalog), 'document')}")
    measured = corpus.documents(*ESSAY_COLUMNS).in_order("doc", len(catalog)).map(_measure, _MEASURED)
    values = Measures.of(measured.collect().sort_by("doc")["measures"]).numbers
    described = [*catalog.names(), *(name for name in ("l1", "author", "prompt", "level") if catalog.has(name))]
    essays = [
        {name: catalog[name][row] for name in described} | dict(zip(MEASURES, map(_number, values[row]), strict=True))
        for row in range(len(catalog))
    ]
    labels = catalog["l1"] if catalog.has("l1") else np.full(len(catalog), EVERYONE, object)
    if unlabelled := int((labels == "").sum()):
        journal.note(f"{unlabelled:,} of the texts have no L1. They are in essays.csv alone.")
    known = labels != ""
    progress.stage("Resampling authors")
    with warnings.catch_warnings(action="ignore"):  # what is undefined is NaN, and is written as an empty cell
        found = _compare(catalog.take(known), labels[known], values[known], seed)
        if "distances" in found:
            # Length is one of the measures, and so no control.
            strata = stratify(catalog.take(known), set(controls) - {"length"})
            effects = controlled_effects(values[known], labels[known], strata)
            found["measures"] = [
                row | {name: _number(column[place]) for name, column in effects.items()}
                for place, row in enumerate(found["measures"])
            ]
            found["controls"] = strata.controls
            if strata.caveat:
                journal.warn(strata.caveat)
    return Profile(essays=essays, **found)


def _measure(documents: pa.RecordBatch) -> pa.RecordBatch:
    essays = Essay.each_in(documents)
    rows = [[float(value) for family in PROFILE.values() for value in family.measure(essay)] for essay in essays]
    return pa.record_batch([documents["doc"], rows], _MEASURED)


def _compare(catalog: Catalog, labels: np.ndarray, values: np.ndarray, seed: int) -> dict[str, Any]:
    groups = independent_groups(catalog)
    estimates = _estimates(values, labels, groups, seed)
    found: dict[str, Any] = {"measures": _rows(estimates)}
    if len(estimates) > 1:
        means = np.array([_mean(estimate.observed) for estimate in estimates.values()]) / np.nanstd(
            values, axis=0, ddof=1
        )
        apart = np.sqrt(np.nanmean((means[:, None] - means[None]) ** 2, axis=-1))
        found["distances"] = {
            label: dict(zip(estimates, row.tolist(), strict=True)) for label, row in zip(estimates, apart, strict=True)
        }
    if len(catalog) > 1:
        if {"train", "dev"} <= set(catalog["split"]):
            found["halves"] = "train and dev"
            halves = [catalog["split"] == side for side in ("train", "dev")]
        else:
            found["halves"] = "two random halves of the authors"
            halves = deal(np.unique(labels, return_inverse=True)[1], groups, 2, seed)
        first, second = (_estimates(values[rows], labels[rows], groups[rows], seed) for rows in halves)
        found["stability"] = _stability(first, second)
    return found


def _estimates(values: np.ndarray, labels: np.ndarray, groups: np.ndarray, seed: int) -> dict[str, _Estimate]:
    estimates = {}
    for number, label in enumerate(sorted(set(labels))):
        of_l1, authors = values[labels == label], groups[labels == label]
        terms = np.array([~np.isnan(of_l1), np.nan_to_num(of_l1), np.nan_to_num(of_l1) ** 2])
        draws = np.stack([weights @ terms for weights in resampled_weights(authors, [seed, number])], axis=1)
        estimates[label] = _Estimate(terms.sum(axis=1), draws * (1 if np.ptp(authors) else np.nan), len(set(authors)))
    return estimates


def _mean(moments: np.ndarray) -> np.ndarray:
    return moments[1] / moments[0]


def _squares(moments: np.ndarray) -> np.ndarray:
    return (moments[2] - moments[1] * _mean(moments)).clip(0)


def _effect(l1: np.ndarray, others: list[np.ndarray]) -> np.ndarray:
    """Cohen's d against the essays of all other L1s."""
    rest = sum(others, np.zeros_like(l1))
    return (_mean(l1) - _mean(rest)) / np.sqrt((_squares(l1) + _squares(rest)) / (l1[0] + rest[0] - 2))


def _effect_of(label: str, estimates: dict[str, _Estimate]) -> np.ndarray:
    return _effect(estimates[label].observed, [other.observed for name, other in estimates.items() if name != label])


def _rows(estimates: dict[str, _Estimate]) -> list[Row]:
    rows = []
    for label, l1 in estimates.items():
        columns = {"mean": _mean(l1.observed), "sd": np.sqrt(_squares(l1.observed) / (l1.observed[0] - 1))}
        columns["low"], columns["high"] = interval(_mean(l1.draws))
        columns["effect"] = _effect_of(label, estimates)
        others = [other for other in estimates.values() if other is not l1]
        drawn = [np.where(np.isnan(other.draws), other.observed[:, None], other.draws) for other in others]
        columns["effect_low"], columns["effect_high"] = interval(_effect(l1.draws, drawn))
        rows += [
            {"l1": label, "measure": measure, "essays": int(l1.observed[0, place]), "authors": l1.authors}
            | {name: _number(column[place]) for name, column in columns.items()}
            for place, measure in enumerate(MEASURES)
        ]
    return rows


def _stability(first: dict[str, _Estimate], second: dict[str, _Estimate]) -> list[Row]:
    rows = []
    for label in sorted(first.keys() & second.keys()):
        columns = {"mean_1": _mean(first[label].observed), "mean_2": _mean(second[label].observed)}
        # The two halves' draws start from one seed, so one of them is turned round.
        gaps = _mean(first[label].draws) - _mean(second[label].draws)[::-1]
        columns["difference_low"], columns["difference_high"] = interval(gaps)
        columns |= {"effect_1": _effect_of(label, first), "effect_2": _effect_of(label, second)}
        rows += [
            {"l1": label, "measure": measure} | {name: _number(column[place]) for name, column in columns.items()}
            for place, measure in enumerate(MEASURES)
        ]
    return rows


def _number(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
