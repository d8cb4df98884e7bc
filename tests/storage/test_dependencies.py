import subprocess
import sys
from importlib.metadata import version

import pytest

from nli_spark.runners.spark.cluster import package_archive
from nli_spark.storage.dependencies import installed_dependencies


def test_the_dependencies_come_from_the_metadata_without_the_extras():
    found = installed_dependencies()
    assert [found[name] for name in ("icu4py", "rapidfuzz", "python-docx")] == list(
        map(version, ["icu4py", "rapidfuzz", "python-docx"])
    )
    assert ("torch" in found, "torch" in installed_dependencies(["lm"])) == (False, True)


@pytest.mark.process
def test_a_driver_that_has_only_the_shipped_package_knows_them_too():
    code = f"import sys; sys.path.insert(0, {str(package_archive())!r}); import nli_spark.storage.dependencies as d"
    printed = subprocess.check_output(
        [sys.executable, "-IS", "-c", f"{code}; print(*d.installed_dependencies())"], text=True
    )
    assert printed.split() == list(installed_dependencies())
