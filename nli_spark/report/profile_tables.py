"""The tables and the figure of a linguistic profile's report."""

import math
from statistics import StatisticsError, correlation
from typing import Any

from nli_spark.analysis.profiling import Profile, Row
from nli_spark.report.figures import INK, new_figure
from nli_spark.report.table import Table, probability

PANELS = {
    "word_length": "Average word length (characters)",
    "sentence_length": "Average sentence length (words)",
    "determiners": "Determiners (% of words)",
    "nouns": "Common nouns (% of words)",
    "tree_depth": "Average parse tree depth (links)",
    "complement_chain_depth": "Average depth of complement chains",
    "longest_link_length": "Average longest link (words between)",
    "verb_arity": "Arity of verbal predicates",
}
MAX_EFFECTS = 5
MAX_Q = 0.05
_NOTES = {
    "means": "The mean of each measure over an L1's essays. The interval in brackets is the range in which the mean "
    "might fall with other writers.",
    "effects": "Each L1's largest significant differences from the other L1s. An effect is a difference in standard "
    "deviations, with each author counting once. q is the p-value, adjusted for the number of measures tested.",
    "resemblance": "How far apart two L1s are over all the measures: the root mean square difference between their "
    "standardised means. A smaller number means a more similar profile. Prompt and level are not controlled for here.",
    "stability": "The profile was computed on two halves of the corpus. If it is stable, at most about one mean in "
    "twenty differs significantly between the halves, and the correlation is close to 1.",
}


def draw_panels(rows: list[dict[str, Any]], title: str) -> Any:
    labels = list(dict.fromkeys(row["l1"] for row in rows))
    with new_figure(8, 4 * (0.95 + 0.2 * len(labels))) as figure:
        grid = figure.subplots(4, 2, sharey=True)
        for letter, axes, (measure, heading) in zip("abcdefgh", grid.flat, PANELS.items(), strict=True):
            scale = 100 if "%" in heading else 1
            for y, row in enumerate(row for row in rows if row["measure"] == measure):
                if row["low"] is not None:
                    axes.plot([scale * row["low"], scale * row["high"]], [y, y], color=INK, linewidth=1.2)
                if row["mean"] is not None:
                    axes.plot(scale * row["mean"], y, "o", color=INK, markersize=5)
            axes.set_title(f"({letter}) {heading}", loc="left", fontsize=10)
            axes.set_yticks(range(len(labels)), labels)
            axes.set_ylim(len(labels) - 0.4, -0.6)
            axes.locator_params("x", nbins=6)
            axes.grid(color="#e3e3e3")
        if title:
            figure.suptitle(title, fontsize=9, color="#555555")
        return figure


def _format_number(value: float | None) -> str:
    """Format a number, with fewer decimals for larger values and a dash for a missing one."""
    if value is None or math.isnan(value):
        return "–"
    return f"{value:,.{3 if abs(value) < 1 else 2 if abs(value) < 100 else 0}f}"


def means(profile: Profile, *, only_panels: bool = False) -> Table:
    by_measure: dict[str, list[Row]] = {}
    for row in profile.measures:
        by_measure.setdefault(row["measure"], []).append(row)
    labels = [row["l1"] for row in next(iter(by_measure.values()))]
    rows = [
        [
            _title(name),
            *(_format_number(row["mean"]) + ("" if only_panels else _format_interval(row)) for row in by_measure[name]),
        ]
        for name in (PANELS if only_panels else by_measure)
    ]
    return Table(
        "Means" if only_panels else "Means, with 95% intervals", ["Measure", *labels], rows, note=_NOTES["means"]
    )


def effects(profile: Profile) -> Table:
    """Return a table of each L1's largest significant effects."""
    significant = [row for row in profile.measures if row["q"] is not None and row["q"] <= MAX_Q]
    rows = []
    for label in profile.distances:
        largest = sorted(
            (row for row in significant if row["l1"] == label), key=lambda row: -abs(row["controlled_effect"])
        )
        for row in largest[:MAX_EFFECTS]:
            effect = f"{row['controlled_effect']:+.2f} [{row['controlled_low']:+.2f}, {row['controlled_high']:+.2f}]"
            rows.append([label, _title(row["measure"]), effect, probability(row["q"])])
        if not largest:
            rows.append([label, "no significant difference", "", ""])
    controlled = f", controlled for {' and '.join(profile.controls)}" if profile.controls else ""
    return Table(
        f"How each L1 differs from the others{controlled}",
        ["L1", "Measure", "Effect (95% interval)", "q"],
        rows,
        2,
        note=_NOTES["effects"],
    )


def resemblance(profile: Profile) -> Table:
    """Return a table of the distances between the L1s' profiles, with each L1's nearest neighbour."""
    rows = [
        [label, min((other for other in distances if other != label), key=distances.__getitem__)]
        + ["" if other == label else f"{distance:.2f}" for other, distance in distances.items()]
        for label, distances in profile.distances.items()
    ]
    return Table(
        "Distances between profiles (standard deviations)",
        ["L1", "Nearest", *profile.distances],
        rows,
        2,
        note=_NOTES["resemblance"],
    )


def stability(profile: Profile) -> Table:
    """Return a table of how well each L1's profile agrees between two halves of the corpus."""
    rows = []
    for label in dict.fromkeys(row["l1"] for row in profile.stability):
        compared_rows = [row for row in profile.stability if row["l1"] == label and row["difference_low"] is not None]
        n_different = sum(_excludes_zero(row["difference_low"], row["difference_high"]) for row in compared_rows)
        pairs = [
            (row["effect_1"], row["effect_2"])
            for row in compared_rows
            if None not in (row["effect_1"], row["effect_2"])
        ]
        try:
            agreement = f"{correlation([first for first, _ in pairs], [second for _, second in pairs]):.2f}"
        except StatisticsError:
            agreement = "–"
        rows.append(
            [label, f"{n_different} of {len(compared_rows)}" if compared_rows else "too few authors", agreement]
        )
    return Table(
        f"Stability between {profile.halves}",
        ["L1", "Means that differ", "Correlation of effects"],
        rows,
        note=_NOTES["stability"],
    )


def _excludes_zero(low: float | None, high: float | None) -> bool:
    return low is not None and high is not None and low * high > 0


def _format_interval(row: Row) -> str:
    return "" if row["low"] is None else f" [{_format_number(row['low'])}, {_format_number(row['high'])}]"


def _title(measure: str) -> str:
    return measure.replace("_", " ").capitalize()
