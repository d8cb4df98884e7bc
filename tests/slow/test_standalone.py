"""Tests a real standalone master and two workers, whose Python has nli-spark only if the job ships it."""

import json
import re
import sysconfig
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pyspark
import pytest

from tests.helpers import SMALL_LANGUAGE_MODEL, read_csv
from tests.slow.services import free_port, python_without_site, submit
from tests.slow.standalone import (
    cluster_properties,
    lost_tasks,
    model_checksum,
    properties_file,
    standalone_master,
    standalone_worker,
    successful_tasks,
)

pytestmark = pytest.mark.slow

# Read on the executors and mine the first levels with joins, as a job on a large corpus would.
LARGE_CORPUS_OPTIONS = ["--set", "read.driver_mb=0", "--set", "mining.finish_below=400000"]
SWEEP_OPTIONS = ["--stream", "word", "--max-n", "3", "--set", "protocol.splits=4"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("standalone"), free_port()
    (folder / "events").mkdir()
    with ExitStack() as stack:
        master = stack.enter_context(standalone_master(folder / "master.log", port))
        workers = [stack.enter_context(standalone_worker(folder / f"{name}.log", master)) for name in ("one", "two")]
        python = python_without_site(folder / "python", sysconfig.get_path("purelib"))
        properties = cluster_properties(master, "127.0.0.1", folder / "events") | {"spark.pyspark.python": python}
        (folder / "spark.conf").write_text(properties_file(properties))

        def run(*job, expect=0, **options):
            status, output = submit("--properties-file", folder / "spark.conf", *job, "--scratch", folder, **options)
            assert status == expect, output[-4000:]
            return output

        yield SimpleNamespace(run=run, workers=workers, events=folder / "events")


def executors_with_work(cluster):
    return {task["Executor ID"] for task in successful_tasks(cluster.events)}


def test_smoke_a_model_from_the_cluster_equals_one_from_the_local_runner(cluster, cli, essays, jsonl, tmp_path):
    corpus = jsonl(essays)
    cluster.run("train", corpus, "--model", tmp_path / "cluster", "--recipe", "bykh2012", *LARGE_CORPUS_OPTIONS)
    assert len(executors_with_work(cluster)) == 2
    assert cli("train", corpus, "--model", "local", "--recipe", "bykh2012")[0] == 0
    assert model_checksum(tmp_path / "cluster") == model_checksum(tmp_path / "local")


@pytest.mark.parametrize("python", ["bare", "absent"])
def test_executors_without_a_usable_python_are_refused_with_a_remedy(cluster, essays, jsonl, tmp_path, python):
    python_without_site(tmp_path / "bare")
    job = ["train", jsonl(essays), "--model", tmp_path / "model"]
    output = cluster.run("--conf", f"spark.pyspark.python={tmp_path / python}", *job, expect=2)
    assert re.search({"bare": "lacks .*'numpy'", "absent": "cannot start"}[python], output)
    assert "nli-spark pack-env" in output


@pytest.fixture(scope="module")
def cows(corpora, tmp_path_factory):
    """Return the COWS-L2H table, and a folder with the outputs of the jobs on it in local mode."""
    table, folder = corpora / "tables" / "cows-l1.jsonl", tmp_path_factory.mktemp("local")
    for job in jobs(table, folder).values():
        assert submit(*job)[0] == 0
    return table, folder


def jobs(table, folder):
    return {
        "sweep": ["sweep", table, "--out", folder / "sweep", *SWEEP_OPTIONS],
        "train": ["train", table, "--model", folder / "model"],
        "predict": ["predict", table, "--model", folder / "model", "--out", folder / "answers.csv"],
        "retrain": ["retrain", table, "--registry", folder / "registry", "--recipe", "bykh2012"],
    }


def test_four_jobs_use_both_workers_and_match_local_mode(cluster, cows, tmp_path):
    table, local = cows
    for job in jobs(table, tmp_path).values():
        cluster.run(*job, *LARGE_CORPUS_OPTIONS)
        assert len(executors_with_work(cluster)) == 2, job[0]
    assert (tmp_path / "sweep/results.csv").read_bytes() == (local / "sweep/results.csv").read_bytes()
    assert model_checksum(tmp_path / "model") == model_checksum(local / "model")
    assert (tmp_path / "answers.csv").read_bytes() == (local / "answers.csv").read_bytes()
    assert model_checksum(*tmp_path.glob("registry/versions/*/model")) == model_checksum(
        *local.glob("registry/versions/*/model")
    )


@pytest.mark.parametrize("stage", ["Joined level 1", "Fitting: 0 of"])
def test_losing_an_executor_does_not_change_the_results(cluster, cows, tmp_path, stage):
    table, local = cows

    def kill_executor(line):
        if stage in line:
            (executor,) = cluster.workers[0].children()
            executor.suspend()  # so that it dies during a task, and not between two stages
            time.sleep(10)
            executor.kill()

    # The sweep mines only its samples, which are so small that joins would not be used without this setting.
    cluster.run(
        *jobs(table, tmp_path)["sweep"], *LARGE_CORPUS_OPTIONS, "--set", "mining.finish_below=0", on_line=kill_executor
    )
    assert lost_tasks(cluster.events)
    assert (tmp_path / "sweep/results.csv").read_bytes() == (local / "sweep/results.csv").read_bytes()


@pytest.mark.skipif(not pyspark.__version__.startswith("3"), reason="Spark NLP has been run on Spark 3.5 alone")
def test_spark_nlp_trains_and_annotates_on_the_cluster(cluster, corpora, tmp_path):
    treebank, table = corpora / "ud-english-ewt" / "en_ewt-ud-train.conllu", corpora / "tables" / "micusp-l1.jsonl"
    train = ["train-annotator", treebank, "--out", tmp_path / "pipeline", "--set", "annotate.iterations=1"]
    assert "needs a larger driver" in cluster.run(*train, expect=2)
    cluster.run("--driver-memory", "4g", *train)
    annotator_options = ["--set", "annotator.kind=spark-nlp", "--set", f"annotator.model={tmp_path / 'pipeline'}"]
    annotator_options += ["--cache", tmp_path / "cache"]
    assert "Annotated 803 texts" in cluster.run("annotate", table, "--out", tmp_path / "annotated", *annotator_options)
    assert len(executors_with_work(cluster)) == 2
    cluster.run(
        "sweep", table, "--out", tmp_path / "sweep", "--max-n", "2", "--set", "protocol.splits=2", *annotator_options
    )
    assert {row["stream"] for row in read_csv(tmp_path / "sweep" / "summary.csv")} == {"word", "pos", "ocpos"}
    cluster.run("evaluate", table, "--out", tmp_path / "scores", "--recipe", "cimino2013-lex-morph", *annotator_options)
    results = json.loads((tmp_path / "scores" / "results.json").read_bytes())
    assert results["accuracy"] > results["baselines"]["majority"] + 0.1


@pytest.mark.lm
def test_executors_get_a_language_models_weights_from_the_driver(cluster, cli, essays, jsonl, tmp_path):
    train = ["train", jsonl(essays), "--recipe", "best-lm", "--language-model", SMALL_LANGUAGE_MODEL]
    assert cli(*train, "--model", "local")[0] == 0
    # The executors' Hugging Face cache is empty, and they are not allowed to download.
    offline = ["--conf", "spark.executorEnv.HF_HUB_OFFLINE=1", "--conf", f"spark.executorEnv.HF_HOME={tmp_path}"]
    assert "on 100 texts" in cluster.run(*offline, *train, "--model", tmp_path / "cluster")
    for name in ("local", "cluster"):
        assert cli("predict", jsonl(essays), "--model", name, "--out", f"{name}.csv")[0] == 0
    local_confidences, cluster_confidences = (
        [float(row["confidence"]) for row in read_csv(f"{name}.csv")] for name in ("local", "cluster")
    )
    assert cluster_confidences == pytest.approx(local_confidences, abs=1e-4)
