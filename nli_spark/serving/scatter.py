"""Lays out the Evidence page's scatter plot of rates, so that no dot or label covers another."""

import math
from typing import NamedTuple

from rich.cells import cell_len

from nli_spark.serving.explored import EvidenceRow

_SIZE, _RADIUS = 500, 4
_LETTER_WIDTH, _LINE_HEIGHT, _GAP = 8, 16, 7
_MAX_LABELS = 40
_RATE_COLUMNS = ("per_1000_words_in_rest", "per_1000_words")


class Point(NamedTuple):
    """One item of the scatter plot, at its SVG coordinates."""

    row: EvidenceRow
    x: float
    y: float
    side: int = 0  # the label's side: 1 for right, -1 for left, or 0 for no label


class Plot(NamedTuple):
    """The layout of the scatter plot of rates."""

    points: list[Point]
    ticks: dict[float, float]  # by rate, the distance from the origin
    n_left_out: int  # the items whose dots would cover those of earlier ones
    size: int = _SIZE
    radius: int = _RADIUS


def scatter(rows: list[EvidenceRow]) -> Plot:
    """Lay out a log-log scatter plot of the rates. Earlier rows are placed first, and a rate of 0 is on the axis."""
    logs = [math.log10(row[name]) for row in rows for name in _RATE_COLUMNS if row[name]] or [0]
    low, high = min(logs) - 0.25, max(logs) + 0.25

    def coordinate(rate: float | None) -> float:
        return round(_SIZE * (math.log10(rate) - low) / (high - low), 1) if rate else 0

    points: list[Point] = []
    for row in rows:
        x, y = coordinate(row[_RATE_COLUMNS[0]]), _SIZE - coordinate(row[_RATE_COLUMNS[1]])
        if all(math.hypot(x - other.x, y - other.y) >= 2 * _RADIUS for other in points):
            points.append(Point(row, x, y))
    rates = [step * 10.0**power for power in range(math.floor(low), math.ceil(high)) for step in (1, 3)]
    ticks = {rate: coordinate(rate) for rate in rates if 0 <= coordinate(rate) <= _SIZE}
    return Plot(_with_labels(points), ticks, len(rows) - len(points))


def _with_labels(points: list[Point]) -> list[Point]:
    boxes: list[tuple[float, float, float]] = []  # each placed label's left, right and y

    def free_side(point: Point) -> int:
        outwards = -1 if _SIZE - point.y > point.x else 1  # away from the diagonal
        width = _LETTER_WIDTH * cell_len(point.row["ngram"])
        for side in (outwards, -outwards):
            left, right = sorted((point.x + side * _GAP, point.x + side * (_GAP + width)))
            covers_a_label = any(
                start < right + _GAP and left < end + _GAP and abs(point.y - y) < _LINE_HEIGHT
                for start, end, y in boxes
            )
            covers_a_dot = any(
                left - _RADIUS < other.x < right + _RADIUS and abs(point.y - other.y) < _LINE_HEIGHT / 2 + _RADIUS
                for other in points
            )
            if left >= 0 and right <= _SIZE and not (covers_a_label or covers_a_dot):
                boxes.append((left, right, point.y))
                return side
        return 0

    return [point._replace(side=free_side(point)) if len(boxes) < _MAX_LABELS else point for point in points]
