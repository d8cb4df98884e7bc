import subprocess
import sys
from pathlib import Path

import pytest

from nli_spark.cli import jobs
from nli_spark.submit import command, split_at_job
from tests.helpers import read_csv

PROJECT = Path(__file__).parents[1]


@pytest.fixture
def submit(monkeypatch, tmp_path):
    monkeypatch.setenv("NLI_SPARK_PYTHON", sys.executable)
    script = PROJECT / "spark-submit.sh"
    return lambda *words: subprocess.run([script, *words], cwd=tmp_path, capture_output=True, text=True, check=False)


def test_every_job_has_an_entry_point():
    names = {path.stem for path in (PROJECT / "jobs").glob("*.py")}
    assert {name.removesuffix("_job").replace("_", "-") for name in names} == set(jobs.commands) - {"setup"}
    assert not names & sys.stdlib_module_names


def test_the_job_is_the_first_word_that_is_no_option_or_value():
    words = ["--name", "train", "-v", "--master=yarn", "sweep", "corpus", "--out", "x"]
    assert split_at_job(words) == (["--name", "train", "-v", "--master", "yarn"], ["sweep", "corpus", "--out", "x"])


def test_only_a_local_master_is_bound_to_the_loopback(tmp_path):
    (tmp_path / "cluster.conf").write_text("spark.master  yarn\n")
    choices = [
        [],
        ["--master", "local[1]"],
        ["--master", "yarn"],
        ["--properties-file", str(tmp_path / "cluster.conf")],
    ]
    bound = ["spark.driver.bindAddress=127.0.0.1" in command(PROJECT, options, ["demo"])[0] for options in choices]
    assert bound == [True, True, False, False]


def test_a_job_runs_under_the_real_spark_submit_without_its_log(submit, essays, jsonl, tmp_path):
    done = submit("--driver-memory", "1g", "evaluate", jsonl(essays), "--out", "my results")
    assert (done.returncode, done.stderr) == (0, "")
    assert "Accuracy" in done.stdout
    assert not any(noise in done.stdout for noise in ("WARN", "INFO"))
    assert len(read_csv(tmp_path / "my results" / "predictions.csv")) == len(essays)


def test_bad_input_keeps_its_one_line_and_status(submit):
    done = submit("train", "absent.jsonl", "--model", "m")
    assert (done.returncode, done.stdout + done.stderr) == (
        2,
        "nli-spark: There is nothing at absent.jsonl. Check the path.\n",
    )
