import signal
import subprocess
import sys

import pytest

from nli_spark.errors import SparkError, readable_spark_errors


def test_an_error_from_the_jvm_is_put_into_words_while_it_runs(spark):
    with pytest.raises(SparkError, match="FileNotFoundException"), readable_spark_errors():
        spark._jvm.java.io.FileInputStream("/no/such/file")


def test_ctrl_c_gives_one_line_and_leaves_nothing(essays, jsonl, tmp_path):
    command = [sys.executable, "-m", "nli_spark", "ngrams", jsonl(essays), "--out", "out", "--scratch", "."]
    with subprocess.Popen(
        [*command, "--set", "mining.finish_below=0"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as job:
        next(line for line in job.stderr if "Joined level 1" in line)
        job.send_signal(signal.SIGINT)
        last_words = job.stderr.read()
    assert (job.returncode, last_words.strip()) == (1, "nli-spark: Interrupted.")
    assert [path.name for path in tmp_path.iterdir()] == ["corpus.jsonl"]
