"""Tests of `load_results`, which reads a saved output folder."""

import json
from pathlib import Path

import pytest

import nli_spark


@pytest.fixture
def awkward_essays(essays, tmp_path, monkeypatch):
    """Return essays whose ids and labels look like numbers and spreadsheet formulas."""
    monkeypatch.chdir(tmp_path)
    labels = {"synthetic-A": "=A", "synthetic-B": "12"}
    return [
        essay | {"id": f"={index}" if index % 2 else f"{index:03}", "l1": labels.get(essay["l1"], essay["l1"])}
        for index, essay in enumerate(essays[::2])
    ]


def test_a_loaded_evaluation_equals_the_one_that_was_returned(awkward_essays):
    returned = nli_spark.evaluate(awkward_essays, recipe=["best", "bykh2012"], out="out", settings={"coverage": 0.9})
    loaded = nli_spark.load_results("out")
    for name in ("accuracy", "results", "predictions", "splits", "methods", "warnings", "notes", "figures"):
        assert getattr(loaded, name) == getattr(returned, name), name
    assert str(loaded) == str(returned)


def test_a_loaded_sweep_equals_the_one_that_was_returned(awkward_essays):
    returned = nli_spark.sweep(
        awkward_essays, out="out", settings={"sweep.streams": "word", "sweep.max_n": 2, "protocol.splits": 2}
    )
    loaded = nli_spark.load_results("out")
    assert loaded.best == returned.best
    assert loaded.results == returned.results
    assert loaded.summary == returned.summary
    assert str(loaded) == str(returned)


def test_the_output_of_any_other_job_loads_with_its_record_and_tables(awkward_essays):
    returned = nli_spark.evidence(awkward_essays, out="out", settings={"evidence.max_n": 1})
    loaded = nli_spark.load_results("out")
    assert loaded.record["job"] == "evidence"
    assert loaded.tables["tested"]["p"].tolist() == returned.tables["tested"]["p"].tolist()


@pytest.mark.scenario
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: Path("out/run.json").unlink(), "no run.json"),
        (lambda: Path("out/results.json").write_text("{}"), "not as it was written"),
        (lambda: Path("out/predictions.csv").unlink(), "not as it was written"),
        (lambda: Path("out/predictions.csv").write_text("id,l1,predicted,fold\n"), "not as it was written"),
        (lambda: Path("out/run.json").write_text(json.dumps({"format_version": 2})), "Upgrade"),
    ],
)
def test_an_incomplete_damaged_or_newer_folder_is_refused(awkward_essays, damage, message):
    nli_spark.evaluate(awkward_essays, recipe="bykh2012", out="out")
    damage()
    with pytest.raises(nli_spark.InputError, match=message):
        nli_spark.load_results("out")
