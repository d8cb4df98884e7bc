"""Detects the installed Spark, and checks that it is supported. Importing this module does not import PySpark."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from nli_spark.errors import InputError

_CLIENT_ONLY_MESSAGE = (
    "This PySpark is only a client, such as databricks-connect or pyspark-client, and cannot start Spark. Pass your "
    "session to the Python API, use --runner local, or set SPARK_HOME."
)


class SparkBuild(NamedTuple):
    """The Spark and Scala versions of an installation."""

    spark: str
    scala: str


def spark_home() -> Path:
    from pyspark.find_spark_home import _find_spark_home

    try:
        return Path(_find_spark_home())
    except SystemExit:
        raise InputError(_CLIENT_ONLY_MESSAGE) from None


def require_launcher() -> None:
    """Raise an InputError unless Spark's launcher is installed.

    Some packages provide PySpark's modules, and even a `spark-submit`, but not Spark itself.
    """
    if not (spark_home() / "bin" / "spark-class").exists():
        configured_home = os.environ.get("SPARK_HOME")
        raise InputError(
            f"SPARK_HOME is {configured_home}, which has no Spark. Correct or unset it."
            if configured_home
            else _CLIENT_ONLY_MESSAGE
        )


def major_minor(version: str) -> tuple[int, ...]:
    """Return the major and minor version. The rest is ignored, since vendors add to it, as in 3.5.5-amzn-1."""
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def installed_build() -> SparkBuild:
    """Return the Spark and Scala versions from the name of Spark's core jar, as PySpark does not report Scala's."""
    import pyspark

    for jar in spark_home().glob("jars/spark-core_*.jar"):
        scala, _, spark = jar.stem.removeprefix("spark-core_").partition("-")
        return SparkBuild(spark, scala)
    return SparkBuild(pyspark.__version__, "2.12" if major_minor(pyspark.__version__) < (4, 0) else "2.13")


def require_supported(version: str) -> None:
    if not (3, 5) <= major_minor(version) < (5, 0):
        raise InputError(
            f"nli-spark runs on Spark 3.5 to 4.x, and this is {version}. Use one of those, or --runner local."
        )


def require_matching_pyspark() -> None:
    """Check that Spark is supported and matches PySpark's version, before we start a JVM.

    A mismatch would otherwise fail later, with an error that names neither version.
    """
    import pyspark

    version = installed_build().spark
    require_supported(version)
    if major_minor(version) != major_minor(pyspark.__version__):
        raise InputError(
            f"SPARK_HOME has Spark {version}, and Python has PySpark {pyspark.__version__}. Use spark-submit.sh, "
            f"unset SPARK_HOME, or run `pip install pyspark=={version}`."
        )
