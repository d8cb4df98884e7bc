"""Tests a cluster whose driver, master, two workers and MinIO are on separate hosts that share no disk."""

import json
import shutil
import sys
from contextlib import ExitStack, chdir
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import en_core_web_sm
import pandas as pd
import pytest

from nli_spark.corpus.synthetic import synthetic_essays
from tests.slow.hosts import Host, hosts, reason_hosts_are_unavailable
from tests.slow.object_store import connector_jars, minio_program, object_store
from tests.slow.services import PROJECT, submit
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

BUCKET = "s3a://bucket"
# Read on the executors and mine the first levels with joins, as a job on a large corpus would.
LARGE_CORPUS_OPTIONS = ["--set", "read.driver_mb=0", "--set", "mining.finish_below=10000"]
TAGGED_RECIPE = 'extends = "bykh2012"\nfeatures.tags.stream = "pos"'
RECIPES = {
    "spacy": ["--recipe", "tagged.toml"],
    "shards": ["--recipe", "best", "--set", "fitting.broadcast_mb=0.01"],
}
# With its defaults, Spark takes minutes to give up on an unresponsive host.
SHORT_TIMEOUTS = {
    "spark.network.timeout": "30s",
    "spark.network.timeoutInterval": "5s",
    "spark.executor.heartbeatInterval": "5s",
    "spark.shuffle.io.maxRetries": 0,
    "spark.locality.wait": 0,  # otherwise tasks this short would all wait for one worker
}
# These jobs are too short to repay the optimising compiler.
QUICK_START = {f"spark.{role}.extraJavaOptions": "-XX:TieredStopAtLevel=1" for role in ("driver", "executor")}
COPY_SCRIPT = """
import json, sys
from pyarrow import fs
client, keyword, source, target = sys.argv[1:]
store = fs.S3FileSystem(**json.loads(client))
store.create_dir("bucket")
fs.copy_files(source, target, **{keyword: store})
"""


@dataclass
class Cluster:
    driver: Host
    workers: list[Host]
    store: Host
    client: dict

    @property
    def events(self):
        return self.driver.outside("events")

    def run(self, *job, expect=0, **options):
        scratch = [] if "--scratch" in job else ["--scratch", f"{BUCKET}/scratch"]
        status, output = submit("--properties-file", "spark.conf", *job, *scratch, on=self.driver, **options)
        assert status == expect, output[-6000:]
        return output

    def hosts_with_work(self):
        return {task["Host"] for task in successful_tasks(self.events)}

    def upload(self, folder):
        shutil.copytree(folder, self.store.outside(folder.name))
        self._copy("destination_filesystem", self.store.home / folder.name, f"bucket/{folder.name}")

    def download(self, name):
        """Copy a folder from the bucket to the store host's disk, and return its path."""
        self.store.outside(name).mkdir()
        self._copy("source_filesystem", f"bucket/{name}", self.store.home / name)
        return self.store.outside(name)

    def _copy(self, *arguments):
        status, output = self.store.run(sys.executable, "-c", COPY_SCRIPT, json.dumps(self.client), *arguments)
        assert status == 0, output


@pytest.fixture(scope="module")
def data(tmp_path_factory, essays):
    """Write a corpus that has one file for each way in which the executors read, and return its folder."""
    folder = tmp_path_factory.mktemp("local") / "input"
    (folder / "essays").mkdir(parents=True)
    pd.DataFrame(essays[0::3]).to_json(folder / "essays/lines.jsonl", orient="records", lines=True)
    pd.DataFrame(essays[1::3]).to_parquet(folder / "essays/rows.parquet")
    pd.DataFrame(essays[2::3]).to_csv(folder / "essays/whole.csv", index=False)
    pd.DataFrame(synthetic_essays(4, 9, "new")).to_json(folder / "new.jsonl", orient="records", lines=True)
    return folder


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, data):
    if reason := reason_hosts_are_unavailable():
        pytest.skip(reason)
    folder, jars = tmp_path_factory.mktemp("hosts"), [connector_jars()]
    checkout = [PROJECT / name for name in ("nli_spark", "jobs", "spark-submit.sh")]
    with ExitStack() as stack:
        start = stack.enter_context
        hosts_by_name = start(
            hosts(folder, driver=jars + checkout, one=jars, two=jars, master=[], store=[minio_program()])
        )
        driver, workers = hosts_by_name["driver"], [hosts_by_name["one"], hosts_by_name["two"]]
        minio = start(object_store(folder / "store.log", 9000, hosts_by_name["store"]))
        master = start(standalone_master(folder / "master.log", 7077, hosts_by_name["master"]))
        for host in workers:
            start(standalone_worker(folder / f"{host.name}.log", master, host))

        properties = cluster_properties(master, driver.address, driver.home / "events") | minio.properties
        properties |= SHORT_TIMEOUTS | QUICK_START | {"spark.pyspark.python": sys.executable}
        driver.outside("spark.conf").write_text(properties_file(properties))
        driver.outside("tagged.toml").write_text(TAGGED_RECIPE)
        driver.outside("events").mkdir()
        cluster = Cluster(driver, workers, hosts_by_name["store"], minio.client)
        cluster.upload(data)
        yield cluster


def test_a_worker_sees_none_of_the_drivers_files_and_no_other_network(cluster, tmp_path):
    driver = cluster.driver
    driver_folders = [
        f"{folder}/the-drivers" for folder in ("/tmp", "/var/tmp", "/dev/shm", driver.home, driver.home / ".cache")
    ]
    assert driver.run("mkdir", "-p", *driver_folders)[0] == 0
    import_package = [sys.executable, "-c", "import nli_spark"]
    assert driver.run("env", f"PYTHONPATH={PROJECT}", *import_package)[0] == 0
    for worker in cluster.workers:
        hidden = [*driver_folders, driver.disk, PROJECT / "nli_spark", tmp_path]
        assert [path for path in hidden if worker.run("test", "-e", path)[0] == 0] == []
        assert "No module named 'nli_spark'" in worker.run("env", f"PYTHONPATH={PROJECT}", *import_package)[1]
    for host in [driver, *cluster.workers, cluster.store]:
        routes = json.loads(host.run("ip", "-json", "route")[1])
        assert [(route["dst"], route["prefsrc"]) for route in routes] == [("192.0.2.0/24", host.address)]


def jobs(recipe, data, out):
    options = [*LARGE_CORPUS_OPTIONS, "--cache", f"{out}/cache"]
    return {
        "retrain": ["retrain", f"{data}/essays", "--registry", f"{out}/registry", *RECIPES[recipe], *options],
        "predict": [
            "predict",
            f"{data}/new.jsonl",
            "--model",
            f"{out}/registry",
            "--out",
            f"{out}/answers.csv",
            *options,
        ],
    }


def read_results(out):
    return model_checksum(*out.glob("registry/versions/*/model")), (out / "answers.csv").read_text()


@pytest.fixture(scope="module")
def local_mode(data):
    """Return a function that gives a recipe's results from Spark's local mode, on two cores of this machine."""

    @cache
    def results_for(recipe):
        (out := data.with_name(recipe)).mkdir()
        (out / "tagged.toml").write_text(TAGGED_RECIPE)
        with chdir(out):
            for job in jobs(recipe, data, out).values():
                status, output = submit("--master", "local[2]", *job)
                assert status == 0, output[-6000:]
        return read_results(out)

    return results_for


@pytest.mark.parametrize(
    ("recipe", "messages"),
    [("spacy", ["Annotating: 0 of", "Joined level 1", "it is broadcast"]), ("shards", ["Fitting on the executors"])],
    ids=RECIPES,
)
def test_retrain_and_predict_use_both_workers_and_match_local_mode(cluster, local_mode, recipe, messages):
    output = ""
    for name, job in jobs(recipe, f"{BUCKET}/input", f"{BUCKET}/{recipe}").items():
        output += cluster.run(*job)
        assert cluster.hosts_with_work() == {worker.address for worker in cluster.workers}, name
    assert [message for message in messages if message not in output] == []
    assert read_results(cluster.download(recipe)) == local_mode(recipe)


@pytest.fixture(scope="module")
def run_on_driver(cluster, data):
    """Return a function that runs a job with the local runner on the driver's host.

    That host's disk is given the corpus, a spaCy pipeline, a cache and a registry.
    """
    driver = cluster.driver

    def run(*job):
        status, output = driver.run("env", f"PYTHONPATH={PROJECT}", sys.executable, "-m", "nli_spark", *job)
        assert status == 0, output

    shutil.copytree(data, driver.outside("input"))
    shutil.copytree(*Path(en_core_web_sm.__file__).parent.glob("en_core_web_sm-*"), driver.outside("pipeline"))
    run("retrain", "input/essays", "--registry", "registry", *RECIPES["spacy"], "--cache", "cache")
    return run


@pytest.mark.parametrize(
    ("job", "description"),
    [
        ("train input/essays --model refused --scratch /tmp", "the scratch space"),
        ("train input/essays --model refused --set read.driver_mb=0", "the corpus"),
        ("train input/essays --model refused --recipe tagged.toml --cache cache", "the cache"),
        ("retrain input/essays --registry registry --recipe bykh2012", "the folder to write in"),
        ("predict input/new.jsonl --model registry --out /tmp/answers", "the folder to write in"),
    ],
    ids=["scratch", "corpus", "cache", "registry", "predictions"],
)
def test_a_driver_folder_that_the_executors_cannot_see_is_named_in_the_error(cluster, run_on_driver, job, description):
    assert f"The executors cannot see {description}" in cluster.run(*job.split(), expect=2)


def test_a_small_corpus_a_pipeline_and_a_model_may_be_on_the_drivers_disk(cluster, run_on_driver):
    train = ["train", "input/essays", *RECIPES["spacy"], "--set", "annotator.model=pipeline"]
    run_on_driver(*train, "--model", "here")
    run_on_driver("predict", "input/new.jsonl", "--model", "here", "--out", "here.csv")
    cluster.run(*train, "--model", "there")
    cluster.run("predict", f"{BUCKET}/input/new.jsonl", "--model", "here", "--out", "there.csv", *LARGE_CORPUS_OPTIONS)
    driver_file = cluster.driver.outside
    assert model_checksum(driver_file("there")) == model_checksum(driver_file("here"))
    assert driver_file("there.csv").read_text() == driver_file("here.csv").read_text()
    cluster.run(
        "predict", f"{BUCKET}/input/new.jsonl", "--model", "here", "--out", f"{BUCKET}/answers", *LARGE_CORPUS_OPTIONS
    )
    written, expected = pd.read_parquet(cluster.download("answers")), pd.read_csv(driver_file("here.csv"))
    pd.testing.assert_frame_equal(written, expected, check_dtype=False, atol=1e-4)


def test_losing_a_workers_network_link_does_not_change_the_results(cluster, local_mode):
    lost, surviving = cluster.workers
    retrain, predict = jobs("spacy", f"{BUCKET}/input", f"{BUCKET}/cut").values()
    try:
        cluster.run(*retrain, on_line=lambda line: "Joined level 1" in line and lost.set_link("down"))
    finally:
        lost.set_link("up")
    assert lost.address in {task["Host"] for task in lost_tasks(cluster.events)}
    assert cluster.hosts_with_work() == {lost.address, surviving.address}
    cluster.run(*predict)
    assert read_results(cluster.download("cut")) == local_mode("spacy")
