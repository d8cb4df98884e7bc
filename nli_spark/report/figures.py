"""Line charts that stay readable in greyscale: each curve has its own marker and dashes."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any

INK = "#12436d"
_STYLES = [
    (INK, "o", "-"),
    ("#d4610f", "s", "--"),
    ("#28a197", "^", "-."),
    ("#801650", "D", ":"),
    ("#3d3d3d", "v", (0, (5, 1, 1, 1, 1, 1))),
    ("#a285d1", "X", (0, (8, 2))),
]


_RC_PARAMS: dict[Any, Any] = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,  # a `$` in a title is only a character
    "svg.hashsalt": "nli-spark",
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
}


@dataclass(frozen=True)
class Curve:
    """One labelled line of a chart."""

    label: str
    x: Sequence[float]
    y: list[float]
    sd: Sequence[Any] | None = None  # error bars: a length for each point, or the lower and then upper lengths


@dataclass(frozen=True)
class Chart:
    """The data and labels of a line chart. `name` is the stem of its file names."""

    name: str
    caption: str
    x_label: str
    y_label: str
    curves: list[Curve]
    baselines: dict[str, float] = field(default_factory=dict)
    ticks: list[str] | None = None  # names for x = 1, 2, ...
    diagonal: str = ""  # the label of the line y = x, from 0 to 100


@contextmanager
def _report_style() -> Iterator[None]:
    import matplotlib

    # A glyph that the font lacks would otherwise be reported once for each character.
    with matplotlib.rc_context(_RC_PARAMS), warnings.catch_warnings(action="ignore"):
        yield


@contextmanager
def new_figure(width: float, height: float) -> Iterator[Any]:
    """Yield a new figure of this size in inches, with the report's style in effect."""
    from nli_spark.report.cell_figure import CellFigure

    with _report_style():
        yield CellFigure(figsize=(width, height), layout="constrained")


def render_figure(figure: Any, formats: tuple[str, ...]) -> dict[str, bytes]:
    """Render the figure in each format, and return the bytes by format.

    The layout is computed once and then frozen. Otherwise saving would draw the figure twice for each format.
    """
    images = {}
    with _report_style():
        figure.get_layout_engine().execute(figure)
        figure.set_layout_engine(None)
        for file_format in formats:
            buffer = io.BytesIO()
            figure.savefig(
                buffer, format=file_format, metadata={"Date" if file_format == "svg" else "CreationDate": None}
            )
            images[file_format] = buffer.getvalue()
    return images


def draw_chart(chart: Chart, title: str) -> Any:
    from matplotlib.ticker import MaxNLocator

    with new_figure(5.4, 3.6) as figure:
        axes = figure.subplots()
        for curve, (colour, marker, dashes) in zip(chart.curves, cycle(_STYLES)):
            style: dict[str, Any] = {"color": colour, "marker": marker, "linestyle": dashes, "markersize": 4.5}
            style["markevery"] = 1 + len(curve.x) // 40
            axes.errorbar(curve.x, curve.y, curve.sd, label=curve.label, capsize=2.5, elinewidth=0.8, **style)
        for (label, level), dashes in zip(chart.baselines.items(), cycle([(0, (1, 2)), (0, (4, 4)), "dashdot"])):
            axes.axhline(level, color="#707070", linewidth=1, linestyle=dashes, label=label)
        if chart.diagonal:
            axes.plot([0, 100], [0, 100], color="#707070", linewidth=1, linestyle=(0, (1, 2)), label=chart.diagonal)
        axes.set(xlabel=chart.x_label, ylabel=chart.y_label)
        axes.set_title(title, loc="left", fontsize=9, color="#555555")
        axes.set_ylim(0, 102 if chart.baselines else None)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter("{x:,.0f}")
        if chart.ticks and len(chart.ticks) <= 12:
            axes.set_xticks(range(1, len(chart.ticks) + 1), chart.ticks)
        axes.grid(axis="y", color="#e3e3e3")
        figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=8.5, handlelength=3)
        return figure
