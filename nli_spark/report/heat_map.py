"""A heat map of items by L1s that summarizes the evidence."""

from typing import Any

import numpy as np

from nli_spark.analysis.evidence.describing import Overview
from nli_spark.report.figures import new_figure

OVERVIEW_CAPTION = (
    "Each row is one of the strongest findings for at least one L1. Each number is the adjusted ratio: how many times "
    "as often that L1 uses the item as the others do, in comparable texts. Blue is over-use and orange is under-use. "
    "Boxed numbers are significant, though some may be set apart in that L1's table. Faint ones may be chance."
)
_COLOURS = ["#9c4509", "#e66e0f", "#ffffff", "#2171b5", "#12436d"]
_MAX_RATIO = 4  # colours saturate at this ratio and at its reciprocal
_FAINT_ALPHA = 0.22
_MAX_NAME_LENGTH = 34


def draw_overview(overview: Overview, labels: list[str]) -> Any:
    from matplotlib.colors import LinearSegmentedColormap
    from matplotlib.patches import Rectangle

    names = [name if len(name) <= _MAX_NAME_LENGTH else f"{name[: _MAX_NAME_LENGTH - 1]}…" for name in overview.items]
    shades = np.log(overview.ratios.clip(1 / _MAX_RATIO, _MAX_RATIO)) / np.log(_MAX_RATIO)
    width = 1.6 + 0.075 * max(map(len, names)) + max(0.45 * len(labels), 2.4)
    with new_figure(width, 1.2 + 0.24 * max(len(names), 4)) as figure:
        axes = figure.subplots()
        image = axes.imshow(
            shades, cmap=LinearSegmentedColormap.from_list("use", _COLOURS), vmin=-1.25, vmax=1.25, aspect="auto"
        )
        image.set_alpha(np.where(overview.is_significant, 1, _FAINT_ALPHA))
        for (row, column), ratio in np.ndenumerate(overview.ratios):
            passes = overview.is_significant[row, column]
            colour = "#555555"
            if passes:
                colour = "white" if not -0.9 <= shades[row, column] <= 0.55 else "black"
            weight = "bold" if passes else "normal"
            axes.text(
                column, row, format_multiple(ratio), ha="center", va="center", fontsize=7.5, color=colour, weight=weight
            )
            if passes:
                axes.add_patch(Rectangle((column - 0.47, row - 0.45), 0.94, 0.9, fill=False, linewidth=0.8))
        axes.set_xticks(range(len(labels)), labels, rotation=45, ha="left", fontsize=9)
        axes.set_yticks(range(len(names)), names, fontsize=9)
        axes.tick_params(length=0, labeltop=True, labelbottom=False)
        axes.spines[:].set_visible(False)
        bar = figure.colorbar(image, shrink=min(1, 10 / len(names)), aspect=14)
        bar.set_ticks([-1, -0.5, 0, 0.5, 1], labels=["¼", "½", "1", "2", "4"])
        return figure


def format_multiple(ratio: float | None) -> str:
    """Format a rate ratio, with a dash if it is undefined."""
    if ratio is None or np.isnan(ratio):
        return "–"
    if np.isinf(ratio):
        return "∞"
    return f"{ratio:.2f}" if 0 < ratio < 10 else f"{ratio:.0f}"
