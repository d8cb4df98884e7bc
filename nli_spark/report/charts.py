"""The charts of an evaluation and of a sweep."""

from collections.abc import Sequence
from itertools import accumulate
from statistics import fmean
from typing import Any

import numpy as np

from nli_spark.evaluation.results import HEADLINE_METRICS, HeadlineScores, Results, SplitScores, Tree
from nli_spark.evaluation.sweeping import Sweep
from nli_spark.report import score_tables
from nli_spark.report.figures import INK, Chart, Curve, new_figure
from nli_spark.report.score_tables import ordered_confusion

ACCURACY_LABEL = "Accuracy (%)"
ERROR_BARS_NOTE = " Bars show one standard deviation over the splits."
_RELIABILITY_CAPTION = (
    "How often the model is right at each level of confidence. Points below the diagonal show over-confidence, and "
    "points above it under-confidence. Each point covers a band of 10%, and some rest on few texts."
)
_COVERAGE_CAPTION = (
    "Accuracy if the model answers only the texts that it is most confident about. At the right-hand end it answers "
    "all of them. A line that rises to the left shows that its confident answers are more often right."
)
TREE_CAPTION = (
    "A tree of the L1s that the model finds alike. The further to the right two branches join, the more alike it "
    "finds their texts. The "
    "number on a branch is the percentage of 200 random resamplings of the writers in which that group appeared too, "
    "so trust only the bold ones, of 70 or more. This is not a family tree of the languages."
)
_MIN_BOLD_SUPPORT = 0.7
_PAGE_WIDTH = 6.5  # inches
_MAX_LABELS_WITH_COUNTS = 20


def evaluation_charts(results: Results) -> list[Chart]:
    """Return the charts of feature counts, scores by split and the learning curve, where they apply."""
    splits = results.splits
    baselines = _baselines(score_tables.baselines({"": results}))
    charts = []
    lengths = sorted({int(n) for split in splits for n in split.features_by_n})
    if lengths and len(splits[0].features_by_block) == 1:
        counts = [fmean(split.features_by_n.get(str(n), 0) for split in splits) for n in lengths]
        curves = [Curve("of length n", lengths, counts), Curve("up to length n", lengths, list(accumulate(counts)))]
        caption = "How many recurring n-grams (sequences of n items) the training texts have, averaged over the splits."
        charts.append(Chart("features", caption, "n", "Features", curves))
    curves = _score_curves(range(1, len(splits) + 1), splits)
    names = [split.split for split in splits]
    caption = (
        "The scores on each split. The grey lines show what guessing would score. A wide spread usually means that "
        "each split tests few writers."
    )
    charts.append(Chart("accuracy", caption, "Split", "Score (%)", curves, baselines, names))
    if points := results.learning_curve:
        curves = _score_curves([point.training_texts for point in points], points)
        caption = "Scores against the amount of training text. If they still rise at the right, more essays would help."
        charts.append(Chart("learning-curve", caption, "Training texts", "Score (%)", curves, baselines))
    return charts


def subgroup_charts(results: Results) -> list[Chart]:
    """Return the charts of scores by proficiency level and on truncated texts, where they apply."""
    charts = []
    levels = [row for row in results.by.get("level", []) if row.mean_level is not None]
    if len(levels) > 1:
        x = [row.mean_level or 0 for row in levels]
        margins = [(100 * (row.accuracy - (row.low or 0)), 100 * ((row.high or 1) - row.accuracy)) for row in levels]
        accuracy = Curve("accuracy", x, [100 * row.accuracy for row in levels], list(zip(*margins, strict=True)))
        commonest = Curve("most common L1", x, [100 * row.commonest_l1_share for row in levels])
        caption = (
            "Accuracy at each proficiency level, with 95% confidence intervals. The second line is what always giving "
            "that level's most common L1 would score."
        )
        baselines = _baselines({"random": results.baselines["random"]})
        charts.append(Chart("level", caption, "Level", ACCURACY_LABEL, [accuracy, commonest], baselines))
    if cuts := results.cut_texts:
        curves = _score_curves([cut.words for cut in cuts], cuts)
        caption = "Scores on only the first words of each text. Where a line is flat, more text does not help."
        baselines = _baselines(score_tables.baselines({"": results}))
        charts.append(Chart("cut-texts", caption, "Words kept", "Score (%)", curves, baselines))
    return charts


def _score_curves(x: Sequence[float], rows: Sequence[SplitScores | HeadlineScores]) -> list[Curve]:
    accuracy = Curve("accuracy", x, [100 * row.accuracy for row in rows])
    return [accuracy, Curve("macro-F1", x, [100 * row.macro_f1 for row in rows])]


def confidence_charts(results: Results) -> list[Chart]:
    """Return the reliability diagram and the accuracy–coverage curve, if calibration was measured."""
    if not results.calibration:
        return []
    bins, cuts = results.calibration.reliability, results.calibration.coverage
    reliability = Curve("this model", [100 * row.confidence for row in bins], [100 * row.accuracy for row in bins])
    coverage = Curve("this model", [100 * row.coverage for row in cuts], [100 * (row.accuracy or 0) for row in cuts])
    return [
        Chart(
            "reliability",
            _RELIABILITY_CAPTION,
            "Confidence (%)",
            ACCURACY_LABEL,
            [reliability],
            diagonal="perfect calibration",
        ),
        Chart(
            "coverage",
            _COVERAGE_CAPTION,
            "Texts answered (%)",
            ACCURACY_LABEL,
            [coverage],
            _baselines(score_tables.baselines({"": results})),
        ),
    ]


def sweep_charts(sweep: Sweep) -> list[Chart]:
    charts = _charts_by_ngram_length(sweep.first, "first-", "on the first split") if sweep.first else []
    charts += _charts_by_ngram_length(sweep, "", "averaged over the splits")
    if len(sweep.scores) > 1:
        baselines = _baselines(score_tables.baselines(sweep.scores))
        for stream in dict.fromkeys(row["stream"] for row in sweep.summary):
            rows = [row for row in sweep.summary if row["n_min"] == 1 and row["stream"] == stream]
            caption = (
                f"Accuracy of the stream “{stream}” within the training corpus and on the other corpus, using "
                f"n-grams of 1 to n items.{ERROR_BARS_NOTE}"
            )
            curves = _curves(rows, "accuracy_mean", 100, "accuracy_sd")
            charts.append(Chart(f"cross-corpus-{stream}", caption, "[1, n]", ACCURACY_LABEL, curves, baselines))
    return charts


def _charts_by_ngram_length(sweep: Sweep, prefix: str, scope: str) -> list[Chart]:
    test_set = next(iter(sweep.scores))
    baselines = _baselines(score_tables.baselines(sweep.scores))
    kinds = {"interval": ("[1, n]", [row for row in sweep.summary if row["n_min"] == 1])}
    if sweep.record["study"]["sweep"]["single_n"]:
        kinds = {"single": ("n", [row for row in sweep.summary if row["n_min"] == row["n_max"]])} | kinds
    feature_charts, accuracy_charts = [], []
    for name, (axis, rows) in kinds.items():
        lengths = "of exactly n items" if name == "single" else "of 1 to n items"
        feature_curves = _curves([row for row in rows if row["test_set"] == test_set], "features_mean", 1)
        feature_charts.append(
            Chart(
                f"{prefix}features-{name}",
                f"The number of recurring n-grams {lengths}, {scope}.",
                axis,
                "Features",
                feature_curves,
            )
        )
        # With two test sets, error bars would hide the curves, so they go in a separate chart for each stream.
        accuracy_curves = _curves(rows, "accuracy_mean", 100, "accuracy_sd" if len(sweep.scores) == 1 else "")
        caption = f"Accuracy using n-grams {lengths}, {scope}.{ERROR_BARS_NOTE if accuracy_curves[0].sd else ''}"
        accuracy_charts.append(
            Chart(f"{prefix}accuracy-{name}", caption, axis, ACCURACY_LABEL, accuracy_curves, baselines)
        )
    return feature_charts + accuracy_charts


def _curves(rows: list[dict[str, Any]], value_key: str, scale: float, sd_key: str = "") -> list[Curve]:
    several_test_sets = len({row["test_set"] for row in rows}) > 1
    groups: dict[str, list[dict[str, Any]]] = {}
    for row in rows:
        groups.setdefault(row["stream"] + (f", {row['test_set']}" if several_test_sets else ""), []).append(row)
    return [
        Curve(
            label,
            [row["n_max"] for row in group],
            [scale * row[value_key] for row in group],
            [scale * row[sd_key] for row in group] if group[0].get(sd_key) is not None else None,
        )
        for label, group in groups.items()
    ]


def _baselines(levels: dict[str, float]) -> dict[str, float]:
    """Return the baselines to draw, in percent, without any that would coincide with the random baseline."""
    random = 100 * levels["random"]
    distinct = {f"{name} baseline": 100 * level for name, level in levels.items() if abs(100 * level - random) >= 0.05}
    return {"random baseline": random} | distinct


def draw_scores(results: Results) -> Any:
    """Plot each system's accuracy and macro-F1, with their confidence intervals."""
    systems = results.systems
    with new_figure(6.4, 1.1 + 0.4 * len(systems)) as figure:
        grid = figure.subplots(1, 2, sharey=True)
        for axes, (key, title) in zip(grid, HEADLINE_METRICS.items(), strict=True):
            for y, system in enumerate(systems.values()):
                axes.plot(100 * np.array(system.intervals[key]), [y, y], color=INK, linewidth=1.2)
                axes.plot(100 * system.score(key), y, "o", color=INK)
            axes.set_yticks(range(len(systems)), list(systems))
            axes.set(xlabel=f"{title} (%), 95% interval", ylim=(len(systems) - 0.4, -0.6))
            axes.grid(color="#e3e3e3")
        return figure


def draw_tree(tree: Tree) -> Any:
    """Plot the dendrogram of L1s, with the bootstrap support of each branch."""
    # The position of the root of each cluster drawn so far, keyed by its L1s.
    roots: dict[tuple[str, ...], tuple[float, float]] = {
        (label,): (0.0, float(position)) for position, label in enumerate(tree.order)
    }
    with new_figure(5.4, 0.7 + 0.28 * len(tree.order)) as figure:
        axes = figure.subplots()
        for branch in tree.branches:
            children = [roots.pop(group) for group in list(roots) if set(group) <= set(branch.labels)]
            (first_x, first_y), (second_x, second_y) = children
            x, y = branch.height, (first_y + second_y) / 2
            axes.plot([first_x, x, x, second_x], [first_y, first_y, second_y, second_y], color=INK, linewidth=1.2)
            if branch is not tree.branches[-1]:
                weight = "bold" if branch.support >= _MIN_BOLD_SUPPORT else "normal"
                style = {"textcoords": "offset points", "ha": "right", "fontsize": 8, "weight": weight}
                axes.annotate(f"{100 * branch.support:.0f}", (x, y), (-2, 2), **style)
            roots[tuple(branch.labels)] = x, y
        axes.set_yticks(range(len(tree.order)), tree.order)
        axes.set(xlabel="Distance", xlim=(1.05 * tree.branches[-1].height or 1, 0), ylim=(len(tree.order) - 0.5, -0.7))
        axes.tick_params("y", length=0, labelleft=False, labelright=True)
        axes.spines["left"].set_visible(False)
        return figure


def draw_confusion(results: Results) -> Any:
    """Plot the confusion matrix, shading each cell by its proportion of the row."""
    labels, matrix = ordered_confusion(results, results.tree)
    counts = np.array(matrix)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side = min(2 + 0.45 * len(labels), max(_PAGE_WIDTH, 0.12 * len(labels)))
    with new_figure(side, side) as figure:
        axes = figure.subplots()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), count in np.ndenumerate(counts) if len(labels) <= _MAX_LABELS_WITH_COUNTS else []:
            colour = "white" if shares[row, column] > 0.55 else "black"
            axes.text(
                column, row, f"{count:,}", ha="center", va="center", fontsize=min(8.5, 110 / len(labels)), color=colour
            )
        axes.set_xticks(range(len(labels)), labels, rotation=45, ha="right")
        axes.set_yticks(range(len(labels)), labels)
        axes.set(xlabel="Predicted L1", ylabel="True L1")
        return figure
