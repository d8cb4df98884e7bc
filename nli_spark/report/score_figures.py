"""Figures of scores that are no line charts."""

from typing import Any

import numpy as np

from nli_spark.evaluation.results import HEADLINES, Results, Scores
from nli_spark.report.figures import INK, drawing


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


def draw_confusion(scores: Scores) -> Any:
    """Shaded by the share of each row."""
    counts, labels = np.array(scores.confusion), scores.labels
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side = 2 + 0.45 * len(labels)
    with drawing(side, side) as figure:
        axes = figure.subplots()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.55 else "black"
            axes.text(column, row, f"{count:,}", ha="center", va="center", fontsize=8.5, color=colour)
        axes.set_xticks(range(len(labels)), labels, rotation=45, ha="right")
        axes.set_yticks(range(len(labels)), labels)
        axes.set(xlabel="Predicted L1", ylabel="True L1")
        return figure
