"""The small tables that the terminal and the HTML report both show."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class View:
    title: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1  # the rest are numbers


def percent(fraction: float | None) -> str:
    return "–" if fraction is None else f"{100 * fraction:.1f}"


def span(setting: dict[str, Any]) -> str:
    low, high = setting["n_min"], setting["n_max"]
    return str(high) if low == high else f"[{low}, {high}]"


def headline(scores: dict[str, Any]) -> View:
    rows = [
        [title, percent(scores[key]), *map(percent, scores["over_splits"][key].values())]
        for key, title in (("accuracy", "Accuracy"), ("macro_f1", "Macro-F1"))
    ]
    rows += [[f"{name.title()} baseline", percent(value), "", ""] for name, value in scores["baselines"].items()]
    return View("Scores (%)", ["", "Pooled", "Mean", "SD"], rows)


def per_l1(scores: dict[str, Any]) -> View:
    rows = [
        [label, percent(one["precision"]), percent(one["recall"]), percent(one["f1"]), f"{one['support']:,}"]
        for label, one in scores["per_l1"].items()
    ]
    return View("Scores by L1 (%)", ["L1", "Precision", "Recall", "F1", "Tested"], rows)


def per_split(scores: dict[str, Any]) -> View:
    rows = [
        [
            one["split"],
            *(f"{one[key]:,}" for key in ("train", "test", "features")),
            percent(one["accuracy"]),
            percent(one["macro_f1"]),
        ]
        for one in scores["splits"]
    ]
    return View("Scores by split (%)", ["Split", "Trained on", "Tested", "Features", "Accuracy", "Macro-F1"], rows)


def ngram_counts(counts: list[int], shown: int = 10) -> View:
    rows = [[str(n), f"{count:,}"] for n, count in enumerate(counts[:shown], start=1)]
    if len(counts) > shown:
        rows.append([f"{shown + 1} to {len(counts)}", f"{sum(counts[shown:]):,}"])
    return View("Recurring n-grams", ["n", "N-grams"], [*rows, ["all", f"{sum(counts):,}"]])


def label_counts(title: str, counts: dict[str, int], heading: str = "L1") -> View:
    return View(title, [heading, "Documents"], [[label, f"{count:,}"] for label, count in counts.items()])
