import json
from pathlib import Path

import pytest

import nli_spark


@pytest.fixture
def awkward(essays, tmp_path, monkeypatch):
    """With ids and labels that look like numbers and formulas."""
    monkeypatch.chdir(tmp_path)
    labels = {"synthetic-A": "=A", "synthetic-B": "12"}
    return [
        essay | {"id": f"={place}" if place % 2 else f"{place:03}", "l1": labels.get(essay["l1"], essay["l1"])}
        for place, essay in enumerate(essays[::2])
    ]


def test_an_evaluation_loads_as_it_was_returned(awkward):
    made = nli_spark.evaluate(awkward, recipe=["best", "bykh2012"], out="out", settings={"coverage": 0.9})
    loaded = nli_spark.load_results("out")
    for name in ("accuracy", "results", "predictions", "splits", "methods", "warnings", "notes", "figures"):
        assert getattr(loaded, name) == getattr(made, name), name
    assert str(loaded) == str(made)


def test_a_sweep_loads_as_it_was_returned(awkward):
    made = nli_spark.sweep(
        awkward, out="out", settings={"sweep.streams": "word", "sweep.max_n": 2, "protocol.splits": 2}
    )
    loaded = nli_spark.load_results("out")
    assert (loaded.best, loaded.results, loaded.summary, str(loaded)) == (
        made.best,
        made.results,
        made.summary,
        str(made),
    )


def test_any_other_job_gives_its_record_and_tables(awkward):
    made = nli_spark.evidence(awkward, out="out", settings={"evidence.max_n": 1})
    loaded = nli_spark.load_results("out")
    assert (loaded.record["job"], loaded.tables["tested"]["p"].tolist()) == (
        "evidence",
        made.tables["tested"]["p"].tolist(),
    )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: Path("out/run.json").unlink(), "no run.json"),
        (lambda: Path("out/results.json").write_text("{}"), "not as it was written"),
        (lambda: Path("out/predictions.csv").unlink(), "not as it was written"),
        (lambda: Path("out/predictions.csv").write_text("id,l1,predicted,fold\n"), "not as it was written"),
        (lambda: Path("out/run.json").write_text(json.dumps({"format_version": 2})), "Upgrade"),
    ],
)
def test_a_folder_that_is_not_whole_is_refused(awkward, spoil, message):
    nli_spark.evaluate(awkward, recipe="bykh2012", out="out")
    spoil()
    with pytest.raises(nli_spark.InputError, match=message):
        nli_spark.load_results("out")
