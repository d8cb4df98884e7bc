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


def chosen(job, corpus, **settings):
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
def test_auto_is_local_unless_something_calls_for_spark(essays, jsonl, settings, name, reason):
    found = chosen("train", jsonl(essays), **settings)
    assert (found[0], reason in found[1]) == (name, True)


@pytest.mark.spark
def test_the_estimate_grows_with_the_job_and_sees_through_compression(tmp_path):
    pq.write_table(pa.table({"text": ["word " * 20_000] * 1000}), corpus := tmp_path / "100-mb.parquet")
    assert corpus.stat().st_size < 100_000
    limit = {"limits.memory_mb": 4000}
    assert [chosen(job, corpus, **limit)[0] for job in ("inspect", "train")] == ["local", "spark"]


def estimate(job, corpus, **settings):
    return float(re.search(r"may take ([\d.]+) GB", chosen(job, corpus, **settings)[1])[1])


def test_the_estimate_counts_texts_and_l1s_and_not_other_columns(jsonl, monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)

    def corpus(texts, words, l1s=2, **more):
        return jsonl({"text": "word " * words, "l1": f"L{number % l1s}"} | more for number in range(texts))

    essays = estimate("evaluate", corpus(500, 600))
    assert estimate("evaluate", corpus(20_000, 15)) > 1.2 * essays
    assert estimate("evaluate", corpus(500, 600, l1s=200)) > 1.5 * essays
    assert estimate("evaluate", corpus(500, 600, notes="other " * 6000)) == essays


@pytest.mark.parametrize(
    ("folder", "files"),
    [
        ("", {"memory.max": 2 * GB, "memory.current": 3 * GB // 2, "memory.stat": f"anon 1\ninactive_file {GB // 2}"}),
        ("memory", {"memory.limit_in_bytes": 2 * GB, "memory.usage_in_bytes": GB, "memory.stat": "total_rss 1"}),
    ],
    ids=["version 2", "version 1"],
)
def test_what_else_runs_in_a_container_is_not_free_but_its_cached_files_are(tmp_path, monkeypatch, folder, files):
    monkeypatch.setattr(memory, "CONTROL_GROUPS", tmp_path)
    (tmp_path / folder).mkdir(exist_ok=True)
    for name, contents in files.items():
        (tmp_path / folder / name).write_text(f"{contents}\n")
    assert memory.free_memory() == GB


def test_a_job_that_fits_on_neither_runner_says_so(cli, essays, jsonl, monkeypatch):
    monkeypatch.setattr("nli_spark.runners.choice.free_memory", lambda: GB // 4)
    train = ["train", jsonl(essays), "--model", "model"]
    monkeypatch.setattr("nli_spark.runners.choice.running_session", lambda: None)  # another test's may be there
    assert_refused(cli(*train), "too little memory", "0.2 GB are free", "--runner local")
    assert cli(*train, "--runner", "local")[0] == 0


@pytest.mark.spark
def test_a_matrix_too_large_for_this_machine_is_not_broadcast_on_it(cli, essays, jsonl, monkeypatch):
    monkeypatch.setattr("nli_spark.runners.choice.free_memory", lambda: 4 * GB)
    monkeypatch.setattr("nli_spark.commands.memory_estimate._FIT_BYTES", 10**6)
    assert cli("train", jsonl(essays), "--model", "model")[0] == 0
    assert "stays on the executors" in " ".join(json.loads(Path("model/model.json").read_bytes())["notes"])


def test_local_spark_shrinks_to_the_memory_that_there_is():
    sizes = [memory.LocalSparkSize.from_memory(gigabytes * GB, 8) for gigabytes in (4, 8, 64)]
    assert sizes == [(GB, 1), (2 * GB, 5), (4 * GB, 8)]


def test_no_call_gets_many_long_texts_at_once():
    table = pa.table({"text": ["x" * 2**20] * 9 + ["y" * 2**23, "z"]})
    sizes = []
    same = LocalRows(table).map(lambda batch: sizes.append((len(batch), batch.nbytes)) or batch, table.schema)
    assert same.collect() == table
    assert all(rows == 1 or size <= BYTES_PER_CALL for rows, size in sizes)


def test_fewer_workers_are_used_where_memory_is_short(essays, jsonl, monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 64)
    for megabytes, cores in ((1400, 3), (100_000, 64)):
        with running("evaluate", {"corpus": jsonl(essays), "limits.memory_mb": megabytes}) as run:
            assert run.runner.cores == cores


def test_the_local_runner_refuses_what_is_sparks_and_names_settings_that_it_ignores(cli, essays, jsonl, tmp_path):
    train = ["train", jsonl(essays), "--model", "model", "--runner", "local"]
    assert_refused(cli(*train, "--engine", "spark-ml"), "--engine spark-ml", "Leave out --runner local")
    spark_nlp = ["--recipe", "cimino2013", "--set", "annotator.kind=spark-nlp", "--set", "annotator.model=x"]
    assert_refused(cli(*train, *spark_nlp), "Spark NLP needs Spark")
    assert cli(*train, "--set", "mining.finish_below=0")[0] == 0
    assert json.loads((tmp_path / "model" / "model.json").read_bytes())["warnings"] == [
        "The setting 'mining.finish_below' has no effect on the local runner."
    ]
