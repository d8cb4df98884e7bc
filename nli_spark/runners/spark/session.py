"""Starts a Spark session on first use. Importing this module does not import PySpark."""

from __future__ import annotations

import logging
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nli_spark.errors import InputError
from nli_spark.feedback import progress
from nli_spark.runners.interrupts import cancelling_on_signals
from nli_spark.runners.memory import MB, LocalSpark, free_memory
from nli_spark.runners.spark.borrowing import borrowed
from nli_spark.runners.spark.installed import require_launcher, require_matching_pyspark, require_supported
from nli_spark.runners.spark.java import ensure_java
from nli_spark.storage.locations import Location

if TYPE_CHECKING:
    from pyspark import SparkContext
    from pyspark.sql import SparkSession as SparkSession

_LOG_CONFIG = Path(__file__).absolute().with_name("log4j2.properties")  # on an executor, __file__ is relative

# Higher thresholds than HotSpot's own, and less inlining. Otherwise it spends a core on compiling code that a job
# runs only briefly.
_COMPILE_LESS = (
    "-XX:Tier3InvocationThreshold=2000 -XX:Tier3MinInvocationThreshold=1000 -XX:Tier3CompileThreshold=8000 "
    "-XX:Tier4InvocationThreshold=75000 -XX:Tier4MinInvocationThreshold=9000 -XX:Tier4CompileThreshold=225000 "
    "-XX:Tier4BackEdgeThreshold=600000 -XX:MaxInlineLevel=6 -XX:FreqInlineSize=120 -XX:InlineSmallCode=1000"
)
# A heap and a class space that start small grow by one full collection after another.
_COLLECT_LESS = (
    "-XX:+UseParallelGC -XX:MaxNewSize=512m -XX:InitialRAMPercentage=10 -XX:MetaspaceSize=256m "
    "-XX:+UseTransparentHugePages"
)
_LOCAL_PROPERTIES = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.maxResultSize": "0",
    "spark.driver.defaultJavaOptions": (
        f"{_COLLECT_LESS} {_COMPILE_LESS} -Dlog4j2.configurationFile={_LOG_CONFIG.as_uri()}"
    ),
    "spark.python.daemon.module": "nli_spark.runners.spark.daemon",
    # The jobs choose their own partitions, and on one machine planning again after each stage costs more than it saves.
    "spark.sql.adaptive.enabled": "false",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}


@dataclass
class Connection:
    """The caller's session, or one of our own that lasts until `cleanup` ends."""

    cleanup: ExitStack
    properties: Mapping[str, str]
    session: SparkSession | None = None
    # Asked only if a JVM is to be started, since resolving a jar is slow.
    more_properties: Callable[[Mapping[str, str]], dict[str, str]] = lambda chosen: {}

    _starting: Future[SparkSession] | None = None

    def start(self) -> None:
        """Returns at once, so that the driver can read while the JVM starts."""
        if self.session or self._starting:
            return
        if running := running_session():
            require_supported(running.version)
            self.cleanup.enter_context(with_our_python(running))
            if not is_connect(running):
                self.cleanup.enter_context(cancelling_on_signals(running.sparkContext))
            self.session = running
        else:
            more = {} if under_spark_submit() else self.more_properties(self.properties)
            # Closing the pool waits for the start, since PySpark gives no hold on the JVM until it is up.
            started = self.cleanup.enter_context(ExitStack())
            pool = self.cleanup.enter_context(ThreadPoolExecutor(1))
            self._starting = pool.submit(started.enter_context, start_session({**self.properties, **more}))

    @property
    def spark(self) -> SparkSession:
        if self.session is None:
            progress.detail("Starting Spark")
            self.start()
        if self.session is None and self._starting:
            # The JVM keeps an active session for each thread, and `getOrCreate` sets this one's.
            self.session = self._starting.result().builder.getOrCreate()
        assert self.session
        return self.session

    def locate(self, uri: str) -> Location:
        if is_connect(self.session):
            raise InputError(
                f"Spark Connect gives no access to the cluster's files, so {uri} cannot be used. Give a path on this "
                "machine, or use a classic session."
            )
        from nli_spark.runners.spark.hadoop import HadoopLocation

        return HadoopLocation(uri, self.spark)


def running_session() -> SparkSession | None:
    """One that a notebook has started. A process can have only one JVM, and that one is not ours to stop."""
    if "pyspark.sql" in sys.modules:
        with suppress(RuntimeError, sys.modules["pyspark.errors"].PySparkException):
            return sys.modules["pyspark.sql"].SparkSession.active()
    return None


def local_properties() -> dict[str, str]:
    """For a JVM on this machine. Where memory is short, it has a smaller heap and fewer cores."""
    from joblib import cpu_count

    size = LocalSpark.within(free_memory(), cpu_count())
    master = "local[*]" if size.cores == cpu_count() else f"local[{size.cores}]"
    return _LOCAL_PROPERTIES | {"spark.master": master, "spark.driver.memory": f"{size.heap // MB}m"}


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


def on_a_cluster(spark: SparkSession) -> bool:
    """Nothing tells where a Spark Connect server is, so it counts as one."""
    return is_connect(spark) or not is_local(str(spark.sparkContext.master))


def with_our_python(spark: SparkSession) -> AbstractContextManager[None]:
    """For a caller's local session, whose workers would run the `python3` on the PATH. That may lack this package."""
    if on_a_cluster(spark) or "PYSPARK_PYTHON" in os.environ:
        return nullcontext()
    context = spark.sparkContext

    @contextmanager
    def change() -> Iterator[None]:
        python = context.pythonExec
        context.pythonExec = sys.executable
        try:
            yield
        finally:
            context.pythonExec = python

    return borrowed(context, change)


def is_connect(spark: object) -> bool:
    return any(kind.__module__.startswith("pyspark.sql.connect.") for kind in type(spark).__mro__)


def under_spark_submit() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


@contextmanager
def start_session(properties: Mapping[str, str]) -> Iterator[SparkSession]:
    """Under spark-submit, join the JVM that it started. Otherwise start one, and end it afterwards.

    Off the main thread, PySpark does not install its handler of Ctrl-C, which breaks the call that it interrupts.
    """
    if not under_spark_submit():
        require_launcher()  # a client may lack these classes too
    from pyspark import SparkConf, SparkContext
    from pyspark.sql import SparkSession

    _silence_early_reports()
    # Later PySparks say this at each use of Arrow, though all that we use of them works.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
    with ExitStack() as cleanup:
        if not under_spark_submit():
            require_matching_pyspark()
            ensure_java()
            if is_local(properties.get("spark.master", "local")):
                os.environ.update(local_environment())
                properties = {**local_properties(), **properties}
            gateway = _launch_jvm(SparkConf(loadDefaults=False).setAll(list(properties.items())))
            cleanup.callback(_end_jvm, gateway.proc)
        # Recording each call's source line for error messages costs several round trips to the JVM.
        options: dict[str, Any] = {
            "spark.app.name": "nli-spark",
            "spark.python.sql.dataFrameDebugging.enabled": "false",
            **properties,
        }
        context = SparkContext.getOrCreate(SparkConf().setAll(list(options.items())))
        cleanup.callback(_stop, context)
        require_supported(context.version)
        if is_local(str(context.master)):
            _make_shuffle_files_private(context)
        spark = SparkSession.builder.config(map=options).getOrCreate()
        cleanup.callback(_stop, spark)
        cleanup.enter_context(cancelling_on_signals(context))
        yield spark


def _make_shuffle_files_private(context: Any) -> None:
    """Shuffle files hold the texts, and Spark lets every user of the machine read them."""
    for folder in context._jsc.sc().env().blockManager().diskBlockManager().localDirs():
        Path(folder.getPath()).chmod(0o700)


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
    from pyspark import SparkContext

    SparkContext._gateway = SparkContext._jvm = None  # or a later call in this process would turn to the dead one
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
