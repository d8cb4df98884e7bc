"""Finds a Java that the installed Spark runs on, and fetches one if there is none."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from nli_spark.runners.spark.installed import installed_build, major_minor
from nli_spark.storage import conda
from nli_spark.storage.home import ensure_downloaded


def ensure_java() -> None:
    """Set up the environment so that Spark's launcher starts a supported Java, downloading one if necessary."""
    home = os.environ.get("JAVA_HOME")
    if home and _is_supported(Path(home, "bin", "java")):
        return
    os.environ.pop("JAVA_HOME", None)
    on_path = shutil.which("java")
    if on_path and _is_supported(Path(on_path)):
        return
    remedy = "Install Java 17, and set JAVA_HOME."
    prefix = ensure_downloaded("java-17", lambda folder: conda.install(["openjdk=17"], folder, remedy))
    os.environ["JAVA_HOME"] = str(prefix / "lib" / "jvm")


def _is_supported(java: Path) -> bool:
    try:
        result = subprocess.run([java, "-version"], capture_output=True, text=True, check=False)
    except OSError:
        return False
    version = re.search(r'version "(?:1\.)?(\d+)', result.stderr)
    return version is not None and int(version[1]) in _supported_java_versions()


def _supported_java_versions() -> list[int]:
    spark_version = major_minor(installed_build().spark)
    if spark_version < (4, 0):
        return [8, 11, 17]
    return [17, 18, 19, 20, 21] if spark_version < (4, 2) else [17, 18, 19, 20, 21, 25]
