"""Other users of the machine cannot read the learners' texts, and no library sends telemetry."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from nli_spark.runners.spark.workspace import open_workspace


def is_private(path):
    return not stat.S_IMODE(Path(path).stat().st_mode) & 0o077


@pytest.mark.parametrize("is_named", [False, True])
def test_the_annotation_cache_is_private(cli, jsonl, essays, tmp_path, monkeypatch, is_named):
    monkeypatch.setenv("NLI_SPARK_HOME", str(tmp_path))
    cache = tmp_path / "annotations"
    assert cli("annotate", jsonl(essays[:2]), "--out", "out", *["--cache", cache] * is_named)[0] == 0
    files = list(cache.rglob("*.parquet"))
    assert files
    assert all(any(is_private(parent) for parent in file.parents if parent.is_relative_to(cache)) for file in files)


def test_a_default_cache_that_others_could_read_becomes_private(cli, jsonl, essays, tmp_path, monkeypatch):
    monkeypatch.setenv("NLI_SPARK_HOME", str(tmp_path))
    (tmp_path / "annotations" / "v2").mkdir(0o755, parents=True)
    assert cli("annotate", jsonl(essays[:2]), "--out", "out")[0] == 0
    assert is_private(tmp_path / "annotations")


def test_a_named_cache_that_others_could_read_becomes_private(cli, jsonl, essays, tmp_path):
    (tmp_path / "cache" / "v2").mkdir(0o755, parents=True)
    assert cli("annotate", jsonl(essays[:2]), "--out", "out", "--cache", "cache")[0] == 0
    assert is_private(tmp_path / "cache" / "v2")


def test_spark_scratch_space_and_shuffle_files_are_private(spark, tmp_path, mounted):
    for scratch, folder in {str(tmp_path): tmp_path, "viewfs://test/data/private": mounted / "private"}.items():
        with open_workspace(spark, scratch) as workspace:
            assert is_private(folder / workspace.scratch.name)
    (shuffles,) = Path(spark.conf.get("spark.local.dir")).glob("blockmgr-*")
    assert is_private(shuffles)


@pytest.mark.process
def test_telemetry_is_off_unless_the_user_turns_it_on():
    names = ["MLFLOW_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY"]
    unset = {name: value for name, value in os.environ.items() if name not in names}
    command = [sys.executable, "-c", f"import os, nli_spark; print(*map(os.environ.get, {names}))"]
    assert subprocess.check_output(command, env=unset, text=True).split() == ["true", "1"]
    assert subprocess.check_output(command, env=unset | dict.fromkeys(names, "0"), text=True).split() == ["0", "0"]
