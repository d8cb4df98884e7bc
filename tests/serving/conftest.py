import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager

import pytest

import nli_spark
from nli_spark.corpus.synthetic import synthetic_essays
from tests.serving.hostile import ID, KEEP_HOSTILE_TEXT, LABEL, TEXT


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """Return a folder with a synthetic corpus, its evaluation and a model. One L1 has a hostile name, ids and texts."""
    folder = tmp_path_factory.mktemp("site")
    rows = [row | {"level": f"B{1 + index // 2 % 2}"} for index, row in enumerate(synthetic_essays(60, 0)[:180])]
    for row in rows[:60]:
        row |= {
            "l1": LABEL,
            "id": ID + row["id"],
            "text": f"{row['text']} {TEXT}" if row["level"] == "B1" else row["text"],
        }
    (folder / "essays.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr("nli_spark.report.pages._draw", lambda *_: [])
        nli_spark.evaluate("essays.jsonl", out="results", settings=KEEP_HOSTILE_TEXT)
        nli_spark.train("essays.jsonl", out="model", settings=KEEP_HOSTILE_TEXT)
    return folder


@pytest.fixture(scope="session")
def serving(tmp_path_factory):
    """Return a context manager that runs `serve` on a free port of 127.0.0.1, and yields its address and log file."""

    @contextmanager
    def start(*arguments, **variables):
        log = tmp_path_factory.mktemp("server") / "log"
        command = [sys.executable, "-m", "nli_spark", "serve", "--port", "0", *map(str, arguments)]
        with log.open("w") as errors:
            process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=errors, text=True, env=os.environ | variables
            )
        with process:
            try:
                address = next(
                    (match[0] for line in process.stdout if (match := re.search(r"http://[\d.:]+", line))), None
                )
                assert address, log.read_text()
                yield address, log
            finally:
                process.terminate()

    return start


@pytest.fixture(scope="session")
def server(site, serving):
    with serving("--model", site / "model", "--results", site / "results") as started:
        yield started
