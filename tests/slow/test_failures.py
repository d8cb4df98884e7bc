"""Tests that however a `retrain` fails, the old model's predictions are unchanged and the next run succeeds."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from nli_spark import load_model
from nli_spark.corpus.synthetic import synthetic_essays

pytestmark = pytest.mark.slow

NEW_TEXTS = [essay["text"] for essay in synthetic_essays(2, seed=9)]
# Without these variables, a subprocess starts its own JVM instead of using the tests' one.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("PYSPARK_GATEWAY")}


@pytest.fixture
def retrain(cli, essays, jsonl, tmp_path):
    """Create a registry, and return the arguments that retrain it on a larger corpus."""
    assert cli("retrain", jsonl(essays), "--registry", "registry", "--recipe", "bykh2012")[0] == 0
    corpus = jsonl(essays + synthetic_essays(20, 1, "second"))
    return ["retrain", corpus, "--registry", str(tmp_path / "registry"), "--scratch", str(tmp_path / "scratch")]


def predictions(registry):
    return load_model(registry).predict(NEW_TEXTS)


@pytest.mark.parametrize(
    "when",
    [
        "Tokenising", "Holding out", "open held-out.json", "Looking for copies", "Mining", "Fitting", "Saving",
        "open 1-last.npy", "Scoring the held-out", "Recording", "open draft", "os.link draft",
    ],
)  # fmt: skip
def test_sigkill_before_promotion_keeps_the_old_model_and_the_next_run_succeeds(cli, retrain, when):
    before = predictions("registry")
    process = subprocess.run(
        [sys.executable, Path(__file__).with_name("dying.py"), when, *retrain], env=ENVIRONMENT, check=False
    )
    assert process.returncode == -signal.SIGKILL
    assert predictions("registry") == before
    assert cli(*retrain)[0] == 0
    assert predictions("registry") != before


def test_sigkill_just_after_promotion_keeps_the_new_model(cli, retrain):
    before, script = predictions("registry"), Path(__file__).with_name("dying.py")
    assert (
        subprocess.run([sys.executable, script, "os.remove draft", *retrain], env=ENVIRONMENT, check=False).returncode
        < 0
    )
    assert predictions("registry") != before
    status, output, _ = cli(*retrain)
    assert status == 0
    assert "nothing was trained" in output


_ON_A_SMALL_DISK = """set -e
cp -r registry saved; mount -t tmpfs tmpfs registry; cp -r saved/. registry
mount -o remount,size=$(($(du -sk registry | cut -f1) + $ROOM))k registry
"$@" && exit 1
cp -r registry when-full
mount -o remount,size=100m registry
"$@"
cp -r registry afterwards
"""


@pytest.mark.parametrize("kilobytes", [4, 56])  # the disk fills at the held-out texts, or at the model
def test_a_full_disk_keeps_the_old_model_and_the_next_run_succeeds(retrain, kilobytes):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"], check=False).returncode:
        pytest.skip("a small disk is made in a mount namespace, and this machine gives none")
    before = predictions("registry")
    command = ["unshare", "-rm", "bash", "-c", _ON_A_SMALL_DISK, "-", sys.executable, "-m", "nli_spark", *retrain]
    process = subprocess.run(
        command, env=ENVIRONMENT | {"ROOM": str(kilobytes)}, capture_output=True, text=True, check=False
    )
    assert process.returncode == 0, process.stderr
    assert "A disk is full" in process.stderr
    assert predictions("when-full") == before
    assert predictions("afterwards") != before
    assert len(list(Path("when-full/versions").iterdir())) == 1


def test_two_concurrent_runs_promote_once_while_predictions_continue(retrain):
    before, snapshots = predictions("registry"), []
    runs = [subprocess.Popen([sys.executable, "-m", "nli_spark", *retrain], env=ENVIRONMENT) for _ in range(2)]
    while any(run.poll() is None for run in runs):
        snapshots.append(predictions("registry"))
    assert [run.returncode for run in runs] == [0, 0]
    after = predictions("registry")
    assert all(snapshot in (before, after) for snapshot in snapshots)
    log = [json.loads(entry.read_bytes()) for entry in sorted(Path("registry/log").iterdir())]
    assert [entry["repeated"] for entry in log] == [False, False, True]
    assert len(list(Path("registry/versions").iterdir())) == 2
