"""The Evidence page: what one L1 over-uses and under-uses, compared with the rest or with one other L1."""

import math
from typing import Literal, NamedTuple

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import HTMLResponse
from rich.cells import cell_len

from nli_spark.analysis.evidence.confounds import REASONS
from nli_spark.report import evidence_tables
from nli_spark.serving.explored import ExploredRun, Figures, if_ready
from nli_spark.serving.rendering import Pages, Paging

SIZE = 500
_LETTER_WIDTH, _LINE_HEIGHT, _GAP = 7.5, 14, 7
_MAX_LABELS = 40
_RATES = ("per_1000_words_in_rest", "per_1000_words")
Column = Literal["ngram", "per_1000_words", "per_1000_words_in_rest", "rate_ratio", "authors", "q"]


class Point(NamedTuple):
    row: Figures
    x: float
    y: float
    side: int  # the label's side: 1 for right, -1 for left, or 0 for no label


class Plot(NamedTuple):
    points: list[Point]
    ticks: dict[float, float]  # by rate, the distance from the origin
    size: int = SIZE


def scatter(rows: list[Figures]) -> Plot:
    """Lay out a log-log scatter plot of the rates. Earlier rows are labelled first, and a rate of 0 is on the axis."""
    rows = [row for row in rows if all(row[name] is not None for name in _RATES)]
    logs = [math.log10(row[name]) for row in rows for name in _RATES if row[name] > 0] or [0]
    low, high = min(logs) - 0.25, max(logs) + 0.25

    def place(rate: float) -> float:
        return round(SIZE * (math.log10(rate) - low) / (high - low), 1) if rate > 0 else 0

    spots = [(place(row[_RATES[0]]), SIZE - place(row[_RATES[1]])) for row in rows]
    names: list[tuple[float, float, float]] = []  # each placed label's left, right and y

    def free_side(x: float, y: float, width: float) -> int:
        outwards = -1 if SIZE - y > x else 1  # away from the diagonal
        for side in (outwards, -outwards):
            left, right = sorted((x + side * _GAP, x + side * (_GAP + width)))
            covers_a_name = any(a < right + _GAP and left < b + _GAP and abs(y - c) < _LINE_HEIGHT for a, b, c in names)
            covers_a_point = any(left - 2 < a < right + 2 and abs(y - b) < _LINE_HEIGHT / 2 for a, b in spots)
            if left >= 0 and right <= SIZE and not (covers_a_name or covers_a_point):
                names.append((left, right, y))
                return side
        return 0

    points = []
    for row, (x, y) in zip(rows, spots, strict=True):
        side = free_side(x, y, _LETTER_WIDTH * cell_len(row["ngram"])) if len(names) < _MAX_LABELS else 0
        points.append(Point(row, x, y, side))
    rates = [step * 10.0**power for power in range(math.floor(low), math.ceil(high)) for step in (1, 3)]
    return Plot(points, {rate: place(rate) for rate in rates if 0 <= place(rate) <= SIZE})


def routes(explored: ExploredRun, pages: Pages) -> APIRouter:
    router = APIRouter()

    @router.get("/evidence")
    def evidence(
        request: Request,
        l1: str = "",
        against: str = "",
        search: str = "",
        show: Literal["", "findings", "all"] = "",
        sort: Column = "q",
        descending: bool = False,
        page: int = 1,
    ) -> HTMLResponse:
        if len(explored.labels) < 2 or not {l1, against} <= {"", *explored.labels}:
            raise HTTPException(404, "The run has no such L1, or no other to compare it with.")
        l1 = l1 or explored.labels[0]
        against = "" if against == l1 else against
        found = if_ready(explored.evidence(*([l1, against] if against else [])), "Weighing the evidence")
        rows = [row for row in found if row["l1"] == l1]
        findings = [row for row in rows if not row["set_apart"]]
        shows_all = show == "all" or (not show and not findings)
        rows = [row for row in (rows if shows_all else findings) if search.casefold() in _name(row).casefold()]
        plot = scatter(sorted(rows, key=lambda row: (bool(row["set_apart"]), row["q"])))
        defined = sorted((row for row in rows if row[sort] is not None), key=lambda row: row[sort], reverse=descending)
        rows = defined + [row for row in rows if row[sort] is None]
        paging = Paging(len(rows), page)
        return pages(
            "evidence",
            request,
            explored=explored,
            asked={
                "l1": l1,
                "against": against,
                "search": search,
                "show": show,
                "sort": sort,
                "descending": descending,
            },
            findings=len(findings),
            rows=rows[paging.rows],
            plot=plot,
            paging=paging,
            reasons=REASONS,
            tables=evidence_tables,
            name_of=_name,
        )

    return router


def _name(row: Figures) -> str:
    return f"{row['gloss']} ({row['ngram']})" if row["gloss"] else row["ngram"]
