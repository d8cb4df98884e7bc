"""The Evidence page: what one L1 over-uses and under-uses, compared with the rest or with one other L1."""

import math
from typing import Literal, NamedTuple

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import HTMLResponse
from rich.cells import cell_len

from nli_spark.analysis.evidence.confounds import REASONS
from nli_spark.report import evidence_tables
from nli_spark.serving.explored import EvidenceRow, ExploredRun, require_result
from nli_spark.serving.rendering import PageRenderer, Paging

PLOT_SIZE = 500
_LETTER_WIDTH, _LINE_HEIGHT, _GAP = 7.5, 14, 7
_MAX_LABELS = 40
_RATE_COLUMNS = ("per_1000_words_in_rest", "per_1000_words")
SortColumn = Literal["ngram", "per_1000_words", "per_1000_words_in_rest", "rate_ratio", "authors", "q"]


class Point(NamedTuple):
    """One item of the scatter plot, at its SVG coordinates."""

    row: EvidenceRow
    x: float
    y: float
    side: int  # the label's side: 1 for right, -1 for left, or 0 for no label


class Plot(NamedTuple):
    """The layout of the scatter plot of rates."""

    points: list[Point]
    ticks: dict[float, float]  # by rate, the distance from the origin
    size: int = PLOT_SIZE


def scatter(rows: list[EvidenceRow]) -> Plot:
    """Lay out a log-log scatter plot of the rates. Earlier rows are labelled first, and a rate of 0 is on the axis."""
    rows = [row for row in rows if all(row[name] is not None for name in _RATE_COLUMNS)]
    logs = [math.log10(row[name]) for row in rows for name in _RATE_COLUMNS if row[name] > 0] or [0]
    low, high = min(logs) - 0.25, max(logs) + 0.25

    def coordinate(rate: float) -> float:
        return round(PLOT_SIZE * (math.log10(rate) - low) / (high - low), 1) if rate > 0 else 0

    positions = [(coordinate(row[_RATE_COLUMNS[0]]), PLOT_SIZE - coordinate(row[_RATE_COLUMNS[1]])) for row in rows]
    label_boxes: list[tuple[float, float, float]] = []  # each placed label's left, right and y

    def place_label(x: float, y: float, width: float) -> int:
        outwards = -1 if PLOT_SIZE - y > x else 1  # away from the diagonal
        for side in (outwards, -outwards):
            left, right = sorted((x + side * _GAP, x + side * (_GAP + width)))
            covers_a_label = any(
                a < right + _GAP and left < b + _GAP and abs(y - c) < _LINE_HEIGHT for a, b, c in label_boxes
            )
            covers_a_point = any(left - 2 < a < right + 2 and abs(y - b) < _LINE_HEIGHT / 2 for a, b in positions)
            if left >= 0 and right <= PLOT_SIZE and not (covers_a_label or covers_a_point):
                label_boxes.append((left, right, y))
                return side
        return 0

    points = []
    for row, (x, y) in zip(rows, positions, strict=True):
        side = place_label(x, y, _LETTER_WIDTH * cell_len(row["ngram"])) if len(label_boxes) < _MAX_LABELS else 0
        points.append(Point(row, x, y, side))
    rates = [step * 10.0**power for power in range(math.floor(low), math.ceil(high)) for step in (1, 3)]
    return Plot(points, {rate: coordinate(rate) for rate in rates if 0 <= coordinate(rate) <= PLOT_SIZE})


def routes(explored: ExploredRun, pages: PageRenderer) -> APIRouter:
    router = APIRouter()

    @router.get("/evidence")
    def evidence(
        request: Request,
        l1: str = "",
        against: str = "",
        search: str = "",
        show: Literal["", "findings", "all"] = "",
        sort: SortColumn = "q",
        descending: bool = False,
        page: int = 1,
    ) -> HTMLResponse:
        if len(explored.labels) < 2 or not {l1, against} <= {"", *explored.labels}:
            raise HTTPException(404, "The run has no such L1, or no other to compare it with.")
        l1 = l1 or explored.labels[0]
        against = "" if against == l1 else against
        all_rows = require_result(explored.evidence(*([l1, against] if against else [])), "Weighing the evidence")
        rows = [row for row in all_rows if row["l1"] == l1]
        findings = [row for row in rows if not row["set_apart"]]
        shows_all = show == "all" or (not show and not findings)
        rows = [row for row in (rows if shows_all else findings) if search.casefold() in _display_name(row).casefold()]
        plot = scatter(sorted(rows, key=lambda row: (bool(row["set_apart"]), row["q"])))
        defined = sorted((row for row in rows if row[sort] is not None), key=lambda row: row[sort], reverse=descending)
        rows = defined + [row for row in rows if row[sort] is None]
        paging = Paging(len(rows), page)
        return pages(
            "evidence",
            request,
            explored=explored,
            form={
                "l1": l1,
                "against": against,
                "search": search,
                "show": show,
                "sort": sort,
                "descending": descending,
            },
            n_findings=len(findings),
            rows=rows[paging.rows],
            plot=plot,
            paging=paging,
            reasons=REASONS,
            tables=evidence_tables,
            display_name=_display_name,
        )

    return router


def _display_name(row: EvidenceRow) -> str:
    return f"{row['gloss']} ({row['ngram']})" if row["gloss"] else row["ngram"]
