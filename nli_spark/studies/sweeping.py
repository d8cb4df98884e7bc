"""Every stream, each n and each [1, n], on every split (Bykh & Meurers 2012, section 6)."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nli_spark.corpus.loading import Corpus
from nli_spark.errors import InputError
from nli_spark.features.mining import mine_stream
from nli_spark.features.table import FeatureTable
from nli_spark.learn.fitting import Fit, Fitted, run_fits, warn_if_unconverged
from nli_spark.run import Run
from nli_spark.studies import metrics
from nli_spark.studies.protocols import Plan, plan_sweep
from nli_spark.studies.scoring import confusions, summarise, warn_of_leaks
from nli_spark.studies.training import NO_FEATURES


@dataclass(frozen=True)
class Sweep:
    """`results`, `summary` and `splits` hold the rows of the CSV files of those names."""

    best: dict[str, dict[str, Any]] = field(repr=False)  # for each test set, its best setting's scores
    results: list[dict[str, Any]] = field(repr=False)
    summary: list[dict[str, Any]] = field(repr=False)
    splits: list[dict[str, str]] = field(repr=False)
    record: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class _Setting:
    """One range of lengths in one stream, with its feature count and fit on each split."""

    key: dict[str, Any]
    features: list[int]
    fitted: list[Fitted]


def sweep(run: Run, corpus: Corpus) -> Sweep:
    plan = plan_sweep(corpus.catalog, run.study.protocol, run.study.seed, run.journal)
    warn_of_leaks(run, corpus, plan)
    streams = run.study.sweep.streams or [run.recipe.first_block.stream]
    settings = [
        one for stream in dict.fromkeys(streams) for one in _sweep_stream(run, corpus.only(plan.catalog), plan, stream)
    ]
    if not settings:
        raise InputError(NO_FEATURES)
    distinct_fits = {id(fit): fit for setting in settings for fit in setting.fitted}
    unconverged = warn_if_unconverged(run, list(distinct_fits.values()))
    results, summary, best = [], [], {}
    for test_set in plan.splits[0].tests:
        scored = []
        for setting in settings:
            matrices = confusions(plan, setting.fitted, test_set)
            results += [
                setting.key
                | {
                    "split": split.name,
                    "test_set": test_set,
                    "features": features,
                    "accuracy": metrics.accuracy(matrix),
                }
                for split, features, matrix in zip(plan.splits, setting.features, matrices, strict=True)
            ]
            scored.append(setting.key | summarise(plan, matrices))
            summary.append(_summary_row(setting, test_set, scored[-1]))
        best[test_set] = min(scored, key=lambda one: rank(one["over_splits"]["accuracy"]["mean"], one))
    record = run.record(corpus.describe()) | {
        "protocol": {"name": plan.protocol, "description": plan.description},
        "unconverged_fits": unconverged,
    }
    return Sweep(best, results, summary, plan.assignments(), record)


def rank(accuracy: float, setting: dict[str, Any]) -> tuple[float, int, int]:
    """Sorts the best setting first. Ties go to the lowest n, as in the paper's footnote 2."""
    return -round(accuracy, 12), setting["n_max"], -setting["n_min"]


def _summary_row(setting: _Setting, test_set: str, scores: dict[str, Any]) -> dict[str, Any]:
    spreads = {f"{name}_{kind}": value for name, both in scores["over_splits"].items() for kind, value in both.items()}
    return setting.key | {"test_set": test_set, "features_mean": float(np.mean(setting.features))} | spreads


def _sweep_stream(run: Run, corpus: Corpus, plan: Plan, name: str) -> list[_Setting]:
    min_df = run.recipe.first_block.min_df
    stream = mine_stream(run, corpus, name, min_df=min_df, max_n=run.study.sweep.max_n)
    matrix = stream.matrix()
    table = FeatureTable(matrix, np.full(matrix.shape[1], min_df, np.int32))
    lengths = np.repeat(np.arange(1, len(stream.mined.counts) + 1), stream.mined.counts)
    # counts[split][n] is the number of n-grams that recur in that split's training rows.
    counts = [np.bincount(lengths[table.recurring_in(split.train)], minlength=1) for split in plan.splits]
    longest = max(map(len, counts)) - 1
    ranges = [(n, n) for n in range(1, longest + 1)] + [(1, n) for n in range(2, longest + 1)]

    def needed(split: int, n_min: int, n_max: int) -> tuple[int, int, int]:
        """Lengths that add no column are not fitted again."""
        n_max = min(n_max, len(counts[split]) - 1)
        return (split, n_min, n_max) if n_min <= n_max else (split, 1, 0)

    splits = range(len(plan.splits))
    # The widest fits go first, so that no core is left waiting on one at the end.
    keys = sorted(
        {needed(split, *span) for split in splits for span in ranges},
        key=lambda key: (key[1], -key[2], key[0]),
    )
    if not keys:
        return []
    fits = [Fit(plan.splits[split].train, plan.splits[split].tests, stream.columns(*span)) for split, *span in keys]
    fitted = dict(zip(keys, run_fits(run, table, plan.targets, fits), strict=True))
    return [
        _Setting(
            {"stream": name, "n_min": n_min, "n_max": n_max},
            [int(counts[split][n_min : n_max + 1].sum()) for split in splits],
            [fitted[needed(split, n_min, n_max)] for split in splits],
        )
        for n_min, n_max in ranges
    ]
