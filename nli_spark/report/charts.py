"""Which charts an evaluation and a sweep have."""

from collections.abc import Sequence
from itertools import accumulate
from statistics import fmean
from typing import Any

from nli_spark.evaluation.results import Headline, Results, SplitScores
from nli_spark.evaluation.sweeping import Sweep
from nli_spark.report import views
from nli_spark.report.figures import Chart, Curve

ACCURACY = "Accuracy (%)"
BARS = " Bars show one sample standard deviation."
_RELIABILITY = (
    "Reliability: how often answers are right, for each tenth of the scale that has any. Some hold few texts."
)
_COVERAGE = "Accuracy against coverage, when only the most confident texts get an answer."


def evaluation_charts(results: Results) -> list[Chart]:
    splits = results.splits
    baselines = _baselines(views.baselines({"": results}))
    charts = []
    lengths = sorted({int(n) for split in splits for n in split.features_by_n})
    if lengths and len(splits[0].features_by_block) == 1:
        counts = [fmean(split.features_by_n.get(str(n), 0) for split in splits) for n in lengths]
        curves = [Curve("of length n", lengths, counts), Curve("up to length n", lengths, list(accumulate(counts)))]
        caption = "Recurring n-grams in the training rows, as a mean over splits."
        charts.append(Chart("features", caption, "n", "Features", curves))
    curves = _score_curves(range(1, len(splits) + 1), splits)
    names = [split.split for split in splits]
    charts.append(Chart("accuracy", "Scores on each split.", "Split", "Score (%)", curves, baselines, names))
    if points := results.learning_curve:
        curves = _score_curves([point.training_texts for point in points], points)
        caption = "Learning curve: scores on the same texts, from fewer training authors."
        charts.append(Chart("learning-curve", caption, "Training texts", "Score (%)", curves, baselines))
    return charts


def kind_charts(results: Results) -> list[Chart]:
    charts = []
    levels = [row for row in results.by.get("level", []) if row.mean_level is not None]
    if len(levels) > 1:
        x = [row.mean_level or 0 for row in levels]
        reaches = [(100 * (row.accuracy - (row.low or 0)), 100 * ((row.high or 1) - row.accuracy)) for row in levels]
        accuracy = Curve("accuracy", x, [100 * row.accuracy for row in levels], list(zip(*reaches, strict=True)))
        commonest = Curve("commonest L1", x, [100 * row.commonest_l1_share for row in levels])
        caption = "Accuracy by level, with 95% intervals, beside the share of the commonest L1 at each."
        baselines = _baselines({"random": results.baselines["random"]})
        charts.append(Chart("level", caption, "Level", ACCURACY, [accuracy, commonest], baselines))
    if cuts := results.cut_texts:
        curves = _score_curves([cut.words for cut in cuts], cuts)
        caption = "Scores of the same models, with the test texts cut short."
        baselines = _baselines(views.baselines({"": results}))
        charts.append(Chart("cut-texts", caption, "Words kept", "Score (%)", curves, baselines))
    return charts


def _score_curves(x: Sequence[float], rows: Sequence[SplitScores | Headline]) -> list[Curve]:
    accuracy = Curve("accuracy", x, [100 * row.accuracy for row in rows])
    return [accuracy, Curve("macro-F1", x, [100 * row.macro_f1 for row in rows])]


def confidence_charts(results: Results) -> list[Chart]:
    if not results.calibration:
        return []
    spans, cuts = results.calibration.reliability, results.calibration.coverage
    reliability = Curve(results.recipe, [100 * row.confidence for row in spans], [100 * row.accuracy for row in spans])
    coverage = Curve(results.recipe, [100 * row.coverage for row in cuts], [100 * (row.accuracy or 0) for row in cuts])
    return [
        Chart("reliability", _RELIABILITY, "Confidence (%)", ACCURACY, [reliability], diagonal="perfect calibration"),
        Chart(
            "coverage",
            _COVERAGE,
            "Texts answered (%)",
            ACCURACY,
            [coverage],
            _baselines(views.baselines({"": results})),
        ),
    ]


def sweep_charts(sweep: Sweep) -> list[Chart]:
    charts = _by_length(sweep.first, "first-", "on the first split") if sweep.first else []
    charts += _by_length(sweep, "", "as a mean over splits")
    if len(sweep.scores) > 1:
        baselines = _baselines(views.baselines(sweep.scores))
        for stream in dict.fromkeys(row["stream"] for row in sweep.summary):
            rows = [row for row in sweep.summary if row["n_min"] == 1 and row["stream"] == stream]
            caption = f"Mean accuracy of the stream {stream} within and across corpora.{BARS}"
            curves = _curves(rows, "accuracy_mean", 100, "accuracy_sd")
            charts.append(Chart(f"cross-corpus-{stream}", caption, "[1, n]", ACCURACY, curves, baselines))
    return charts


def _by_length(sweep: Sweep, prefix: str, over: str) -> list[Chart]:
    test_set = next(iter(sweep.scores))
    baselines = _baselines(views.baselines(sweep.scores))
    kinds = {"interval": ("[1, n]", [row for row in sweep.summary if row["n_min"] == 1])}
    if sweep.record["study"]["sweep"]["single_n"]:
        kinds = {"single": ("n", [row for row in sweep.summary if row["n_min"] == row["n_max"]])} | kinds
    features, accuracies = [], []
    for name, (axis, rows) in kinds.items():
        counted = _curves([row for row in rows if row["test_set"] == test_set], "features_mean", 1)
        features.append(
            Chart(f"{prefix}features-{name}", f"Recurring n-grams for each {axis}, {over}.", axis, "Features", counted)
        )
        # With two test sets, bars would hide the curves; each stream has a chart of its own for them.
        scored = _curves(rows, "accuracy_mean", 100, "accuracy_sd" if len(sweep.scores) == 1 else "")
        caption = f"Accuracy for each {axis}, {over}.{BARS if scored[0].sd else ''}"
        accuracies.append(Chart(f"{prefix}accuracy-{name}", caption, axis, ACCURACY, scored, baselines))
    return features + accuracies


def _curves(rows: list[dict[str, Any]], value: str, scale: float, sd: str = "") -> list[Curve]:
    several_test_sets = len({row["test_set"] for row in rows}) > 1
    groups: dict[str, list[dict[str, Any]]] = {}
    for row in rows:
        groups.setdefault(row["stream"] + (f", {row['test_set']}" if several_test_sets else ""), []).append(row)
    return [
        Curve(
            label,
            [row["n_max"] for row in group],
            [scale * row[value] for row in group],
            [scale * row[sd] for row in group] if group[0].get(sd) is not None else None,
        )
        for label, group in groups.items()
    ]


def _baselines(levels: dict[str, float]) -> dict[str, float]:
    """The lines to draw, in %. One that would lie on the random baseline is left out."""
    random = 100 * levels["random"]
    apart = {f"{name} baseline": 100 * level for name, level in levels.items() if abs(100 * level - random) >= 0.05}
    return {"random baseline": random} | apart
