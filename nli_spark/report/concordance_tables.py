"""The tables of a concordance: rates by L1, and matches in context."""

from typing import Any

import pyarrow as pa
from rich.cells import cell_len, set_cell_size

from nli_spark.analysis.concordance import sample_lines_by_l1
from nli_spark.corpus.strings import Strings
from nli_spark.errors import plural
from nli_spark.report.table import Table, format_rate, percent
from nli_spark.text.direction import is_right_to_left

_CONTEXT_WIDTH = 26  # terminal cells, so that a line fits in 80 columns


def rates(by_l1: list[dict[str, Any]]) -> Table:
    rows = [
        [
            rate["l1"],
            f"{rate['hits']:,}",
            format_rate(rate["per_1000_words"]),
            f"{rate['texts']:,} of {rate['l1_texts']:,}",
            f"{rate['authors']:,} of {rate['l1_authors']:,}",
            percent(rate["authors"] / rate["l1_authors"]),
        ]
        for rate in by_l1
    ]
    return Table(
        "Rates per 1,000 words",
        ["L1", "Matches", "Per 1,000 words", "Texts", "Authors", "% of authors"],
        rows,
        note="How often the writers with each first language (L1) use the query. “Texts” and “Authors” count those "
        "with at least one match. No significance test is made here.",
    ).with_records(by_l1)


def context_table(lines: pa.Table, max_lines: int, total: int) -> Table:
    """Return a table of sampled lines with the matches aligned. Right-to-left texts get reversed columns."""
    sample = lines.take(sample_lines_by_l1(Strings.from_values(lines["l1"]), max_lines)).sort_by("l1").to_pylist()
    title = f"{len(sample):,} of {plural(total, 'line')}"
    if is_right_to_left(" ".join(line["before"] + line["match"] + line["after"] for line in sample)):
        rows = [[line["l1"], _match_and_right_context(line), _left_context(line)] for line in sample]
        return Table(title, ["L1", "In context", ""], rows, 3, flush_right=(1,))
    rows = [[line["l1"], _left_context(line), _match_and_right_context(line)] for line in sample]
    return Table(title, ["L1", "", "In context"], rows, 3, flush_right=(1,))


def _left_context(line: dict[str, str]) -> str:
    before = line["before"][-2 * _CONTEXT_WIDTH :]
    while cell_len(before) > _CONTEXT_WIDTH or (before and not cell_len(before[0])):  # don't start on a combining mark
        before = before[1:]
    return before


def _match_and_right_context(line: dict[str, str]) -> str:
    match = line["match"] if line["match"].startswith("[") else f"[{line['match']}]"  # a correction has them already
    return set_cell_size(f"{match} {line['after']}", max(_CONTEXT_WIDTH + 10, cell_len(match))).rstrip()
