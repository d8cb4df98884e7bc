"""Starts the Spark session of a command-line run. Library callers bring their own."""

from __future__ import annotations

import logging
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nli_spark.errors import InputError
from nli_spark.interrupts import holding_signals
from nli_spark.java import ensure_java

if TYPE_CHECKING:
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

_LOG_CONFIG = Path(__file__).absolute().with_name("log4j2.properties")  # on an executor, __file__ is relative

# Fifteen times HotSpot's own. Otherwise its optimising compiler spends a core on code that a job runs only briefly.
_COMPILE_LATER = (
    "-XX:Tier4InvocationThreshold=75000 -XX:Tier4MinInvocationThreshold=9000 "
    "-XX:Tier4CompileThreshold=225000 -XX:Tier4BackEdgeThreshold=600000"
)

LOCAL_PROPERTIES = {
    "spark.master": "local[*]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "4g",
    "spark.driver.maxResultSize": "0",
    "spark.driver.defaultJavaOptions": (
        f"-XX:+UseParallelGC -XX:MaxNewSize=512m -XX:+UseTransparentHugePages {_COMPILE_LATER} "
        f"-Dlog4j2.configurationFile={_LOG_CONFIG.as_uri()}"
    ),
    "spark.python.daemon.module": "nli_spark.daemon",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}


def local_environment() -> dict[str, str]:
    """Variables for a JVM on this machine: it stays on the loopback, and its workers run our Python."""
    return {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
        "PYSPARK_DRIVER_PYTHON": sys.executable,
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def is_local(master: str) -> bool:
    return master == "local" or master.startswith("local[")


def under_spark_submit() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


@contextmanager
def start_session(properties: Mapping[str, str]) -> Iterator[SparkSession]:
    """Under spark-submit, join the JVM that it started. Otherwise start one, and end it afterwards."""
    from pyspark import SparkConf, SparkContext
    from pyspark.sql import SparkSession

    _silence_early_reports()
    with ExitStack() as cleanup:
        if not under_spark_submit():
            ensure_java()
            if is_local(properties.get("spark.master", "local")):
                os.environ.update(local_environment())
                properties = {**LOCAL_PROPERTIES, **properties}
            with holding_signals():  # PySpark gives no hold on the JVM until it is up
                gateway = _launch_jvm(SparkConf(loadDefaults=False).setAll(list(properties.items())))
                cleanup.callback(_end_jvm, gateway.proc)
        # Recording each call's source line for error messages costs several round trips to the JVM.
        options: dict[str, Any] = {
            "spark.app.name": "nli-spark",
            "spark.python.sql.dataFrameDebugging.enabled": "false",
            **properties,
        }
        on_ctrl_c = signal.getsignal(signal.SIGINT)
        context = SparkContext.getOrCreate(SparkConf().setAll(list(options.items())))
        signal.signal(signal.SIGINT, on_ctrl_c)  # PySpark's own handler breaks the call that it interrupts
        cleanup.callback(_stop, context)
        spark = SparkSession.builder.config(map=options).getOrCreate()
        cleanup.callback(_stop, spark)
        yield spark


def _silence_early_reports() -> None:
    """PySpark logs a failed query as JSON, and Py4J an interrupted call, before the exception arrives."""
    for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
        logging.getLogger(name).disabled = True
    logging.getLogger("py4j").propagate = False  # `disabled` would not reach the loggers below it
    logging.getLogger().addFilter(lambda record: "py4j" not in record.pathname)


def _stop(spark: SparkSession | SparkContext) -> None:
    with suppress(Exception):  # a JVM that has died must not hide why the job failed
        spark.stop()


def _end_jvm(process: Any) -> None:
    process.stdin.close()  # the JVM exits when its input ends
    with suppress(subprocess.TimeoutExpired):
        process.wait(10)


def _launch_jvm(conf: Any) -> Any:
    from pyspark import SparkContext
    from pyspark.errors import PySparkRuntimeError
    from pyspark.java_gateway import launch_gateway

    # The JVM and the workers print banners and tracebacks that no log setting silences.
    with tempfile.TemporaryFile() as output:
        quiet = {} if conf.contains("spark.log.level") else {"stderr": output, "stdout": output}
        try:
            gateway = launch_gateway(conf, popen_kwargs=quiet)
        except PySparkRuntimeError:
            output.seek(0)
            lines = output.read().decode(errors="replace").splitlines()
            cause = " ".join([line for line in lines if not line.startswith(("WARNING", "\t"))][:3])
            raise InputError(f"Spark did not start ({cause}). Check the spark.* settings.") from None
    SparkContext._ensure_initialized(gateway=gateway)
    return gateway
