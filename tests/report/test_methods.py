"""Tests of the generated methods text and its citations, on synthetic essays."""

import json
from pathlib import Path

import nli_spark


def test_the_methods_text_describes_the_settings_and_results_of_the_run(cli, essays, jsonl):
    options = [
        "--recipe",
        "bykh2012,best",
        "--seed",
        7,
        "--set",
        "protocol.folds=3",
        "--labels",
        "synthetic-A,synthetic-B",
    ]
    assert cli("evaluate", jsonl(essays), "--out", "out", *options)[0] == 0
    methods, results = Path("out/methods.txt").read_text(), json.loads(Path("out/results.json").read_text())
    for phrase in [
        "The data were 40 texts",
        "Of the 100 texts that were read",
        "3 stratified folds, grouped by author (seed 7)",
        "1- to 2-grams of lower-cased words that occur in at least 2 training texts (binary)",
        "ridge regression with C chosen from 1, 4 and 16",
        f"“best” reached an accuracy of {results['recipes']['best']['accuracy']:.1%}",
        f"nli-spark {nli_spark.__version__}",
        "Fan, R., Chang",
    ]:
        assert phrase in methods
    assert methods.splitlines()[0] in Path("out/report.html").read_text()


def test_only_what_was_used_is_cited(essays):
    methods = nli_spark.evaluate(essays, settings={"protocol.folds": 2}).methods
    assert "Bykh, S." in methods
    assert [name for name in ("LIBLINEAR", "Cimino", "Spark ", "masked", "tested against") if name in methods] == []


def test_the_methods_text_of_an_evidence_run_names_its_controls(cli, essays, jsonl):
    for controls in ("prompt", "none"):
        assert cli("evidence", jsonl(essays), "--out", controls, "--controls", controls)[0] == 0
    assert "strata of prompt (Mantel" in Path("prompt/methods.txt").read_text()
    assert "Mantel" not in Path("none/methods.txt").read_text()
