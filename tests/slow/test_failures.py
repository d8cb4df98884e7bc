"""Whatever happens to a `retrain`, the old model answers as before and the next run succeeds."""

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

NEW = [essay["text"] for essay in synthetic_essays(2, seed=9)]
# A process of its own must start a JVM of its own.
ALONE = {name: value for name, value in os.environ.items() if not name.startswith("PYSPARK_GATEWAY")}


@pytest.fixture
def grown(cli, essays, jsonl, tmp_path):
    """The arguments of a run on more essays than the serving model had."""
    assert cli("retrain", jsonl(essays), "--registry", "registry", "--recipe", "bykh2012")[0] == 0
    corpus = jsonl(essays + synthetic_essays(20, 1, "second"))
    return ["retrain", corpus, "--registry", str(tmp_path / "registry"), "--scratch", str(tmp_path / "scratch")]


def answers(registry):
    return load_model(registry).predict(NEW)


@pytest.mark.parametrize(
    "when",
    [
        "Tokenising", "Holding out", "open held-out.json", "Looking for copies", "Mining", "Fitting", "Saving",
        "open 1-last.npy", "Scoring the held-out", "Recording", "open draft", "os.link draft",
    ],
)  # fmt: skip
def test_kill_9_before_the_promotion(cli, grown, when):
    before = answers("registry")
    died = subprocess.run([sys.executable, Path(__file__).with_name("dying.py"), when, *grown], env=ALONE, check=False)
    assert died.returncode == -signal.SIGKILL
    assert answers("registry") == before
    assert cli(*grown)[0] == 0
    assert answers("registry") != before


def test_kill_9_just_after_the_promotion_leaves_it_done(cli, grown):
    before, dying = answers("registry"), Path(__file__).with_name("dying.py")
    assert subprocess.run([sys.executable, dying, "os.remove draft", *grown], env=ALONE, check=False).returncode < 0
    assert answers("registry") != before
    status, output, _ = cli(*grown)
    assert (status, "nothing was trained" in output) == (0, True)


_ON_A_SMALL_DISK = """set -e
cp -r registry saved; mount -t tmpfs tmpfs registry; cp -r saved/. registry
mount -o remount,size=$(($(du -sk registry | cut -f1) + $ROOM))k registry
"$@" && exit 1
cp -r registry when-full
mount -o remount,size=100m registry
"$@"
cp -r registry afterwards
"""


@pytest.mark.parametrize("kilobytes", [4, 56])  # too few for the held-out texts, and for the model
def test_a_full_disk(grown, kilobytes):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"], check=False).returncode:
        pytest.skip("a small disk is made in a mount namespace, and this machine gives none")
    before = answers("registry")
    command = ["unshare", "-rm", "bash", "-c", _ON_A_SMALL_DISK, "-", sys.executable, "-m", "nli_spark", *grown]
    done = subprocess.run(command, env=ALONE | {"ROOM": str(kilobytes)}, capture_output=True, text=True, check=False)
    assert (done.returncode, "A disk is full" in done.stderr) == (0, True), done.stderr
    assert answers("when-full") == before != answers("afterwards")
    assert len(list(Path("when-full/versions").iterdir())) == 1


def test_two_runs_at_once_promote_once_while_predictions_go_on(grown):
    before, seen = answers("registry"), []
    runs = [subprocess.Popen([sys.executable, "-m", "nli_spark", *grown], env=ALONE) for _ in range(2)]
    while any(run.poll() is None for run in runs):
        seen.append(answers("registry"))
    assert [run.returncode for run in runs] == [0, 0]
    after = answers("registry")
    assert all(one in (before, after) for one in seen)
    log = [json.loads(entry.read_bytes()) for entry in sorted(Path("registry/log").iterdir())]
    assert [entry["repeated"] for entry in log] == [False, False, True]
    assert len(list(Path("registry/versions").iterdir())) == 2
