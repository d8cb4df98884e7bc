"""Starts real servers on the loopback or on a host from `hosts.py`, and stops each by its process id."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pyspark

from nli_spark.runners.spark.java import ensure_java
from nli_spark.storage.home import ensure_downloaded

PROJECT = Path(__file__).parents[2]
SPARK_HOME = Path(pyspark.__file__).parent
LOOPBACK = {"SPARK_LOCAL_IP": "127.0.0.1", "AWS_EC2_METADATA_DISABLED": "true"}
_POM = """<project><modelVersion>4.0.0</modelVersion><groupId>t</groupId><artifactId>t</artifactId><version>1</version>
<dependencies>{}</dependencies></project>"""
_DEPENDENCY = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
# The mini-cluster needs these dependencies but does not declare them.
_UNDECLARED_DEPENDENCIES = [
    "org.mockito:mockito-core:4.11.0",
    "org.bouncycastle:bcpkix-jdk18on:1.78.1",
    "org.glassfish.jaxb:jaxb-runtime:2.3.9",
]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def java():
    ensure_java()
    return f"{os.environ['JAVA_HOME']}/bin/java" if "JAVA_HOME" in os.environ else shutil.which("java")


def kill_tree(process):
    with suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


class ThisMachine:
    address = "127.0.0.1"

    def start(self, command, environment, **options):
        return psutil.Popen(list(map(str, command)), env=os.environ | LOOPBACK | environment, **options)

    def addresses_served(self, process):
        connections = (
            connection
            for member in [process, *process.children(recursive=True)]
            for connection in member.net_connections()
        )
        return {
            connection.laddr.ip.removeprefix("::ffff:") for connection in connections if connection.status == "LISTEN"
        }


THIS_MACHINE = ThisMachine()


@contextmanager
def service(command, log, ready, on=THIS_MACHINE, **environment):
    """Run a server until the block ends. It is taken to be ready once its log contains the text `ready`."""
    with log.open("w") as output:
        process = on.start(command, environment, stdout=output, stderr=output, cwd=log.parent)
    try:
        deadline = time.monotonic() + 180
        while ready not in log.read_text():
            assert process.poll() is None, log.read_text()[-4000:]
            assert time.monotonic() < deadline, log.read_text()[-4000:]
            time.sleep(0.3)
        assert (addresses := on.addresses_served(process)) == {on.address}, addresses
        yield process
    finally:
        kill_tree(process)


def hadoop_jars(artifact, *others):
    """Return a folder with this artifact's jars, for the Hadoop version that PySpark includes."""
    version = next(SPARK_HOME.glob("jars/hadoop-client-api-*.jar")).stem.rpartition("-")[2]

    def resolve(folder):
        artifacts = [f"org.apache.hadoop:{artifact}:{version}", *others]
        (folder / "pom.xml").write_text(
            _POM.format("".join(_DEPENDENCY.format(*name.split(":")) for name in artifacts))
        )
        subprocess.run(
            ["mvn", "-B", "-q", "dependency:copy-dependencies", "-DoutputDirectory=."], cwd=folder, check=True
        )

    return ensure_downloaded(f"{artifact}-{version}", resolve)


def minicluster_jars():
    return hadoop_jars("hadoop-client-minicluster", *_UNDECLARED_DEPENDENCIES)


def submit(*arguments, on=THIS_MACHINE, on_line=lambda line: None, **environment):
    """Run spark-submit.sh to completion, and return its exit status and output."""
    command, variables = [PROJECT / "spark-submit.sh", *arguments], {"NLI_SPARK_PYTHON": sys.executable} | environment
    process, lines = on.start(command, variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True), []
    try:
        for line in process.stdout:
            lines.append(line)
            on_line(line)
        return process.wait(), "".join(lines)
    finally:
        kill_tree(process)


def python_without_site(path, *extra_paths):
    """Write a Python launcher that cannot import this checkout, since -S skips the .pth file that installs it."""
    path.write_text(
        f'#!/bin/sh\nPYTHONPATH="{":".join(["$PYTHONPATH", *extra_paths])}" exec {sys.executable} -S "$@"\n'
    )
    path.chmod(0o755)
    return path
