"""Tests that a corpus gives the same results when its ids, hashes, scores and tests stay with the runner."""

import json
from pathlib import Path

import pytest

from nli_spark.corpus.remote_strings import _RemoteDictionary
from tests.helpers import running

pytestmark = pytest.mark.scenario


@pytest.fixture
def as_if_large(monkeypatch):
    def lower_the_limits():
        monkeypatch.setattr("nli_spark.corpus.remote_strings.MAX_COLLECTED_ROWS", 0)
        monkeypatch.setattr("nli_spark.models.sharded_table.MAX_COLLECTED_SCORES", 0)
        monkeypatch.setattr("nli_spark.analysis.evidence.MAX_COLLECTED_TESTS", 0)
        monkeypatch.setattr("nli_spark.analysis.evidence.adjusting.MAX_COLLECTED_TESTS", 0)

    return lower_the_limits


@pytest.fixture
def two_files(essays, jsonl):
    """Write a corpus with a copied text, some missing ids, a heading that gives one L1 away, and a second source."""
    marked = [
        essay | {"text": "Class 4B, Room 12\n" * (essay["l1"] == essays[0]["l1"]) + essay["text"]} for essay in essays
    ]
    first = [essay | {"id": None} if index % 7 == 0 else essay for index, essay in enumerate(marked[::2])]
    return [jsonl(first, "first.jsonl"), jsonl([*marked[1::2], marked[2] | {"id": "copy"}], "second.jsonl")]


def test_an_evaluation_writes_the_same_files(cli, runner, two_files, as_if_large):
    options = ["--set", "learner.ridge_rows=1", "--set", "protocol.folds=2", "--set", "learner.C_factors=[1]"]
    assert cli("evaluate", *two_files, "--out", "small", *options)[0] == 0
    as_if_large()
    on_executors = ["--set", "fitting.broadcast_mb=0.001"] if "spark" in runner else []
    assert cli("evaluate", *two_files, "--out", "large", *options, *runner, *on_executors)[0] == 0
    small, large = (json.loads(Path(folder, "run.json").read_text()) for folder in ("small", "large"))
    assert small["cleaning"]["boilerplate"]
    assert large["data"] == small["data"]
    assert Path("large/splits.csv").read_text() == Path("small/splits.csv").read_text()
    predictions = (Path(folder, "predictions.csv").read_text().splitlines() for folder in ("small", "large"))
    assert all(first.split(",")[:5] == second.split(",")[:5] for first, second in zip(*predictions, strict=True))


def test_the_evidence_has_the_same_tests_and_examples(cli, runner, two_files, as_if_large):
    assert cli("evidence", *two_files, "--out", "small")[0] == 0
    as_if_large()
    assert cli("evidence", *two_files, "--out", "large", *runner)[0] == 0
    for name in ("evidence.csv", "examples.csv", "tested.csv"):
        assert Path("large", name).read_text() == Path("small", name).read_text()


def test_the_driver_fetches_only_the_ids_that_are_asked_for(essays, jsonl, as_if_large):
    as_if_large()
    with running("inspect", {"corpus": jsonl(essays)}) as run:
        catalog = run.corpus(labelled=False).catalog
        assert all(isinstance(catalog[name].distinct, _RemoteDictionary) for name in ("id", "digest", "checksum"))
        assert catalog["id"][::-9].tolist() == sorted(essay["id"] for essay in essays)[::-9]
