"""Prepares the executors of a cluster, and reports problems with them before any work starts."""

from __future__ import annotations

import hashlib
import io
import json
import os
import re
import sys
import zipfile
from collections.abc import Callable
from importlib.metadata import distributions
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from nli_spark.errors import InputError, listing
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.runners.spark.restrictions import if_allowed, setting
from nli_spark.runners.spark.session import is_connect, on_a_cluster
from nli_spark.storage.dependencies import installed_dependencies
from nli_spark.storage.home import ensure_cached_file
from nli_spark.storage.locations import Location

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_REMEDY = (
    "Ship an environment (`nli-spark pack-env`, then `spark-submit.sh --env FILE`), or set spark.pyspark.python to "
    "one that every machine has."
)
_PACKAGE = Path(__file__).parents[2]
_MAX_PROBED_CORES = 10_000
_MAX_DYNAMIC_CORES = 200  # Spark's own default number of shuffle partitions
_prepared: set[str] = set()

Answer = TypeVar("Answer")


def application_id(spark: SparkSession) -> str:
    return spark.session_id if is_connect(spark) else spark.sparkContext.applicationId  # type: ignore[attr-defined]


def usable_cores(spark: SparkSession) -> int:
    """Return the number of executor cores, including those that dynamic allocation may add.

    Those are counted because Spark requests executors only while tasks are waiting.
    """
    if is_connect(spark):
        present = spark.range(_MAX_PROBED_CORES).selectExpr("spark_partition_id()").distinct().count()
    else:
        present = spark.sparkContext.defaultParallelism
    if str(setting(spark, "spark.dynamicAllocation.enabled")).lower() != "true":
        return present
    executors = int(setting(spark, "spark.dynamicAllocation.maxExecutors") or _MAX_DYNAMIC_CORES)
    return max(present, min(executors * int(setting(spark, "spark.executor.cores") or 1), _MAX_DYNAMIC_CORES))


def package_archive() -> Path:
    """Return this package as a zip file. Its name includes a hash of its contents, so runs can share it."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path in sorted([_PACKAGE, *_PACKAGE.rglob("*")]):
            if "__pycache__" in path.parts:
                continue
            name = path.relative_to(_PACKAGE.parent).as_posix()
            if path.is_dir():
                archive.writestr(zipfile.ZipInfo(f"{name}/"), b"")
            else:
                archive.writestr(zipfile.ZipInfo(name), path.read_bytes())
        # A driver that runs from this zip file reads the executors' dependencies from this metadata.
        for found in islice(distributions(name="nli-spark"), 1):
            text = found.read_text("METADATA") or found.read_text("PKG-INFO") or ""
            archive.writestr(zipfile.ZipInfo(f"nli_spark-{found.version}.dist-info/METADATA"), text)
    digest = hashlib.sha256(buffer.getvalue()).hexdigest()[:16]
    return ensure_cached_file(f"packages/nli_spark-{digest}.zip", lambda file: file.write_bytes(buffer.getvalue()))


def prepare_executors(spark: SparkSession, journal: Journal) -> None:
    """Ship this package to a cluster's executors and check their dependencies, once for each application."""
    if not on_a_cluster(spark) or application_id(spark) in _prepared:
        return
    progress.stage("Checking the executors")
    if _PACKAGE.is_dir():  # otherwise it is a zip file that spark-submit has shipped
        if is_connect(spark):
            _send_package(spark)
        else:
            spark.sparkContext.addPyFile(str(package_archive()))

    ours = {package: number for package, number in installed_dependencies().items() if package != "pyspark"}

    def versions() -> dict[str, str]:
        from importlib import metadata

        return {package: found.version for package in ours for found in list(metadata.distributions(name=package))[:1]}

    answers = _ask_executors(spark, versions)
    if missing := [package for package in ours if any(package not in found for found in answers)]:
        raise InputError(f"The executors' Python ({_python(spark)}) lacks {listing(missing, 12)}. {_remedy(spark)}")
    theirs = {pair for found in answers for pair in found.items()}
    if other := sorted(f"{package} {number}" for package, number in theirs if number != ours[package]):
        journal.warn(f"Executors have other versions than the driver, which can change results: {listing(other)}.")
    _prepared.add(application_id(spark))


def _send_package(spark: SparkSession) -> None:
    """Send this package to a Spark Connect server, and check that its executors then have the same code.

    A managed server may refuse the file, or accept it and not pass it on. An identical installed copy is enough.
    """

    def checksum() -> str | None:
        from importlib import resources, util

        if not util.find_spec("nli_spark"):
            return None
        digest, entries = hashlib.sha256(), [resources.files("nli_spark")]
        while entries:
            entry = entries.pop()
            if entry.is_dir():
                entries += sorted(entry.iterdir(), key=lambda child: child.name)
            elif entry.name.endswith(".py"):
                digest.update(entry.read_bytes())
        return digest.hexdigest()

    with if_allowed("addArtifacts"):
        spark.addArtifacts(str(package_archive()), pyfile=True)
    theirs = set(_ask_executors(spark, checksum))
    if theirs != {checksum()}:
        raise InputError(
            f"This Spark session did not take nli-spark by addArtifacts, and its Python has "
            f"{'none' if None in theirs else 'another version'}. Install this very version in the server's "
            "environment, with pip's --no-deps."
        )


def require_shared(spark: SparkSession, location: Location, what: str) -> None:
    """Raise an InputError if a cluster's executors cannot see a local path, which every machine must have mounted."""
    if location.is_local and on_a_cluster(spark):
        path = location.uri.removeprefix("file:")
        if not all(_ask_executors(spark, lambda: os.access(path, os.F_OK))):
            raise InputError(
                f"The executors cannot see {what} at {location}. Use a URI that all machines share, such as hdfs://."
            )


def _ask_executors(spark: SparkSession, question: Callable[[], Answer]) -> list[Answer]:
    """Run `question` in one task for each core, and return the answers.

    It must be a nested function or a lambda, which is pickled by value and so needs no import of this package.
    """
    from pyspark.sql.functions import udf

    tasks = None if is_connect(spark) else spark.sparkContext.defaultParallelism
    ask = udf(lambda _: json.dumps(question()), "string", useArrow=False)
    try:
        return [json.loads(row[0]) for row in spark.range(tasks or 2, numPartitions=tasks).select(ask("id")).collect()]
    except Exception as error:
        if found := re.search(r"Python in worker has different version:? \(?(\d+)[., ]+(\d+)", str(error)):
            ours = f"{sys.version_info.major}.{sys.version_info.minor}"
            theirs = f"{found[1]}.{found[2]}"
            remedy = f"Use Python {theirs} here." if is_connect(spark) else _REMEDY
            raise InputError(f"Executors run Python {theirs}, and the driver {ours}. {remedy}") from None
        if re.search("Cannot run program|Error from python worker|PYTHON_DAEMON", str(error)):
            raise InputError(f"The executors cannot start {_python(spark)}. {_remedy(spark)}") from None
        raise


def _python(spark: SparkSession) -> str:
    return "the server's Python" if is_connect(spark) else spark.sparkContext.pythonExec


def _remedy(spark: SparkSession) -> str:
    return "Give the server a Python with nli-spark's dependencies." if is_connect(spark) else _REMEDY
