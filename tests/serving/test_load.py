"""The server under careless clients, probes and proxies."""

import asyncio
import io
import re
import shutil
import socket
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor, wait
from time import sleep
from urllib.parse import urlsplit

import pytest
import requests
from docx import Document
from starlette.exceptions import HTTPException

from nli_spark.feedback.journal import Journal
from nli_spark.readers.files import ReadOptions
from nli_spark.registry.store import open_model
from nli_spark.serving.batching import Batcher
from nli_spark.serving.reloading import ModelReloader
from nli_spark.storage.locations import local_location
from tests.helpers import assert_refused

TOKEN = "a secret of some length"
LARGE = ["word " * 30_000] * 4  # each text is a part of its own


def with_batcher(scenario, most_characters=1e7):
    """Returns the scenario's result, and the texts that were scored."""
    scored = []

    def score(_, texts):
        scored.extend(texts)
        sleep(0.01)
        return texts

    async def main():
        batcher = Batcher(score, most_characters)
        working = asyncio.create_task(batcher.run())
        try:
            return await scenario(batcher, lambda texts: asyncio.create_task(batcher.predict(None, texts)))
        finally:
            working.cancel()

    return asyncio.run(main()), scored


def test_abandoned_texts_are_not_scored():
    async def scenario(_, ask):
        abandoned = [ask(LARGE) for _ in range(6)]
        await asyncio.sleep(0)
        for task in abandoned:
            task.cancel()
        return await ask(["one essay"])

    answers, scored = with_batcher(scenario)
    assert (answers, len(scored) <= 3) == (["one essay"], True)


def test_a_single_essay_does_not_wait_for_the_end_of_a_large_request():
    async def scenario(_, ask):
        return await asyncio.gather(ask(LARGE), ask(["one essay"]))

    answers, scored = with_batcher(scenario)
    assert (answers, scored.index("one essay")) == ([LARGE, ["one essay"]], 1)


@pytest.mark.parametrize("is_closed", [False, True])
def test_a_full_or_closed_queue_says_when_to_try_again(is_closed):
    async def scenario(batcher, ask):
        tasks = [ask(LARGE), ask(LARGE)]
        await asyncio.sleep(0)
        if is_closed:
            batcher.close()
        return await asyncio.gather(*tasks, return_exceptions=True)

    (first, second), _ = with_batcher(scenario, 1e7 if is_closed else 1e6)
    assert (second.status_code, second.headers, isinstance(first, HTTPException)) == (
        503,
        {"Retry-After": "5"},
        is_closed,
    )


def test_a_missing_or_different_registry_is_stale_and_is_not_followed(cli, jsonl, essays, tmp_path):
    retrain = ["retrain", jsonl(essays), "--registry", "registry", "--recipe", "bykh2012"]
    assert cli(*retrain)[0] == 0
    registry = local_location(str(tmp_path / "registry"))
    reloader = ModelReloader(registry, lambda: open_model(registry, Journal()), ReadOptions())
    seen, first = [], reloader.model.version
    for change in (
        lambda: shutil.move("registry", "aside"),
        lambda: cli(*retrain),
        lambda: (shutil.rmtree("registry"), shutil.move("aside", "registry")),
    ):
        change()
        reloader.reload_if_changed()
        seen.append((reloader.is_stale, reloader.model.version))
    assert seen == [(True, first), (True, first), (False, first)]


@pytest.mark.slow
def test_smoke_probes_need_no_token_and_half_sent_requests_time_out(site, serving, cli):
    assert_refused(cli("serve", "--results", site / "results", "--no-pages"), "--no-pages")
    options = ["--model", site / "model", "--no-pages", "--set", "serve.request_seconds=1"]
    with serving(*options, NLI_SPARK_TOKEN=TOKEN) as (address, log):
        bearer = {"Authorization": f"Bearer {TOKEN}"}
        assert [requests.get(f"{address}/{probe}").json() for probe in ("health", "ready")] == [{"status": "ok"}] * 2
        assert (requests.head(f"{address}/health").status_code, requests.get(f"{address}/metrics").status_code) == (
            200,
            401,
        )
        assert len(requests.get(f"{address}/health", headers=bearer).json()["labels"]) == 3
        assert requests.get(f"{address}/try", headers=bearer).status_code == 404
        assert (
            "Content-Type"
            in requests.post(
                f"{address}/predict", '{"texts": ["a"]}', headers=bearer | {"Content-Type": "text/plain"}
            ).text
        )

        start = f"POST /predict HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: 99\r\n"
        for sent, answer in {"": b"", start: b"", start + "\r\n{": b"HTTP/1.1 408"}.items():
            with socket.create_connection(("127.0.0.1", urlsplit(address).port), timeout=30) as connection:
                connection.sendall(sent.encode())
                assert connection.recv(12) == answer
        assert re.match(r"\d{4}-\d\d-\d\dT[\d:]{8}\S* INFO ", log.read_text())


@pytest.mark.slow
def test_requests_that_wait_at_shutdown_are_told_to_try_again(site):
    command = [sys.executable, "-m", "nli_spark", "serve", "--model", site / "model", "--port", "0"]
    command += ["--set", "serve.queue_mb=100", "--log-level", "error"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(found[0] for line in server.stdout if (found := re.search(r"http://[\d.:]+", line)))
            with ThreadPoolExecutor(30) as pool:
                body = {"texts": ["most people often talk about it. " * 60] * 1000}
                calls = [pool.submit(requests.post, f"{address}/predict", json=body) for _ in range(30)]
                wait(calls, 2)  # by then the server has read them all
                server.terminate()
                found = {(call.result().status_code, call.result().headers.get("Retry-After")) for call in calls}
        finally:
            server.terminate()
        assert (found - {(200, None)}, server.stderr.read()) == ({(503, "5")}, "")


@pytest.mark.slow
def test_an_upload_that_unpacks_to_more_than_an_essay_is_refused(server):
    document, packed = io.BytesIO(), io.BytesIO()
    Document().save(document)
    with zipfile.ZipFile(document) as whole, zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in whole.namelist():
            paragraphs = b"<w:body>" + b"<w:p><w:r><w:t>word</w:t></w:r></w:p>" * 1_000_000
            archive.writestr(name, whole.read(name).replace(b"<w:body>", paragraphs))
    response = requests.post(f"{server[0]}/try/file?name=essay.docx", packed.getvalue())
    assert (response.status_code, "over the limit of 8" in response.text) == (422, True)
