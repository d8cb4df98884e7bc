"""Finds a Java that Spark 4.1 runs on, and fetches one if there is none."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from nli_spark.storage import conda
from nli_spark.storage.home import fetched

SUPPORTED = range(17, 22)


def ensure_java() -> None:
    """Leave the environment such that Spark's launcher starts a supported Java."""
    home = os.environ.get("JAVA_HOME")
    if home and _is_supported(Path(home, "bin", "java")):
        return
    os.environ.pop("JAVA_HOME", None)
    if (on_path := shutil.which("java")) and _is_supported(Path(on_path)):
        return
    remedy = "Install Java 17 or 21, and set JAVA_HOME."
    prefix = fetched("java-17", lambda folder: conda.install("openjdk=17", folder, remedy))
    os.environ["JAVA_HOME"] = str(prefix / "lib" / "jvm")


def _is_supported(java: Path) -> bool:
    try:
        answer = subprocess.run([java, "-version"], capture_output=True, text=True, check=False)
    except OSError:
        return False
    version = re.search(r'version "(\d+)', answer.stderr)
    return version is not None and int(version[1]) in SUPPORTED
