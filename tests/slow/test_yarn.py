"""Tests YARN's cluster deploy mode, with all data on HDFS and Python only as a packed environment."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.slow.services import PROJECT, SPARK_HOME, java, minicluster_jars, service, submit

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("mvn"), reason="Maven fetches the mini-cluster")]

CLUSTER_PROPERTIES = {
    "spark.executor.instances": 2,
    "spark.executor.cores": 1,
    "spark.ui.enabled": "false",
    "spark.yarn.appMasterEnv.SPARK_LOCAL_IP": "127.0.0.1",
    "spark.executorEnv.SPARK_LOCAL_IP": "127.0.0.1",
    "spark.yarn.jars": f"local:{SPARK_HOME}/jars/*",
    **{f"spark.{role}.{key}": "1g" for role in ("driver", "executor") for key in ("memory", "memoryOverhead")},
}


@pytest.fixture(scope="module")
def hadoop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hadoop")
    logging_jars = [jar for name in ("log4j-*", "slf4j-api*") for jar in SPARK_HOME.glob(f"jars/{name}.jar")]
    classpath = ":".join(map(str, [*logging_jars, minicluster_jars() / "*"]))
    command = [
        java(),
        "--add-opens=java.base/java.lang=ALL-UNNAMED",
        "-cp",
        classpath,
        Path(__file__).with_name("MiniCluster.java"),
    ]
    home = str(Path(java()).resolve().parents[1])
    with service(command, folder / "hadoop.log", "The cluster is up", JAVA_HOME=home):
        yield folder


def test_retrain_and_predict_run_in_cluster_deploy_mode(hadoop, cli, essays, jsonl, tmp_path):
    def hdfs(*arguments):
        shell = [java(), "-cp", f"{hadoop}/conf:{SPARK_HOME}/jars/*", "org.apache.hadoop.fs.FsShell", *arguments]
        return subprocess.run(list(map(str, shell)), capture_output=True, check=True).stdout

    def run(*job):
        options = [word for key, value in CLUSTER_PROPERTIES.items() for word in ("--conf", f"{key}={value}")]
        options += ["--properties-file", PROJECT / "conf/yarn.conf", "--env", "hdfs:///environment.tar.gz"]
        shared = ["--scratch", "hdfs:///scratch", "--cache", "hdfs:///cache", "--set", "read.driver_mb=0"]
        status, output = submit(*options, *job, *shared, HADOOP_CONF_DIR=str(hadoop / "conf"))
        assert status == 0, output[-3000:] + "".join(log.read_text() for log in hadoop.rglob("stdout"))

    corpus, recipe = jsonl(essays), tmp_path / "tagged.toml"
    recipe.write_text('extends = "bykh2012"\nfeatures.tags.stream = "pos"')  # so that spaCy's pipeline is needed
    assert cli("pack-env", "--out", "environment.tar.gz")[0] == 0
    hdfs("-put", tmp_path / "environment.tar.gz", corpus, "/")

    run("retrain", "hdfs:///corpus.jsonl", "--registry", "hdfs:///registry", "--recipe", recipe)
    run("predict", "hdfs:///corpus.jsonl", "--model", "hdfs:///registry", "--out", "hdfs:///answers.csv")

    assert json.loads(hdfs("-cat", "/registry/log/00000001.json"))["decision"] == "promoted"
    assert hdfs("-ls", "/scratch") == b""
    assert cli("retrain", corpus, "--registry", "registry", "--recipe", recipe)[0] == 0
    assert cli("predict", corpus, "--model", "registry", "--out", "answers.csv")[0] == 0
    assert hdfs("-cat", "/answers.csv") == (tmp_path / "answers.csv").read_bytes()
