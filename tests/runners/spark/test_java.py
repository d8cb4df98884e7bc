"""Tests that a Java version that Spark supports is selected."""

import os

import pytest

from nli_spark.runners.spark.java import ensure_java


def fake_java_home(folder, java_version):
    """Create a Java home whose `java -version` reports this version, and return its path."""
    java = folder / "bin" / "java"
    java.parent.mkdir(parents=True)
    java.write_text(f"#!/bin/sh\necho 'openjdk version \"{java_version}\"' >&2\n")
    java.chmod(0o755)
    return str(folder)


@pytest.mark.parametrize(
    ("spark_version", "java_version", "is_supported"),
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
def test_an_unsupported_java_is_replaced_by_the_downloaded_one(
    monkeypatch, tmp_path, spark_version, java_version, is_supported
):
    (tmp_path / "jars").mkdir()
    (tmp_path / "jars" / f"spark-core_2.13-{spark_version}.jar").touch()
    monkeypatch.setenv("SPARK_HOME", str(tmp_path))
    downloaded_java = fake_java_home(tmp_path / "java-17" / "lib" / "jvm", "17")
    (tmp_path / "java-17" / ".complete").touch()
    users_java = fake_java_home(tmp_path / "users-java", java_version)
    for name, value in {"JAVA_HOME": users_java, "PATH": f"{users_java}/bin", "NLI_SPARK_HOME": str(tmp_path)}.items():
        monkeypatch.setenv(name, value)
    ensure_java()
    assert os.environ["JAVA_HOME"] == (users_java if is_supported else downloaded_java)
