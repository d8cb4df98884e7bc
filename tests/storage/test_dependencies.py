"""Tests of listing the installed versions of the package's dependencies."""

import subprocess
import sys
from importlib.metadata import version

import pytest

from nli_spark.runners.spark.cluster import package_archive
from nli_spark.storage.dependencies import installed_dependencies


def test_dependencies_come_from_the_package_metadata_and_exclude_extras_by_default():
    dependencies = installed_dependencies()
    for name in ("icu4py", "rapidfuzz", "python-docx"):
        assert dependencies[name] == version(name)
    assert "torch" not in dependencies
    assert "torch" in installed_dependencies(["lm"])


@pytest.mark.process
def test_a_driver_with_only_the_shipped_package_lists_the_same_dependencies():
    code = f"import sys; sys.path.insert(0, {str(package_archive())!r}); import nli_spark.storage.dependencies as d"
    printed = subprocess.check_output(
        [sys.executable, "-IS", "-c", f"{code}; print(*d.installed_dependencies())"], text=True
    )
    assert printed.split() == list(installed_dependencies())
