import os

import pytest

from nli_spark.runners.spark.java import ensure_java


def java_home(folder, version):
    """A program that answers `java -version` as that release does."""
    java = folder / "bin" / "java"
    java.parent.mkdir(parents=True)
    java.write_text(f"#!/bin/sh\necho 'openjdk version \"{version}\"' >&2\n")
    java.chmod(0o755)
    return str(folder)


@pytest.mark.parametrize(
    ("spark", "version", "kept"),
    [
        ("3.5.10", "1.8.0_392", True),
        ("3.5.10", "17.0.9", True),
        ("3.5.10", "21", False),
        ("4.0.0", "1.8.0_392", False),
        ("4.0.0", "21", True),
        ("4.1.2", "25.0.3", False),
        ("4.2.0", "25.0.3", True),
        ("4.3.0", "17.0.9", True),
        ("4.3.0", "24", False),
        ("4.3.0", "26", False),
    ],
)
def test_a_java_that_spark_cannot_use_gives_way_to_the_fetched_one(monkeypatch, tmp_path, spark, version, kept):
    (tmp_path / "jars").mkdir()
    (tmp_path / "jars" / f"spark-core_2.13-{spark}.jar").touch()
    monkeypatch.setenv("SPARK_HOME", str(tmp_path))
    fetched = java_home(tmp_path / "java-17" / "lib" / "jvm", "17")
    (tmp_path / "java-17" / ".complete").touch()
    theirs = java_home(tmp_path / "theirs", version)
    for name, value in {"JAVA_HOME": theirs, "PATH": f"{theirs}/bin", "NLI_SPARK_HOME": str(tmp_path)}.items():
        monkeypatch.setenv(name, value)
    ensure_java()
    assert os.environ["JAVA_HOME"] == (theirs if kept else fetched)
