"""Tests that text from a corpus is escaped in CSV files, HTML reports and terminal output."""

import pytest

from nli_spark.report.export import csv_bytes
from tests.helpers import read_csv


@pytest.mark.parametrize(
    ("cell", "written"),
    [("=1+1", "'=1+1"), ("@a", "'@a"), ("-1+1", "'-1+1"), (" =x", "' =x"), ("-12", "-12"), (-0.5, "-0.5"), ("é", "é")],
)
def test_a_csv_cell_that_looks_like_a_formula_is_escaped(cell, written):
    assert csv_bytes([{"=h": cell}], ["=h"]).decode() == f"'=h\r\n{written}\r\n"


def test_markup_in_texts_ids_labels_and_titles_is_escaped(cli, jsonl, tmp_path):
    labels = ["<script>alert(1)</script>", "[/bold] $\\frac{$ `a.b` \x1b[2J"]
    rows = [
        {"id": f"=1+{number}", "text": f"<script> {number % 2} {number}", "l1": labels[number % 2]}
        for number in range(12)
    ]
    status, output, _ = cli("evaluate", jsonl(rows), "--out", "out", "--set", f"title={labels[0]} $\\frac{{$")
    report = (tmp_path / "out" / "report.html").read_text()
    assert status == 0
    assert "[/bold]" in output
    assert "\x1b" not in output
    assert "<script" not in report
    assert "&lt;script&gt;alert(1)" in report
    assert "'=1+1" in [row["id"] for row in read_csv(tmp_path / "out" / "predictions.csv")]
