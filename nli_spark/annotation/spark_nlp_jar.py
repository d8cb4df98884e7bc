"""Gets Spark NLP's JVM library onto Spark's class path."""

from __future__ import annotations

import re
import shutil
import subprocess
from collections.abc import Mapping
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nli_spark.errors import InputError
from nli_spark.feedback import progress
from nli_spark.runners.spark.installed import installed_build, major_minor
from nli_spark.runners.spark.java import ensure_java
from nli_spark.runners.spark.session import is_connect
from nli_spark.storage.home import ensure_downloaded

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_KRYO_PROPERTIES = {
    "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
    "spark.kryoserializer.buffer.max": "2000m",
}
# Without the native libraries for deep learning, which the tagger does not use.
_POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>nli-spark</groupId><artifactId>jars</artifactId><version>1</version><dependencies><dependency>
<groupId>{group}</groupId><artifactId>{artifact}</artifactId><version>{version}</version><exclusions>
<exclusion><groupId>com.johnsnowlabs.nlp</groupId><artifactId>*</artifactId></exclusion>
<exclusion><groupId>com.microsoft.onnxruntime</groupId><artifactId>*</artifactId></exclusion>
</exclusions></dependency></dependencies></project>
"""


def maven_coordinate() -> str:
    """Return the Maven coordinate that matches the installed Spark, Scala and spark-nlp Python package."""
    build = installed_build()
    is_spark_4 = major_minor(build.spark) >= (4, 0)
    recommended = "7.0.0" if is_spark_4 else "5.5.3"
    try:
        nlp_version = version("spark-nlp")
    except PackageNotFoundError:
        raise InputError(f"Spark NLP is not installed. Run `pip install spark-nlp=={recommended}`.") from None
    if is_spark_4 and major_minor(nlp_version) < major_minor(recommended):
        raise InputError(
            f"Spark NLP {nlp_version} does not run on Spark {build.spark}. Run `pip install spark-nlp=={recommended}`."
        )
    variant = "-spark400" if build.spark == "4.0.0" else ""
    return f"com.johnsnowlabs.nlp:spark-nlp{variant}_{build.scala}:{nlp_version}"


def spark_properties(user_properties: Mapping[str, str]) -> dict[str, str]:
    """Return the properties that Spark NLP needs in addition to those that the user has set.

    Maven resolves the jars if it is installed, since it follows the user's mirrors. Otherwise Spark's Ivy does.
    """
    extra_properties = {key: value for key, value in _KRYO_PROPERTIES.items() if key not in user_properties}
    if any("spark-nlp" in user_properties.get(key, "") for key in ("spark.jars", "spark.jars.packages")):
        return extra_properties
    if shutil.which("mvn"):
        folder = ensure_downloaded(maven_coordinate().replace(":", "-"), _resolve_with_maven)
        key = "spark.jars"
        values = [jar.as_uri() for jar in sorted(folder.glob("*.jar"))]
    else:
        key = "spark.jars.packages"
        values = [maven_coordinate()]
    return extra_properties | {key: ",".join(filter(None, [user_properties.get(key), *values]))}


def require_jar(spark: SparkSession) -> None:
    from py4j.java_gateway import JavaPackage

    if is_connect(spark):
        raise InputError("Spark NLP cannot be used over Spark Connect. Use spaCy, or a classic session.")
    jvm: Any = spark._jvm
    package = maven_coordinate()
    if isinstance(jvm.com.johnsnowlabs.nlp.DocumentAssembler, JavaPackage):
        raise InputError(
            f"Spark NLP's jar is not in this Spark session. Start Spark with --packages {package}, or with "
            "spark.jars set to a copy of the jar."
        )


def _resolve_with_maven(folder: Path) -> None:
    progress.stage(f"Resolving {maven_coordinate()} with Maven")
    ensure_java()
    group, artifact, jar_version = maven_coordinate().split(":")
    (folder / "pom.xml").write_text(_POM.format(group=group, artifact=artifact, version=jar_version))
    goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=."]
    command = ["mvn", "--batch-mode", "--quiet", *goal]
    process = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if process.returncode:
        # Quote Maven's message about the artifact, but stop before it names the repository.
        match = re.search(r"Could not (?:find|transfer) artifact \S+|\S+ was not found", process.stdout)
        cause = match[0] if match else f"run `mvn package` in {folder} for the reason"
        raise InputError(
            f"Maven could not resolve {maven_coordinate()} ({cause}). Check ~/.m2/settings.xml, pass a copy with "
            "--set spark.jars=PATH, or use spaCy. Spark NLP 5.5.3 on Spark 3.5 is the pair that is known to work."
        )
