"""Tests of an `--out` with no suffix, which writes a folder of Parquet files."""

import json
from pathlib import Path

import pandas as pd
import pytest

import nli_spark
from nli_spark.corpus.synthetic import synthetic_essays
from tests.helpers import assert_refused

NEW_ESSAYS = synthetic_essays(6, 3, "new")[::-1]


@pytest.fixture(scope="module")
def model(essays, tmp_path_factory):
    """Train a model whose labels contain characters that are special in Spark column names."""
    folder = tmp_path_factory.mktemp("trained") / "model"
    nli_spark.train([essay | {"l1": essay["l1"].replace("-", ". `(")} for essay in essays], out=folder)
    return folder


@pytest.mark.parametrize("by", ["text", "author"])
def test_a_folder_has_the_same_rows_in_the_same_order_as_a_single_file(cli, runner, model, jsonl, by):
    sources = jsonl([*NEW_ESSAYS[:20], {"id": "empty", "text": ""}], "b.jsonl"), jsonl(NEW_ESSAYS[20:], "a.jsonl")
    predict = ["predict", *sources, "--model", model, "--by", by, "--coverage", "0.9"]
    _, expected, _ = cli(*predict, "--out", "answers.parquet")
    status, output, _ = cli(*predict, "--out", "answers", *runner)
    assert status == 0
    assert output == expected.replace("answers.parquet", "answers")
    pd.testing.assert_frame_equal(pd.read_parquet("answers"), pd.read_parquet("answers.parquet"))
    marker = json.loads(Path("answers/_run.json").read_bytes())
    assert marker["complete"] is True
    assert marker["rows"] == {"text": 31, "author": 16}[by]
    assert Path("answers/_SUCCESS").exists()


def test_a_folder_is_replaced_completely_and_only_with_overwrite(cli, runner, model, jsonl):
    predict = ["predict", "--model", model, "--out", "answers", *runner]
    assert cli(*predict, jsonl(NEW_ESSAYS))[0] == 0
    assert_refused(cli(*predict, jsonl(NEW_ESSAYS[:3])), "exists already")
    assert cli(*predict, jsonl(NEW_ESSAYS[:3]), "--overwrite", "--explain")[0] == 0
    assert pd.read_parquet("answers")["id"].tolist() == [essay["id"] for essay in NEW_ESSAYS[:3]]
    assert Path("answers.html").exists()


def test_bad_input_leaves_no_folder_and_the_input_folder_cannot_be_the_output(cli, model, jsonl, tmp_path):
    assert_refused(cli("predict", jsonl(NEW_ESSAYS * 2), "--model", model, "--out", "answers"), "Ids are repeated")
    assert not Path("answers").exists()
    jsonl(NEW_ESSAYS, "new/essays.jsonl")
    assert_refused(cli("predict", "new", "--model", model, "--out", "new", "--overwrite"), "is the input")


@pytest.mark.spark
def test_the_driver_collects_no_scores(cli, model, jsonl, monkeypatch):
    from nli_spark.runners.spark import rows

    collected, collect = set(), rows.to_arrow
    monkeypatch.setattr(rows, "to_arrow", lambda frame: collected.update(frame.columns) or collect(frame))
    on_executors = ["--runner", "spark", "--set", "read.driver_mb=0"]
    assert cli("predict", jsonl(NEW_ESSAYS), "--model", model, "--out", "answers", *on_executors)[0] == 0
    assert "predicted" in collected
    assert collected & {"text", "ranking", "confidence"} == set()


def test_a_concordance_prints_and_writes_the_same_lines_for_a_folder_as_for_a_file(cli, runner, essays, jsonl):
    search = ["concordance", jsonl(essays), "of", "--lines", "7"]
    _, expected, _ = cli(*search, "--out", "lines.parquet")
    status, output, _ = cli(*search, "--out", "lines", *runner)
    assert status == 0
    assert output == expected.replace("lines.parquet", "lines")
    pd.testing.assert_frame_equal(pd.read_parquet("lines"), pd.read_parquet("lines.parquet"))
