import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

import nli_spark
from nli_spark.corpus.synthetic import synthetic_essays
from tests.serving.hostile import ID, KEEP_HOSTILE_TEXT, LABEL, TEXT

# These flags stop the browser from requesting anything but our pages.
CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
PHONE = {"width": 375, "height": 700}


@pytest.fixture(autouse=True)
def _in_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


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
    for index, row in enumerate(rows):
        row["text"] += [" However, this is true, isn't it? Yes!", " So however we try, it isn't it.", "", ""][index % 4]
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


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("this needs Chromium on the PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=CHROMIUM_FLAGS)


@pytest.fixture
def page(browser, server):
    """Yield a phone-sized page, and check that no text ran as code or became an element and all requests were local."""
    page = browser.new_page(base_url=server[0], viewport=PHONE)
    faults = []
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda sent: sent.url.startswith(("http://127.0.0.1:", "data:")) or faults.append(sent.url))
    yield page
    assert page.locator("main img, main script").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert faults == []
    page.close()
