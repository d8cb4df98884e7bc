"""The tables of scores and counts that several jobs show."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

from nli_spark.evaluation.results import HEADLINE_METRICS, HeadlineScores, PairedTest, Scores, System, Tree
from nli_spark.report.table import Table, percent, percent_interval, probability

_NOTES = {
    "headline": "Accuracy is the share of right answers. Macro-F1 is the average of the L1s' F1 scores (see the scores "
    "by L1), so a rare L1 counts as much as a common one. Top-2 accuracy also counts the model's second choice. Mean "
    "recall is the average share of each L1's texts recognised. The majority baseline always gives the most common "
    "L1, and the random baseline guesses. The interval is the range in which the score might fall with other writers. "
    "The last two columns give the mean and standard deviation of the splits' own scores.",
    "per-l1": "Precision is how often the model is right when it names this L1. Recall is the share of this L1's "
    "texts that it recognises. F1 combines the two, and is high only if both are.",
    "paired": "Each system's score minus that of the first, on the same texts. A p-value under 0.05 means that the "
    "difference is unlikely to be chance.",
    "side-by-side": "Accuracy is the share of right answers, and macro-F1 is the average of the L1s' F1 scores, which "
    "are in the other columns. An L1's F1 is high if the model finds most of its texts and rarely names it wrongly. "
    "The 95% confidence intervals are in brackets.",
    "per-split": "For each split, how many texts the model was trained and tested on, how many features (such as words "
    "and sequences of letters) it used, and its scores.",
    "per-block": "How many different features of each kind the model used, under the recipe's names for them. In the "
    "default recipe, “tokens” are words and word pairs, and the others are sequences of letters. More is not better.",
    "selection": "“Dev” is the accuracy on the development texts, and “Internal” that on texts held out from training. "
    "“Score” is their mean, and decides what is removed.",
}


def format_headline_scores(scores: HeadlineScores) -> list[str]:
    """Format accuracy and macro-F1 as percentages, each with its interval."""
    return [f"{percent(scores.score(key))} ({percent_interval(scores.intervals[key])})" for key in HEADLINE_METRICS]


def ordered_confusion(scores: Scores, tree: Tree | None = None) -> tuple[list[str], list[list[int]]]:
    """Return the labels and the confusion matrix in the tree's order, which puts similar L1s side by side.

    Any column for predictions outside the labels stays last.
    """
    labels = list(dict.fromkeys([*(tree.order if tree else []), *scores.labels]))
    indices = list(map(scores.labels.index, labels))
    rows = (scores.confusion[index] for index in indices)
    return labels, [[*(row[index] for index in indices), *row[len(labels) :]] for row in rows]


def confusion(scores: Scores, title: str, tree: Tree | None = None) -> Table:
    """Return the confusion matrix. It is shown in the tree's order; its data, for programs, is in `labels` order."""
    labels, matrix = ordered_confusion(scores, tree)
    cells = [[label, *map(str, counts)] for label, counts in zip(labels, matrix, strict=True)]
    rows: list[list[Any]] = [[label, *counts] for label, counts in zip(scores.labels, scores.confusion, strict=True)]
    return Table(title, ["", *labels], cells).with_data(["l1", *scores.labels], rows)


def baselines(by_test_set: Mapping[str, Scores]) -> dict[str, float]:
    """Return the baselines by display name. Majority baselines are named by test set if they differ between sets."""
    first, *others = map(_distinct_baselines, by_test_set.values())
    if all(list(map(percent, other.values())) == list(map(percent, first.values())) for other in others):
        return first
    by_name = {
        f"{test_set} {name}": value
        for test_set, scores in by_test_set.items()
        for name, value in _distinct_baselines(scores).items()
        if name != "random"
    }
    return by_name | {"random": first["random"]}


def _distinct_baselines(scores: Scores) -> dict[str, float]:
    majority, best = scores.baselines["majority"], scores.constant_baseline
    test_majority = {"test-set majority": best} if percent(best) != percent(majority) else {}
    return {"majority": majority, **test_majority, "random": scores.baselines["random"]}


def headline(scores: Scores) -> Table:
    rows = [
        [
            HEADLINE_METRICS[key],
            percent(scores.score(key)),
            percent_interval(scores.intervals[key]),
            percent(spread.mean),
            percent(spread.sd),
        ]
        for key, spread in scores.over_splits.items()
    ]
    if scores.top2_accuracy is not None:
        rows.append(
            [
                "Top-2 accuracy",
                percent(scores.top2_accuracy),
                percent_interval(scores.intervals["top2_accuracy"]),
                "",
                "",
            ]
        )
    for name, value in scores.other_metrics.items():
        rows.append([name.replace("_", " ").capitalize(), percent(value), "", "", ""])
    for name, value in _distinct_baselines(scores).items():
        rows.append([f"{name.capitalize()} baseline", percent(value), "", "", ""])
    return Table("Scores (%)", ["", "Overall", "95% interval", "Mean", "SD"], rows, note=_NOTES["headline"])


def paired_tests(systems: dict[str, System]) -> Table:
    def cells(test: PairedTest) -> list[str]:
        low, high = (f"{100 * end:+.1f}" for end in test.interval)
        return [f"{100 * test.difference:+.1f} ({low} to {high})", probability(test.p)]

    first, *others = systems
    rows = [
        [name, *(cell for key in HEADLINE_METRICS for cell in cells(systems[name].against_first[key]))]
        for name in others
    ]
    return Table(
        f"Difference from {first} (percentage points, with 95% intervals)",
        ["Recipe", "Accuracy", "p", "Macro-F1", "p"],
        rows,
        note=_NOTES["paired"],
    )


def per_l1(scores: Scores) -> Table:
    rows = [
        [
            label,
            *map(percent, [l1.precision, l1.recall, l1.f1]),
            percent_interval(scores.f1_intervals[label]),
            f"{l1.support:,}",
        ]
        for label, l1 in scores.per_l1.items()
    ]
    return Table(
        "Scores by L1 (%)",
        ["L1", "Precision", "Recall", "F1", "95% interval of F1", "Tested"],
        rows,
        note=_NOTES["per-l1"],
    )


def per_split(system: System) -> Table:
    rows = [
        [
            row.split,
            f"{row.train:,}",
            f"{row.test:,}",
            f"{row.features:,}",
            percent(row.accuracy),
            percent(row.macro_f1),
        ]
        for row in system.splits
    ]
    return Table(
        "Scores by split",
        ["Split", "Trained on", "Tested", "Features", "Accuracy (%)", "Macro-F1 (%)"],
        rows,
        note=_NOTES["per-split"],
    )


def per_block(system: System) -> Table:
    splits = [split.features_by_block for split in system.splits]
    rows = [[name, f"{fmean(split[name] for split in splits):,.0f}"] for name in splits[0]]
    return Table("Features (mean over splits)", ["Kind", "Features"], rows, note=_NOTES["per-block"])


def side_by_side(systems: dict[str, System]) -> Table:
    """Tabulate each system's scores and F1 by L1, as in Table 2 of Cimino et al. 2013."""
    labels = next(iter(systems.values())).labels
    cells, rows = [], []
    for name, system in systems.items():
        by_l1 = [l1.f1 for l1 in system.per_l1.values()]
        cells.append([name, *format_headline_scores(system), *map(percent, by_l1)])
        rows.append([name, system.accuracy, system.macro_f1, *by_l1])
    title = "Recipes side by side, with each L1's F1 (%)"
    return Table(title, ["Recipe", *HEADLINE_METRICS.values(), *labels], cells, note=_NOTES["side-by-side"]).with_data(
        ["recipe", *HEADLINE_METRICS, *labels], rows
    )


def elimination_table(rounds: list[dict[str, Any]]) -> Table:
    """Return a table of the scores at the start of feature selection and after each family was disabled."""
    rows = [
        [str(row["round"]), row["left_out"] or "none", *_selection_scores(row)]
        for row in rounds
        if row["decision"] in ("start", "disabled")
    ]
    return Table(
        "Development scores (%)", ["Round", "Removed", "Dev", "Internal", "Score"], rows, 2, note=_NOTES["selection"]
    )


def selection_round(round_number: int, trials: list[dict[str, Any]]) -> Table:
    rows = [[row["left_out"], row["decision"], *_selection_scores(row)] for row in trials]
    return Table(f"Round {round_number} (%)", ["Left out", "Decision", "Dev", "Internal", "Score"], rows, 2)


def _selection_scores(row: dict[str, Any]) -> list[str]:
    return [percent(row[key]) for key in ("dev_accuracy", "internal_accuracy", "score")]


def ngram_counts(counts: list[int], max_rows: int = 10) -> Table:
    rows = [[str(n), f"{count:,}"] for n, count in enumerate(counts[:max_rows], start=1)]
    if len(counts) > max_rows:
        rows.append([f"{max_rows + 1} to {len(counts)}", f"{sum(counts[max_rows:]):,}"])
    return Table("Recurring n-grams", ["n", "N-grams"], [*rows, ["all", f"{sum(counts):,}"]])


def label_counts(title: str, counts: dict[str, int], heading: str = "L1") -> Table:
    return Table(title, [heading, "Documents"], [[label, f"{count:,}"] for label, count in counts.items()])
