"""Starts Spark's standalone master and workers, and reads a job's tasks from their event log."""

import json
from contextlib import contextmanager

from tests.slow.services import SPARK_HOME, THIS_MACHINE, java, service

_LOSS_REASONS = {"ExecutorLostFailure", "FetchFailed", "Resubmitted"}


@contextmanager
def standalone_master(log, port, on=THIS_MACHINE):
    """Run a master, and yield its URL."""
    with _daemon("master.Master", ["--port", port], log, "New state: ALIVE", on):
        yield f"spark://{on.address}:{port}"


def standalone_worker(log, master, on=THIS_MACHINE):
    return _daemon("worker.Worker", ["-c", 1, "-m", "2g", "-d", log.stem, master], log, "Successfully registered", on)


def _daemon(kind, arguments, log, ready, on):
    java()
    launch = [SPARK_HOME / "bin" / "spark-class", f"org.apache.spark.deploy.{kind}"]
    variables = {"SPARK_HOME": str(SPARK_HOME), "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false"}
    return service(
        [*launch, "--host", on.address, "--webui-port", 0, *arguments], log, ready, on, PYTHONPATH="", **variables
    )


def cluster_properties(master, driver, events):
    """Return properties that make a job wait for both workers, and log its events in the driver's folder `events`."""
    return {
        "spark.master": master,
        "spark.driver.host": driver,
        "spark.ui.enabled": "false",
        "spark.cores.max": 2,
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": events.as_uri(),
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
    }


def properties_file(properties):
    return "".join(f"{key} {value}\n" for key, value in properties.items())


def successful_tasks(events):
    """Return the tasks that succeeded, apart from those of the first two stages, which are start-up checks."""
    ended = (event for event in _task_ends(events) if event["Stage ID"] > 2)
    return [event["Task Info"] for event in ended if event["Task End Reason"]["Reason"] == "Success"]


def lost_tasks(events):
    return [event["Task Info"] for event in _task_ends(events) if event["Task End Reason"]["Reason"] in _LOSS_REASONS]


def _task_ends(events):
    """Return the task-end events of the newest application."""
    lines = max(events.glob("app-*")).read_text().splitlines()
    return [event for event in map(json.loads, lines) if event["Event"] == "SparkListenerTaskEnd"]


def model_checksum(model):
    return json.loads((model / "model.json").read_bytes())["sha256"]
