"""Tests of the cache folder, including for users who have no writable home folder."""

import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path
from unittest.mock import Mock

import pytest

from nli_spark.cli.submit.options import merge_with_site_defaults
from nli_spark.errors import InputError
from nli_spark.runners.spark.cluster import package_archive
from nli_spark.runners.spark.shipped_files import ship
from nli_spark.storage.home import ensure_cached_file, ensure_downloaded, home


@pytest.fixture
def unknown_user(monkeypatch):
    for name in ("NLI_SPARK_HOME", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", Mock(side_effect=KeyError))


@pytest.fixture(params=["HOME", "NLI_SPARK_HOME", None])
def no_home(request, unknown_user, monkeypatch, tmp_path):
    """Put the home folder below a file, where not even root can write, or leave it undefined."""
    (tmp_path / "file").touch()
    if request.param:
        monkeypatch.setenv(request.param, str(tmp_path / "file" / "home"))


def test_a_user_without_a_home_folder_can_set_nli_spark_home(unknown_user, monkeypatch, tmp_path):
    monkeypatch.setenv("NLI_SPARK_HOME", str(tmp_path))
    assert home() == tmp_path


def test_downloading_without_a_home_folder_reports_the_cause_and_the_fix(no_home):
    with pytest.raises(InputError, match=r"^.*(\(Not a directory\)|has no home folder)\. Set NLI_SPARK_HOME to .*$"):
        ensure_downloaded("java-17", pytest.fail)


def test_the_package_is_archived_without_a_home_folder(no_home):
    with zipfile.ZipFile(package_archive()) as archive:
        assert "nli_spark/__init__.py" in archive.namelist()


def test_files_are_shipped_without_a_home_folder(no_home, tmp_path):
    session = Mock()
    ship(session, [tmp_path / "file"], tmp_path.name)
    with tarfile.open(session.sparkContext.addArchive.call_args.args[0].partition("#")[0]) as archive:
        assert archive.getnames() == ["file"]


def test_properties_are_merged_in_a_private_folder_without_a_home_folder(no_home, monkeypatch, tmp_path):
    (tmp_path / "spark-defaults.conf").write_text("spark.site 1")
    (tmp_path / "mine.conf").write_text("spark.mine 2")
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    merged = Path(merge_with_site_defaults(["--properties-file", str(tmp_path / "mine.conf")])[-1])
    assert merged.read_text() == "spark.site 1\n\nspark.mine 2"
    assert merged.parent.stat().st_mode & 0o777 == 0o700


def test_a_cached_file_is_written_only_once(monkeypatch, tmp_path):
    monkeypatch.setenv("NLI_SPARK_HOME", str(tmp_path))
    assert ensure_cached_file("folder/file", Path.touch) == tmp_path / "folder/file"
    assert ensure_cached_file("folder/file", pytest.fail) == tmp_path / "folder/file"


@pytest.mark.process
def test_without_a_home_folder_a_cached_file_is_deleted_when_the_process_ends(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NLI_SPARK_HOME", str(tmp_path / "file" / "home"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    code = "from nli_spark.storage.home import *; print(ensure_cached_file('folder/file', Path.touch))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).startswith(f"{tmp_path}/nli-spark-")
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
