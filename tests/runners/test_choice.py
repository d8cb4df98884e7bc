"""Tests how a job's runner and number of workers are chosen from its settings and its memory estimate."""

import json
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nli_spark.runners import memory
from nli_spark.runners.interface import BYTES_PER_CALL
from nli_spark.runners.local.rows import LocalRows
from nli_spark.runners.memory import GB
from tests.helpers import assert_refused, running

pytestmark = pytest.mark.usefixtures("shared_session")


def runner_and_reason(job, corpus, **settings):
    with running(job, {"corpus": str(corpus), **settings}) as run:
        return run.runner.name, run._runner_choice.reason


@pytest.mark.parametrize(
    ("settings", "name", "reason"),
    [
        ({}, "local", "GB of memory"),
        ({"limits.memory_mb": 100}, "spark", "0.1 GB are free"),
        ({"limits.memory_mb": 100, "runner": "local"}, "local", "asked for"),
        ({"spark.driver.memory": "2g"}, "spark", "the setting spark.driver.memory"),
        ({"fitting.engine": "spark-ml"}, "spark", "--engine spark-ml"),
        ({"annotator.kind": "spark-nlp"}, "spark", "Spark NLP"),
        ({"scratch": "hdfs:///tmp"}, "spark", "a Hadoop URI"),
    ],
)
@pytest.mark.spark
def test_auto_chooses_the_local_runner_unless_the_job_needs_spark(essays, jsonl, settings, name, reason):
    actual_name, actual_reason = runner_and_reason("train", jsonl(essays), **settings)
    assert actual_name == name
    assert reason in actual_reason


@pytest.mark.spark
def test_the_memory_estimate_depends_on_the_job_and_on_the_uncompressed_size(tmp_path):
    pq.write_table(pa.table({"text": ["word " * 20_000] * 1000}), corpus := tmp_path / "100-mb.parquet")
    assert corpus.stat().st_size < 100_000
    limit = {"limits.memory_mb": 4000}
    assert runner_and_reason("inspect", corpus, **limit)[0] == "local"
    assert runner_and_reason("train", corpus, **limit)[0] == "spark"


def estimated_gb(job, corpus, **settings):
    return float(re.search(r"may take ([\d.]+) GB", runner_and_reason(job, corpus, **settings)[1])[1])


@pytest.mark.scenario
def test_the_memory_estimate_grows_with_texts_and_l1s_but_ignores_other_columns(jsonl, monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)

    def corpus(texts, words, l1s=2, **extra_columns):
        return jsonl({"text": "word " * words, "l1": f"L{number % l1s}"} | extra_columns for number in range(texts))

    baseline = estimated_gb("evaluate", corpus(500, 600))
    assert estimated_gb("evaluate", corpus(20_000, 15)) > 1.2 * baseline
    assert estimated_gb("evaluate", corpus(500, 600, l1s=200)) > 1.5 * baseline
    assert estimated_gb("evaluate", corpus(500, 600, notes="other " * 6000)) == baseline


@pytest.mark.parametrize(
    ("folder", "files"),
    [
        ("", {"memory.max": 2 * GB, "memory.current": 3 * GB // 2, "memory.stat": f"anon 1\ninactive_file {GB // 2}"}),
        ("memory", {"memory.limit_in_bytes": 2 * GB, "memory.usage_in_bytes": GB, "memory.stat": "total_rss 1"}),
    ],
    ids=["version 2", "version 1"],
)
def test_free_memory_in_a_container_excludes_used_memory_but_includes_the_file_cache(
    tmp_path, monkeypatch, folder, files
):
    monkeypatch.setattr(memory, "CONTROL_GROUPS", tmp_path)
    (tmp_path / folder).mkdir(exist_ok=True)
    for name, contents in files.items():
        (tmp_path / folder / name).write_text(f"{contents}\n")
    assert memory.free_memory() == GB


def test_a_job_with_too_little_memory_for_either_runner_is_refused(cli, essays, jsonl, monkeypatch):
    monkeypatch.setattr("nli_spark.runners.choice.free_memory", lambda: GB // 4)
    train = ["train", jsonl(essays), "--model", "model"]
    monkeypatch.setattr("nli_spark.runners.choice.running_session", lambda: None)  # another test may have started one
    assert_refused(cli(*train), "too little memory", "0.2 GB are free", "--runner local")
    assert cli(*train, "--runner", "local")[0] == 0


@pytest.mark.spark
def test_a_matrix_too_large_for_this_machine_is_not_broadcast(cli, essays, jsonl, monkeypatch):
    monkeypatch.setattr("nli_spark.runners.choice.free_memory", lambda: 4 * GB)
    monkeypatch.setattr("nli_spark.commands.memory_estimate._FIT_BYTES", 10**6)
    assert cli("train", jsonl(essays), "--model", "model")[0] == 0
    assert "stays on the executors" in " ".join(json.loads(Path("model/model.json").read_bytes())["notes"])


def test_local_spark_is_sized_to_the_available_memory():
    sizes = [memory.LocalSparkSize.from_memory(gigabytes * GB, 8) for gigabytes in (4, 8, 64)]
    assert sizes == [(GB, 1), (2 * GB, 5), (4 * GB, 8)]


def test_batches_of_long_texts_are_limited_in_bytes():
    table = pa.table({"text": ["x" * 2**20] * 9 + ["y" * 2**23, "z"]})
    sizes = []
    mapped = LocalRows(table).map(lambda batch: sizes.append((len(batch), batch.nbytes)) or batch, table.schema)
    assert mapped.collect() == table
    assert all(rows == 1 or size <= BYTES_PER_CALL for rows, size in sizes)


def test_fewer_workers_are_used_when_memory_is_short(essays, jsonl, monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 64)
    for megabytes, cores in ((1400, 3), (100_000, 64)):
        with running("evaluate", {"corpus": jsonl(essays), "limits.memory_mb": megabytes}) as run:
            assert run.runner.cores == cores


def test_the_local_runner_refuses_spark_only_features_and_warns_of_ignored_settings(cli, essays, jsonl, tmp_path):
    train = ["train", jsonl(essays), "--model", "model", "--runner", "local"]
    assert_refused(cli(*train, "--engine", "spark-ml"), "--engine spark-ml", "Leave out --runner local")
    spark_nlp = ["--recipe", "cimino2013", "--set", "annotator.kind=spark-nlp", "--set", "annotator.model=x"]
    assert_refused(cli(*train, *spark_nlp), "Spark NLP needs Spark")
    assert cli(*train, "--set", "mining.finish_below=0")[0] == 0
    assert json.loads((tmp_path / "model" / "model.json").read_bytes())["warnings"] == [
        "The setting 'mining.finish_below' has no effect on the local runner."
    ]
