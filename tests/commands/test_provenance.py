"""Tests of the run record that `predict` writes beside its output."""

import json
from collections import Counter
from pathlib import Path

import pytest

from tests.helpers import read_csv


def test_predict_records_the_model_version_and_how_its_predictions_differ_from_training(cli, jsonl, essays):
    cli("retrain", jsonl(essays), "--registry", "registry")
    serving = json.loads(cli("versions", "--registry", "registry", "--json")[1])["serving"]
    new = jsonl([*essays[:6], {"id": "brief", "text": "Of course."}, {"id": "empty", "text": ""}], "new.jsonl")
    assert serving in cli("predict", new, "--model", "registry", "--out", "out/answers.csv")[2]
    record = json.loads(Path("out/answers.csv.run.json").read_text())
    label_counts = Counter(row["predicted"] for row in read_csv("out/answers.csv") if row["predicted"])
    assert record["model"]["version"] == serving
    assert record["texts"] == 8
    assert record["answered"] == 7
    assert {label: stats["count"] for label, stats in record["labels"].items() if stats["count"]} == label_counts
    assert sum(stats["training_share"] for stats in record["labels"].values()) == pytest.approx(1)
    assert record["label_distance"] > 0.5
    assert record["flags"]["short"] == {"count": 2, "share": 0.25, "training_share": 0}
    assert 0 <= record["flags"]["unfamiliar"]["training_share"] < 0.1

    cli("predict", new, "--model", "registry", "--out", "folder")
    assert json.loads(Path("folder/_run.json").read_text())["labels"] == record["labels"]
