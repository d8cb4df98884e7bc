"""The n-gram sweep, which fits each stream, each n and each range [1, n] on every split.

It follows Bykh & Meurers 2012, sections 6 and 7.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from nli_spark.corpus.loading import Corpus
from nli_spark.errors import InputError
from nli_spark.evaluation import metrics
from nli_spark.evaluation.plan import Plan
from nli_spark.evaluation.results import BestSetting
from nli_spark.evaluation.scoring import summarise
from nli_spark.features.blocks.ngrams import NgramBlock
from nli_spark.features.mining import NO_FEATURES_MESSAGE
from nli_spark.models.fits import FitRequest, FitResult
from nli_spark.models.learners.learner import Learner
from nli_spark.models.recipe import Recipe
from nli_spark.models.training import ExtractedCorpus, Trainer
from nli_spark.ngrams.keys import MAX_NGRAMS
from nli_spark.settings.study import SweepSettings

Row = dict[str, Any]


@dataclass(frozen=True)
class Sweep:
    """The result of a sweep. `results`, `summary` and `splits` hold the rows of the CSV files of those names."""

    scores: dict[str, BestSetting] = field(repr=False)  # by test set
    results: list[Row] = field(repr=False)
    summary: list[Row] = field(repr=False)
    splits: list[dict[str, str]] = field(repr=False)
    record: Row = field(repr=False)
    first: "Sweep | None" = field(default=None, repr=False)  # with sweep.every_length, the first split alone

    @cached_property
    def best(self) -> dict[str, Row]:
        """Return the contents of best.json."""
        return {test_set: scores.as_json() for test_set, scores in self.scores.items()}


@dataclass(frozen=True)
class _Setting:
    """One n-gram range of one stream, with its feature count and fit for each split that it was run on."""

    key: Row  # `stream`, `n_min` and `n_max`
    feature_counts: list[int]
    fitted: list[FitResult]

    def confusion_matrices(self, plan: Plan, test_set: str) -> list[np.ndarray]:
        return [
            metrics.confusion_matrix(plan.targets[split.tests[test_set]], fit.predictions(test_set), len(plan.labels))
            for split, fit in zip(plan.splits, self.fitted, strict=False)
        ]


def swept_blocks(streams: Sequence[str], recipe: Recipe, sweep_settings: SweepSettings) -> list[NgramBlock]:
    """Return one block per stream, covering all the n-gram lengths that are swept."""
    lengths = {"n_min": 1, "n_max": MAX_NGRAMS if sweep_settings.every_length else sweep_settings.max_n}
    return [recipe.first_ngram_block.model_copy(update={"stream": stream, **lengths}) for stream in streams]


def sweep_streams(
    corpus: Corpus, plan: Plan, streams: Sequence[str], recipe: Recipe, sweep_settings: SweepSettings, trainer: Trainer
) -> Sweep:
    """Run the sweep. `corpus` must match the plan's catalog and have the annotation that the streams need."""
    settings = []
    for block in swept_blocks(streams, recipe, sweep_settings):
        extracted = trainer.extract(corpus, [block], recipe.preparation([block]))
        settings += _sweep_stream(extracted, plan, block, recipe.learner, sweep_settings, trainer)
    if not settings:
        raise InputError(NO_FEATURES_MESSAGE)
    record = {"protocol": {"name": plan.protocol, "description": plan.description}} | trainer.summarise_fits()
    on_every_split = [setting for setting in settings if len(setting.fitted) == len(plan.splits)]
    first_split_sweep = None
    if sweep_settings.every_length:
        on_first_split = [setting for setting in settings if setting.feature_counts[0]]
        first_plan = replace(plan, splits=plan.splits[:1])
        best, summary = _summarise(first_plan, on_first_split)
        first_split_sweep = Sweep(
            best, _result_rows(first_plan, on_first_split), summary, first_plan.assignments().to_pylist(), record
        )
    best, summary = _summarise(plan, on_every_split)
    return Sweep(best, _result_rows(plan, settings), summary, plan.assignments().to_pylist(), record, first_split_sweep)


def best_first_key(row: Row) -> tuple[float, int, int]:
    """Return a sort key that puts the best summary row first. Ties go to the lowest n (the paper's footnote 2)."""
    return -round(row["accuracy_mean"], 12), row["n_max"], -row["n_min"]


def _result_rows(plan: Plan, settings: list[_Setting]) -> list[Row]:
    return [
        setting.key
        | {"split": split.name, "test_set": test_set, "features": features, "accuracy": metrics.accuracy(matrix)}
        for test_set in plan.splits[0].tests
        for setting in settings
        for split, features, matrix in zip(
            plan.splits, setting.feature_counts, setting.confusion_matrices(plan, test_set), strict=False
        )
    ]


def _summarise(plan: Plan, settings: list[_Setting]) -> tuple[dict[str, BestSetting], list[Row]]:
    best = {}
    summary = []
    n_splits = len(plan.splits)
    for test_set in plan.splits[0].tests:
        rows = []
        for setting in settings:
            row = setting.key | {
                "test_set": test_set,
                "features_mean": float(np.mean(setting.feature_counts[:n_splits])),
            }
            for name, spread in metrics.mean_and_sd_over_splits(setting.confusion_matrices(plan, test_set)).items():
                row |= {f"{name}_mean": spread.mean, f"{name}_sd": spread.sd}
            rows.append(row)
        summary += rows
        best_setting = settings[rows.index(min(rows, key=best_first_key))]
        predictions = np.concatenate([fit.predictions(test_set) for fit in best_setting.fitted[:n_splits]])
        scores = summarise(
            plan, best_setting.confusion_matrices(plan, test_set), plan.labelled_predictions(predictions, test_set)
        )
        best[test_set] = BestSetting(**best_setting.key, **scores.as_json())
    return best, summary


def _sweep_stream(
    extracted: ExtractedCorpus,
    plan: Plan,
    full_block: NgramBlock,
    learner: Learner,
    sweep_settings: SweepSettings,
    trainer: Trainer,
) -> list[_Setting]:
    problems = plan.problems()
    counts = []  # counts[split][n] is the number of n-grams that recur in that split's training rows
    for problem in problems:
        (encoder,) = extracted.table.fit_encoders([full_block], problem.train)
        counts.append(np.array([0, *filter(None, extracted.table.widths(full_block, encoder))]))
    longest = max(len(counts[0]) - 1, min(max(map(len, counts)) - 1, sweep_settings.max_n))
    ranges = [(n, n) for n in range(1, longest + 1) if sweep_settings.single_n or n == 1]
    ranges += [(1, n) for n in range(2, longest + 1)]

    def fit_keys(n_min: int, n_max: int) -> list[tuple[int, int, int]]:
        """Return the (split, n_min, n_max) fit for each split. Lengths that add no column reuse a shorter fit."""
        effective_n_max = [
            min(n_max, len(split_counts) - 1)
            for split_counts in (counts if n_max <= sweep_settings.max_n else counts[:1])
        ]
        return [(split, n_min, top) if n_min <= top else (split, 1, 0) for split, top in enumerate(effective_n_max)]

    # The widest fits go first, so that no core is left waiting on one at the end.
    keys = sorted({key for span in ranges for key in fit_keys(*span)}, key=lambda key: (key[1], -key[2], key[0]))
    if not keys:
        return []
    fits = []
    for split, n_min, n_max in keys:
        block = full_block.model_copy(update={"n_min": n_min, "n_max": n_max})
        fits.append(FitRequest((block,), learner, problems[split].train, problems[split].tests, problems[split].groups))
    fitted = dict(zip(keys, trainer.fit(extracted, fits), strict=True))
    return [
        _Setting(
            {"stream": full_block.stream, "n_min": n_min, "n_max": n_max},
            [int(counts[split][low : high + 1].sum()) for split, low, high in fit_keys(n_min, n_max)],
            [fitted[key] for key in fit_keys(n_min, n_max)],
        )
        for n_min, n_max in ranges
    ]
