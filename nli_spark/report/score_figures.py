"""Figures of scores that are no line charts."""

from typing import Any

import numpy as np

from nli_spark.evaluation.results import HEADLINES, Results, Tree
from nli_spark.report.figures import INK, drawing
from nli_spark.report.views import in_order

TREE_CAPTION = (
    "L1s whose texts get like scores. A number is the percentage of trees, from resampled authors, that have that "
    "branch. It is a tree of the model's confusions, and not of the languages' descent."
)
_WELL_SUPPORTED = 0.7
_PAGE_WIDTH = 6.5  # inches
_MOST_WITH_COUNTS = 20


def draw_scores(results: Results) -> Any:
    """Each system's accuracy and macro-F1, with their intervals."""
    systems = results.systems
    with drawing(6.4, 1.1 + 0.4 * len(systems)) as figure:
        grid = figure.subplots(1, 2, sharey=True)
        for axes, (key, title) in zip(grid, HEADLINES.items(), strict=True):
            for place, system in enumerate(systems.values()):
                axes.plot(100 * np.array(system.intervals[key]), [place, place], color=INK, linewidth=1.2)
                axes.plot(100 * system.score(key), place, "o", color=INK)
            axes.set_yticks(range(len(systems)), list(systems))
            axes.set(xlabel=f"{title} (%), 95% interval", ylim=(len(systems) - 0.4, -0.6))
            axes.grid(color="#e3e3e3")
        return figure


def draw_tree(tree: Tree) -> Any:
    # Where each group that has been drawn ends, by its L1s.
    ends: dict[tuple[str, ...], tuple[float, float]] = {
        (label,): (0.0, float(place)) for place, label in enumerate(tree.order)
    }
    with drawing(5.4, 0.7 + 0.28 * len(tree.order)) as figure:
        axes = figure.subplots()
        for branch in tree.branches:
            children = [ends.pop(group) for group in list(ends) if set(group) <= set(branch.labels)]
            (first_x, first_y), (second_x, second_y) = children
            x, y = branch.height, (first_y + second_y) / 2
            axes.plot([first_x, x, x, second_x], [first_y, first_y, second_y, second_y], color=INK, linewidth=1.2)
            if branch is not tree.branches[-1]:
                weight = "bold" if branch.support >= _WELL_SUPPORTED else "normal"
                style = {"textcoords": "offset points", "ha": "right", "fontsize": 8, "weight": weight}
                axes.annotate(f"{100 * branch.support:.0f}", (x, y), (-2, 2), **style)
            ends[tuple(branch.labels)] = x, y
        axes.set_yticks(range(len(tree.order)), tree.order)
        axes.set(xlabel="Distance", xlim=(1.05 * tree.branches[-1].height or 1, 0), ylim=(len(tree.order) - 0.5, -0.7))
        axes.tick_params("y", length=0, labelleft=False, labelright=True)
        axes.spines["left"].set_visible(False)
        return figure


def draw_confusion(results: Results) -> Any:
    """Shaded by the share of each row."""
    labels, matrix = in_order(results, results.tree)
    counts = np.array(matrix)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side = min(2 + 0.45 * len(labels), max(_PAGE_WIDTH, 0.12 * len(labels)))
    with drawing(side, side) as figure:
        axes = figure.subplots()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), count in np.ndenumerate(counts) if len(labels) <= _MOST_WITH_COUNTS else []:
            colour = "white" if shares[row, column] > 0.55 else "black"
            axes.text(
                column, row, f"{count:,}", ha="center", va="center", fontsize=min(8.5, 110 / len(labels)), color=colour
            )
        axes.set_xticks(range(len(labels)), labels, rotation=45, ha="right")
        axes.set_yticks(range(len(labels)), labels)
        axes.set(xlabel="Predicted L1", ylabel="True L1")
        return figure
