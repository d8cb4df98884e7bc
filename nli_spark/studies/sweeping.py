"""Every stream, each n and each [1, n], on every split (Bykh & Meurers 2012, sections 6 and 7)."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nli_spark.annotation.annotating import annotate_corpus, find_fitting_annotator
from nli_spark.corpus.loading import Corpus
from nli_spark.errors import InputError
from nli_spark.features.encoding import NEEDS_COUNTS
from nli_spark.features.extraction import NO_FEATURES, Extracted, without_names
from nli_spark.features.mining import mine_stream
from nli_spark.learn.fits import Fit, Fitted
from nli_spark.learn.fitting import run_fits, warn_if_unconverged
from nli_spark.recipe import Block
from nli_spark.run import Run
from nli_spark.studies import metrics
from nli_spark.studies.protocols import Plan, plan_sweep
from nli_spark.studies.scoring import confusions, summarise, warn_of_leaks
from nli_spark.studies.significance import intervals, resampled_scores
from nli_spark.text.streams import PAPER_STREAMS, layers_of

Row = dict[str, Any]


@dataclass(frozen=True)
class Sweep:
    """`results`, `summary` and `splits` hold the rows of the CSV files of those names."""

    best: dict[str, Row] = field(repr=False)  # for each test set, its best setting's scores
    results: list[Row] = field(repr=False)
    summary: list[Row] = field(repr=False)
    splits: list[dict[str, str]] = field(repr=False)
    record: Row = field(repr=False)
    first: "Sweep | None" = field(default=None, repr=False)  # with sweep.every_length, the first split alone


@dataclass(frozen=True)
class _Setting:
    """One range of lengths in one stream, with its feature count and fit on each split that it was run on."""

    key: Row
    features: list[int]
    fitted: list[Fitted]


def sweep(run: Run, corpus: Corpus) -> Sweep:
    plan = plan_sweep(corpus.catalog, run.study.protocol, run.study.seed, run.journal)
    warn_of_leaks(run, corpus, plan)
    streams, used = _streams(run, corpus.only(plan.catalog))
    used = without_names(used) if run.recipe.mask_names else used
    settings = [one for stream in streams for one in _sweep_stream(run, used, plan, stream)]
    if not settings:
        raise InputError(NO_FEATURES)
    distinct_fits = {id(fit): fit for setting in settings for fit in setting.fitted}
    unconverged = warn_if_unconverged(run, list(distinct_fits.values()))
    record = run.record(corpus.describe(), used.annotator) | {
        "protocol": {"name": plan.protocol, "description": plan.description},
        "unconverged_fits": unconverged,
    }
    on_every_split = [setting for setting in settings if len(setting.fitted) == len(plan.splits)]
    first = None
    if run.study.sweep.every_length:
        alone = [_Setting(one.key, one.features[:1], one.fitted[:1]) for one in settings if one.features[0]]
        first_plan = Plan(plan.protocol, plan.description, plan.catalog, plan.splits[:1])
        best, summary = _summarise(first_plan, alone)
        first = Sweep(best, _results(first_plan, alone), summary, first_plan.assignments(), record)
    best, summary = _summarise(plan, on_every_split)
    return Sweep(best, _results(plan, settings), summary, plan.assignments(), record, first)


def rank(accuracy: float, setting: Row) -> tuple[float, int, int]:
    """Sorts the best setting first. Ties go to the lowest n, as in the paper's footnote 2."""
    return -round(accuracy, 12), setting["n_max"], -setting["n_min"]


def _streams(run: Run, corpus: Corpus) -> tuple[list[str], Corpus]:
    """The streams to run, and the corpus with the annotation that they need."""
    if chosen := list(dict.fromkeys(run.study.sweep.streams)):
        return [*chosen], annotate_corpus(run, corpus, layers_of(chosen))
    if annotator := find_fitting_annotator(run, corpus):
        return PAPER_STREAMS, annotate_corpus(run, corpus, layers_of(PAPER_STREAMS), annotator)
    run.journal.note(
        "Only the stream 'word' was run, as no spaCy pipeline for the texts' language is installed. For 'pos' and "
        "'ocpos', install one: `nli-spark setup` does so for English."
    )
    return ["word"], corpus


def _results(plan: Plan, settings: list[_Setting]) -> list[Row]:
    return [
        setting.key
        | {"split": split.name, "test_set": test_set, "features": features, "accuracy": metrics.accuracy(matrix)}
        for test_set in plan.splits[0].tests
        for setting in settings
        for split, features, matrix in zip(
            plan.splits, setting.features, confusions(plan, setting.fitted, test_set), strict=False
        )
    ]


def _summarise(plan: Plan, settings: list[_Setting]) -> tuple[dict[str, Row], list[Row]]:
    best, summary = {}, []
    for test_set in plan.splits[0].tests:
        scored = [setting.key | summarise(plan, confusions(plan, setting.fitted, test_set)) for setting in settings]
        top = min(scored, key=lambda one: rank(one["over_splits"]["accuracy"]["mean"], one))
        answers = [fit.predicted(test_set) for fit in settings[scored.index(top)].fitted[: len(plan.splits)]]
        tested = np.concatenate([split.tests[test_set] for split in plan.splits])
        best[test_set] = top | {"intervals": intervals(resampled_scores(plan, tested, np.concatenate(answers)))}
        for setting, scores in zip(settings, scored, strict=True):
            spreads = {
                f"{name}_{kind}": value for name, both in scores["over_splits"].items() for kind, value in both.items()
            }
            summary.append(
                setting.key | {"test_set": test_set, "features_mean": float(np.mean(setting.features))} | spreads
            )
    return best, summary


def _sweep_stream(run: Run, corpus: Corpus, plan: Plan, name: str) -> list[_Setting]:
    block, wanted = run.recipe.first_block, run.study.sweep
    stream = mine_stream(run, corpus, name, min_df=block.min_df, max_n=None if wanted.every_length else wanted.max_n)
    counted = {name} if block.weighting in NEEDS_COUNTS else set()
    table = Extracted(run, corpus, {name: stream}, counted, None).table

    def within(n_min: int, n_max: int) -> Block:
        return block.model_copy(update={"stream": name, "n_min": n_min, "n_max": n_max})

    # counts[split][n] is the number of n-grams that recur in that split's training rows.
    whole = within(1, len(stream.mined.counts))
    encoders = (table.learn_on(whole, split.train) for split in plan.splits)
    counts = [np.array([0, *filter(None, table.widths(encoder))]) for encoder in encoders]
    longest = max(len(counts[0]) - 1, min(max(map(len, counts)) - 1, wanted.max_n))
    ranges = [(n, n) for n in range(1, longest + 1) if wanted.single_n or n == 1]
    ranges += [(1, n) for n in range(2, longest + 1)]

    def needed(n_min: int, n_max: int) -> list[tuple[int, int, int]]:
        """The fit of a range on each split. Lengths that add no column are not fitted again."""
        reached = [min(n_max, len(found) - 1) for found in (counts if n_max <= wanted.max_n else counts[:1])]
        return [(split, n_min, top) if n_min <= top else (split, 1, 0) for split, top in enumerate(reached)]

    # The widest fits go first, so that no core is left waiting on one at the end.
    keys = sorted({key for span in ranges for key in needed(*span)}, key=lambda key: (key[1], -key[2], key[0]))
    if not keys:
        return []
    fits = [
        Fit((within(*span),), run.recipe.learner, plan.splits[split].train, plan.splits[split].tests)
        for split, *span in keys
    ]
    fitted = dict(zip(keys, run_fits(run, table, plan.targets, fits), strict=True))
    return [
        _Setting(
            {"stream": name, "n_min": n_min, "n_max": n_max},
            [int(counts[split][low : high + 1].sum()) for split, low, high in needed(n_min, n_max)],
            [fitted[key] for key in needed(n_min, n_max)],
        )
        for n_min, n_max in ranges
    ]
