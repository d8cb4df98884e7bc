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

from nli_spark.errors import InputError, quote_list
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.runners.spark.restrictions import read_setting, skip_if_refused
from nli_spark.runners.spark.session import is_connect, is_on_cluster
from nli_spark.storage.dependencies import installed_dependencies
from nli_spark.storage.home import ensure_cached_file
from nli_spark.storage.locations import Location

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_REMEDY = (
    "Ship an environment (`nli-spark pack-env`, then `spark-submit.sh --env FILE`), or set spark.pyspark.python to "
    "one that every machine has."
)
_PACKAGE_FOLDER = Path(__file__).parents[2]
_MAX_PROBED_CORES = 10_000
_MAX_DYNAMIC_CORES = 200  # Spark's own default number of shuffle partitions
_prepared_applications: set[str] = set()

Result = TypeVar("Result")


def application_id(spark: SparkSession) -> str:
    return spark.session_id if is_connect(spark) else spark.sparkContext.applicationId  # type: ignore[attr-defined]


def usable_cores(spark: SparkSession) -> int:
    """Return the number of executor cores, including those that dynamic allocation may add.

    Those are counted because Spark requests executors only while tasks are waiting.
    """
    if is_connect(spark):
        current_cores = spark.range(_MAX_PROBED_CORES).selectExpr("spark_partition_id()").distinct().count()
    else:
        current_cores = spark.sparkContext.defaultParallelism
    if str(read_setting(spark, "spark.dynamicAllocation.enabled")).lower() != "true":
        return current_cores
    max_executors = int(read_setting(spark, "spark.dynamicAllocation.maxExecutors") or _MAX_DYNAMIC_CORES)
    return max(
        current_cores, min(max_executors * int(read_setting(spark, "spark.executor.cores") or 1), _MAX_DYNAMIC_CORES)
    )


def package_archive() -> Path:
    """Return this package as a zip file. Its name includes a hash of its contents, so runs can share it."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path in sorted([_PACKAGE_FOLDER, *_PACKAGE_FOLDER.rglob("*")]):
            if "__pycache__" in path.parts:
                continue
            name = path.relative_to(_PACKAGE_FOLDER.parent).as_posix()
            if path.is_dir():
                archive.writestr(zipfile.ZipInfo(f"{name}/"), b"")
            else:
                archive.writestr(zipfile.ZipInfo(name), path.read_bytes())
        # A driver that runs from this zip file reads the executors' dependencies from this metadata.
        for distribution in islice(distributions(name="nli-spark"), 1):
            text = distribution.read_text("METADATA") or distribution.read_text("PKG-INFO") or ""
            archive.writestr(zipfile.ZipInfo(f"nli_spark-{distribution.version}.dist-info/METADATA"), text)
    digest = hashlib.sha256(buffer.getvalue()).hexdigest()[:16]
    return ensure_cached_file(f"packages/nli_spark-{digest}.zip", lambda file: file.write_bytes(buffer.getvalue()))


def prepare_executors(spark: SparkSession, journal: Journal) -> None:
    """Ship this package to a cluster's executors and check their dependencies, once for each application."""
    if not is_on_cluster(spark) or application_id(spark) in _prepared_applications:
        return
    progress.stage("Checking the executors")
    if _PACKAGE_FOLDER.is_dir():  # otherwise it is a zip file that spark-submit has shipped
        if is_connect(spark):
            _send_package(spark)
        else:
            spark.sparkContext.addPyFile(str(package_archive()))

    driver_versions = {
        package: version for package, version in installed_dependencies().items() if package != "pyspark"
    }

    def installed_versions() -> dict[str, str]:
        from importlib import metadata

        return {
            package: dist.version
            for package in driver_versions
            for dist in list(metadata.distributions(name=package))[:1]
        }

    versions_by_task = _run_on_executors(spark, installed_versions)
    if missing := [
        package for package in driver_versions if any(package not in versions for versions in versions_by_task)
    ]:
        raise InputError(
            f"The executors' Python ({_executor_python(spark)}) lacks {quote_list(missing, 12)}. {_remedy(spark)}"
        )
    executor_versions = {pair for versions in versions_by_task for pair in versions.items()}
    if mismatched := sorted(
        f"{package} {version}" for package, version in executor_versions if version != driver_versions[package]
    ):
        journal.warn(
            f"Executors have other versions than the driver, which can change results: {quote_list(mismatched)}."
        )
    _prepared_applications.add(application_id(spark))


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

    with skip_if_refused("addArtifacts"):
        spark.addArtifacts(str(package_archive()), pyfile=True)
    executor_checksums = set(_run_on_executors(spark, checksum))
    if executor_checksums != {checksum()}:
        raise InputError(
            "nli-spark could not be sent to this Spark session with addArtifacts, and the server's Python has "
            f"{'no copy' if None in executor_checksums else 'another version'} of it. Install exactly this version in "
            "the server's environment, with pip's --no-deps."
        )


def require_visible_to_executors(spark: SparkSession, location: Location, description: str) -> None:
    """Raise an InputError if a cluster's executors cannot see a local path, which every machine must have mounted."""
    if location.is_local and is_on_cluster(spark):
        path = location.uri.removeprefix("file:")
        if not all(_run_on_executors(spark, lambda: os.access(path, os.F_OK))):
            raise InputError(
                f"The executors cannot see {description} at {location}. "
                "Use a URI that all machines share, such as hdfs://."
            )


def _run_on_executors(spark: SparkSession, function: Callable[[], Result]) -> list[Result]:
    """Run `function` in one task for each core, and return the results.

    It must be a nested function or a lambda, which is pickled by value and so needs no import of this package.
    """
    from pyspark.sql.functions import udf

    n_tasks = None if is_connect(spark) else spark.sparkContext.defaultParallelism
    call = udf(lambda _: json.dumps(function()), "string", useArrow=False)
    try:
        return [
            json.loads(row[0]) for row in spark.range(n_tasks or 2, numPartitions=n_tasks).select(call("id")).collect()
        ]
    except Exception as error:
        if match := re.search(r"Python in worker has different version:? \(?(\d+)[., ]+(\d+)", str(error)):
            driver_version = f"{sys.version_info.major}.{sys.version_info.minor}"
            executor_version = f"{match[1]}.{match[2]}"
            remedy = f"Use Python {executor_version} here." if is_connect(spark) else _REMEDY
            raise InputError(
                f"Executors run Python {executor_version}, and the driver {driver_version}. {remedy}"
            ) from None
        if re.search("Cannot run program|Error from python worker|PYTHON_DAEMON", str(error)):
            raise InputError(f"The executors cannot start {_executor_python(spark)}. {_remedy(spark)}") from None
        raise


def _executor_python(spark: SparkSession) -> str:
    return "the server's Python" if is_connect(spark) else spark.sparkContext.pythonExec


def _remedy(spark: SparkSession) -> str:
    return "Give the server a Python with nli-spark's dependencies." if is_connect(spark) else _REMEDY
