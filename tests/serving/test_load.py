"""Tests of batching, model reloading, health probes, slow clients and shutdown in the server."""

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
LARGE_REQUEST = ["word " * 30_000] * 4  # Each text is long enough to be queued as a separate part.


def with_batcher(scenario, max_characters=1e7):
    """Run the scenario against a batcher, and return its result and the texts that were scored."""
    scored = []

    def score(_, texts):
        scored.extend(texts)
        sleep(0.01)
        return texts

    async def main():
        batcher = Batcher(score, max_characters)
        worker = asyncio.create_task(batcher.run())
        try:
            return await scenario(batcher, lambda texts: asyncio.create_task(batcher.predict(None, texts)))
        finally:
            worker.cancel()

    return asyncio.run(main()), scored


def test_the_texts_of_cancelled_requests_are_not_scored():
    async def scenario(_, submit):
        cancelled = [submit(LARGE_REQUEST) for _ in range(6)]
        await asyncio.sleep(0)
        for task in cancelled:
            task.cancel()
        return await submit(["one essay"])

    predictions, scored = with_batcher(scenario)
    assert predictions == ["one essay"]
    assert len(scored) <= 3


def test_a_single_essay_does_not_wait_for_the_end_of_a_large_request():
    async def scenario(_, submit):
        return await asyncio.gather(submit(LARGE_REQUEST), submit(["one essay"]))

    predictions, scored = with_batcher(scenario)
    assert predictions == [LARGE_REQUEST, ["one essay"]]
    assert scored.index("one essay") == 1


@pytest.mark.parametrize("is_closed", [False, True])
def test_a_full_or_closed_queue_returns_503_with_retry_after(is_closed):
    async def scenario(batcher, submit):
        tasks = [submit(LARGE_REQUEST), submit(LARGE_REQUEST)]
        await asyncio.sleep(0)
        if is_closed:
            batcher.close()
        return await asyncio.gather(*tasks, return_exceptions=True)

    (first, second), _ = with_batcher(scenario, 1e7 if is_closed else 1e6)
    assert second.status_code == 503
    assert second.headers == {"Retry-After": "5"}
    assert isinstance(first, HTTPException) == is_closed


@pytest.mark.scenario
def test_a_missing_or_replaced_registry_marks_the_model_stale_and_is_not_loaded(cli, jsonl, essays, tmp_path):
    retrain = ["retrain", jsonl(essays), "--registry", "registry", "--recipe", "bykh2012"]
    assert cli(*retrain)[0] == 0
    registry = local_location(str(tmp_path / "registry"))
    reloader = ModelReloader(registry, lambda: open_model(registry, Journal()), ReadOptions())
    first_version = reloader.model.version

    shutil.move("registry", "aside")
    reloader.reload_if_changed()
    assert reloader.is_stale
    assert reloader.model.version == first_version

    cli(*retrain)  # This creates a different registry at the same path.
    reloader.reload_if_changed()
    assert reloader.is_stale
    assert reloader.model.version == first_version

    shutil.rmtree("registry")
    shutil.move("aside", "registry")
    reloader.reload_if_changed()
    assert not reloader.is_stale
    assert reloader.model.version == first_version


@pytest.mark.slow
def test_smoke_probes_need_no_token_and_incomplete_requests_time_out(site, serving, cli):
    assert_refused(cli("serve", "--results", site / "results", "--no-pages"), "--no-pages")
    options = ["--model", site / "model", "--no-pages", "--set", "serve.request_seconds=1"]
    with serving(*options, NLI_SPARK_TOKEN=TOKEN) as (address, log):
        bearer = {"Authorization": f"Bearer {TOKEN}"}
        assert [requests.get(f"{address}/{probe}").json() for probe in ("health", "ready")] == [{"status": "ok"}] * 2
        assert requests.head(f"{address}/health").status_code == 200
        assert requests.get(f"{address}/metrics").status_code == 401
        assert len(requests.get(f"{address}/health", headers=bearer).json()["labels"]) == 3
        assert requests.get(f"{address}/try", headers=bearer).status_code == 404
        as_plain_text = bearer | {"Content-Type": "text/plain"}
        assert "Content-Type" in requests.post(f"{address}/predict", '{"texts": ["a"]}', headers=as_plain_text).text

        start = f"POST /predict HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: 99\r\n"
        for sent, reply in {"": b"", start: b"", start + "\r\n{": b"HTTP/1.1 408"}.items():
            with socket.create_connection(("127.0.0.1", urlsplit(address).port), timeout=30) as connection:
                connection.sendall(sent.encode())
                assert connection.recv(12) == reply
        assert re.match(r"\d{4}-\d\d-\d\dT[\d:]{8}\S* INFO ", log.read_text())


@pytest.mark.slow
def test_requests_that_are_queued_at_shutdown_are_told_to_retry(site):
    command = [sys.executable, "-m", "nli_spark", "serve", "--model", site / "model", "--port", "0"]
    command += ["--set", "serve.queue_mb=100", "--log-level", "error"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(match[0] for line in server.stdout if (match := re.search(r"http://[\d.:]+", line)))
            with ThreadPoolExecutor(30) as pool:
                body = {"texts": ["most people often talk about it. " * 60] * 1000}
                calls = [pool.submit(requests.post, f"{address}/predict", json=body) for _ in range(30)]
                wait(calls, 2)  # By then the server has read every request.
                server.terminate()
                replies = {(call.result().status_code, call.result().headers.get("Retry-After")) for call in calls}
        finally:
            server.terminate()
        assert replies - {(200, None)} == {(503, "5")}
        assert server.stderr.read() == ""


@pytest.mark.slow
def test_an_upload_that_decompresses_beyond_the_size_limit_is_refused(server):
    document, packed = io.BytesIO(), io.BytesIO()
    Document().save(document)
    with zipfile.ZipFile(document) as original, zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in original.namelist():
            paragraphs = b"<w:body>" + b"<w:p><w:r><w:t>word</w:t></w:r></w:p>" * 1_000_000
            archive.writestr(name, original.read(name).replace(b"<w:body>", paragraphs))
    response = requests.post(f"{server[0]}/try/file?name=essay.docx", packed.getvalue())
    assert response.status_code == 422
    assert "too large" in response.text
