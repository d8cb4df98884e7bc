"""Which charts an evaluation and a sweep have."""

from itertools import accumulate
from statistics import fmean
from typing import Any

from nli_spark.report.figures import Chart, Curve
from nli_spark.studies.sweeping import Sweep

ACCURACY = "Accuracy (%)"


def evaluation_charts(results: dict[str, Any]) -> list[Chart]:
    splits = results["splits"]
    lengths = sorted({int(n) for split in splits for n in split["features_by_n"]})
    counts = [fmean(split["features_by_n"].get(str(n), 0) for split in splits) for n in lengths]
    numbers = list(range(1, len(splits) + 1))
    return [
        Chart(
            "features",
            "Recurring n-grams in the training rows, as a mean over splits.",
            "n",
            "Features",
            [
                Curve("of length n", lengths, counts),
                Curve("up to length n", lengths, list(accumulate(counts))),
            ],
        ),
        Chart(
            "accuracy",
            "Scores on each split.",
            "Split",
            "Score (%)",
            [
                Curve(label, numbers, [100 * split[key] for split in splits])
                for key, label in (("accuracy", "accuracy"), ("macro_f1", "macro-F1"))
            ],
            _baselines(results),
            [split["split"] for split in splits],
        ),
    ]


def sweep_charts(sweep: Sweep) -> list[Chart]:
    test_set, best = next(iter(sweep.best.items()))
    single = [row for row in sweep.summary if row["n_min"] == row["n_max"]]
    interval = [row for row in sweep.summary if row["n_min"] == 1]
    features, accuracies = [], []
    for name, rows, axis in (("single", single, "n"), ("interval", interval, "[1, n]")):
        counted = _curves([row for row in rows if row["test_set"] == test_set], "features_mean", 1)
        caption = f"Recurring n-grams for each {axis}, as a mean over splits."
        features.append(Chart(f"features-{name}", caption, axis, "Features", counted))
        caption = f"Mean accuracy for each {axis}. Bars show one sample standard deviation."
        scored = _curves(rows, "accuracy_mean", 100, "accuracy_sd")
        accuracies.append(Chart(f"accuracy-{name}", caption, axis, ACCURACY, scored, _baselines(best)))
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


def _baselines(scores: dict[str, Any]) -> dict[str, float]:
    majority, random = (100 * scores["baselines"][name] for name in ("majority", "random"))
    return {"random baseline": random} | ({} if abs(majority - random) < 0.05 else {"majority baseline": majority})
