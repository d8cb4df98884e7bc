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
from nli_spark.runners.memory import MB, LocalSparkSize, free_memory
from nli_spark.runners.spark.borrowing import reference_counted_change
from nli_spark.runners.spark.installed import require_launcher, require_matching_pyspark, require_supported
from nli_spark.runners.spark.java import ensure_java
from nli_spark.storage.locations import Location

if TYPE_CHECKING:
    from pyspark import SparkContext
    from pyspark.sql import SparkSession as SparkSession

_LOG_CONFIG = Path(__file__).absolute().with_name("log4j2.properties")  # on an executor, __file__ is relative

# Higher thresholds than HotSpot's own, and less inlining. Otherwise it spends a core on compiling code that a job
# runs only briefly.
_JIT_OPTIONS = (
    "-XX:Tier3InvocationThreshold=2000 -XX:Tier3MinInvocationThreshold=1000 -XX:Tier3CompileThreshold=8000 "
    "-XX:Tier4InvocationThreshold=75000 -XX:Tier4MinInvocationThreshold=9000 -XX:Tier4CompileThreshold=225000 "
    "-XX:Tier4BackEdgeThreshold=600000 -XX:MaxInlineLevel=6 -XX:FreqInlineSize=120 -XX:InlineSmallCode=1000"
)
# If the heap and the metaspace start small, each step of their growth costs a full garbage collection.
_GC_OPTIONS = (
    "-XX:+UseParallelGC -XX:MaxNewSize=512m -XX:InitialRAMPercentage=10 -XX:MetaspaceSize=256m "
    "-XX:+UseTransparentHugePages"
)
_LOCAL_PROPERTIES = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.maxResultSize": "0",
    "spark.driver.defaultJavaOptions": (
        f"{_GC_OPTIONS} {_JIT_OPTIONS} -Dlog4j2.configurationFile={_LOG_CONFIG.as_uri()}"
    ),
    "spark.python.daemon.module": "nli_spark.runners.spark.daemon",
    # The jobs choose their own partitions, and on one machine planning again after each stage costs more than it saves.
    "spark.sql.adaptive.enabled": "false",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}


@dataclass
class LazySession:
    """A lazily started Spark session: the caller's, or one of our own that lasts until `cleanup` closes."""

    cleanup: ExitStack
    properties: Mapping[str, str]
    session: SparkSession | None = None
    # Called only if a JVM is to be started, since resolving a jar is slow.
    extra_properties: Callable[[Mapping[str, str]], dict[str, str]] = lambda properties: {}

    _pending_session: Future[SparkSession] | None = None

    def start(self) -> None:
        """Adopt a running session, or start one in the background so that the driver can read input meanwhile."""
        if self.session or self._pending_session:
            return
        if running := running_session():
            require_supported(running.version)
            self.cleanup.enter_context(with_our_python(running))
            if not is_connect(running):
                self.cleanup.enter_context(cancelling_on_signals(running.sparkContext))
            self.session = running
        else:
            extra_properties = {} if under_spark_submit() else self.extra_properties(self.properties)
            # Closing the pool waits for the start, since PySpark gives no handle on the JVM until it is up.
            session_cleanup = self.cleanup.enter_context(ExitStack())
            pool = self.cleanup.enter_context(ThreadPoolExecutor(1))
            self._pending_session = pool.submit(
                session_cleanup.enter_context, start_session({**self.properties, **extra_properties})
            )

    @property
    def spark(self) -> SparkSession:
        if self.session is None:
            progress.detail("Starting Spark")
            self.start()
        if self.session is None and self._pending_session:
            # The JVM keeps an active session for each thread, and `getOrCreate` sets this one's.
            self.session = self._pending_session.result().builder.getOrCreate()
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
    """Return the session that is already running, such as a notebook's, or None.

    A process can have only one JVM, and we must not stop one that we did not start.
    """
    if "pyspark.sql" in sys.modules:
        with suppress(RuntimeError, sys.modules["pyspark.errors"].PySparkException):
            return sys.modules["pyspark.sql"].SparkSession.active()
    return None


def local_properties() -> dict[str, str]:
    """Return the Spark properties for a local JVM, with a smaller heap and fewer cores if memory is short."""
    from joblib import cpu_count

    size = LocalSparkSize.from_memory(free_memory(), cpu_count())
    master = "local[*]" if size.cores == cpu_count() else f"local[{size.cores}]"
    return _LOCAL_PROPERTIES | {"spark.master": master, "spark.driver.memory": f"{size.heap // MB}m"}


def local_environment() -> dict[str, str]:
    """Return the environment variables that keep a local JVM on the loopback and make its workers run our Python."""
    return {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
        "PYSPARK_DRIVER_PYTHON": sys.executable,
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def is_local(master: str) -> bool:
    return master == "local" or master.startswith("local[")


def is_on_cluster(spark: SparkSession) -> bool:
    """Return whether executors may be on other machines. Spark Connect counts, as its server could be anywhere."""
    return is_connect(spark) or not is_local(str(spark.sparkContext.master))


def with_our_python(spark: SparkSession) -> AbstractContextManager[None]:
    """Make the workers of a caller's local session run our Python within the block.

    They would otherwise run the `python3` on the PATH, which may lack this package.
    """
    if is_on_cluster(spark) or "PYSPARK_PYTHON" in os.environ:
        return nullcontext()
    context = spark.sparkContext

    @contextmanager
    def change() -> Iterator[None]:
        previous_python = context.pythonExec
        context.pythonExec = sys.executable
        try:
            yield
        finally:
            context.pythonExec = previous_python

    return reference_counted_change(context, change)


def is_connect(spark: object) -> bool:
    return any(base.__module__.startswith("pyspark.sql.connect.") for base in type(spark).__mro__)


def under_spark_submit() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


@contextmanager
def start_session(properties: Mapping[str, str]) -> Iterator[SparkSession]:
    """Yield a session in the JVM that spark-submit started, or else in a new JVM that is stopped afterwards.

    When this runs off the main thread, PySpark does not install its Ctrl-C handler, which breaks the call that it
    interrupts.
    """
    if not under_spark_submit():
        require_launcher()  # a client may lack these classes too
    from pyspark import SparkConf, SparkContext
    from pyspark.sql import SparkSession

    _silence_duplicate_error_logs()
    # Recent PySpark versions give this warning at each use of Arrow, though everything that we use works.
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
    """Restrict Spark's local folders to their owner. Shuffle files hold the texts, and are otherwise world-readable."""
    from pyspark import SparkFiles

    # Spark has no public way to name them, so they are taken to be this user's, and as new as the session.
    files_root = Path(SparkFiles.getRootDirectory())
    configured = os.environ.get("SPARK_LOCAL_DIRS") or context.getConf().get("spark.local.dir", "")
    for root in {files_root.parents[1], *map(Path, filter(None, configured.split(",")))}:
        for folder in root.glob("blockmgr-*"):
            with suppress(OSError):  # another application may be removing its own
                status = folder.stat()
                if status.st_uid == files_root.stat().st_uid and status.st_mtime >= context.startTime // 1000 - 1:
                    folder.chmod(0o700)


def _silence_duplicate_error_logs() -> None:
    """Silence PySpark's JSON log of a failed query and Py4J's of an interrupted call. Both precede the exception."""
    for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
        logging.getLogger(name).disabled = True
    logging.getLogger("py4j").propagate = False  # `disabled` would not reach the loggers below it
    logging.getLogger().addFilter(lambda record: "py4j" not in record.pathname)


def _stop(spark: SparkSession | SparkContext) -> None:
    with suppress(Exception):  # a JVM that has died must not hide why the job failed
        spark.stop()


def _end_jvm(process: Any) -> None:
    from pyspark import SparkContext

    SparkContext._gateway = SparkContext._jvm = None  # otherwise a later call would use the stopped JVM
    process.stdin.close()  # the JVM exits when its input ends
    with suppress(subprocess.TimeoutExpired):
        process.wait(10)


def _launch_jvm(conf: Any) -> Any:
    from pyspark import SparkContext
    from pyspark.errors import PySparkRuntimeError
    from pyspark.java_gateway import launch_gateway

    # The JVM and the workers print banners and tracebacks that no log setting silences.
    with tempfile.TemporaryFile() as output:
        redirects = {} if conf.contains("spark.log.level") else {"stderr": output, "stdout": output}
        try:
            gateway = launch_gateway(conf, popen_kwargs=redirects)
        except PySparkRuntimeError:
            output.seek(0)
            lines = output.read().decode(errors="replace").splitlines()
            cause = " ".join([line for line in lines if not line.startswith(("WARNING", "\t"))][:3])
            raise InputError(f"Spark did not start ({cause}). Check the spark.* settings.") from None
    SparkContext._ensure_initialized(gateway=gateway)
    return gateway
