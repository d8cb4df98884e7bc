"""Tests of the HTTP API of `serve`, against a real server process."""

import html
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event
from time import monotonic, sleep

import pytest
import requests

import nli_spark
from tests.helpers import assert_refused, json_lines

pytestmark = pytest.mark.slow
TOKEN = "a secret of some length"


def test_smoke_bad_requests_are_refused_with_the_cause_and_no_text_is_logged(server):
    address, log = server
    url, body = f"{address}/predict", {"texts": ["private words"]}
    as_json = {"Content-Type": "application/json"}
    refused = [
        (requests.post(url, json={"texts": "private words"}), 422, "valid list"),
        (requests.post(url, json={"texts": ["private words", 5]}), 422, "texts.1"),
        (requests.post(url, json={"texts": ["a"] * 1001}), 422, "at most 1000"),
        (requests.post(url, '{"texts": [', headers=as_json), 422, "JSON"),
        (requests.post(url, "[" * 100_000, headers=as_json), 400, "parsing"),
        (requests.post(url, json={"texts": ["private words " * 80_000]}), 422, "limits.text_chars"),
        (requests.post(url, json={"texts": ["a" * 2**21]}), 413, "serve.request_mb"),
        (requests.post(url, iter([b" " * 2**20] * 3), headers=as_json), 413, "serve.request_mb"),
        (requests.post(url, json=body, headers={"Host": "elsewhere.test"}), 403, "Host"),
        (requests.post(url, json=body, headers={"Origin": "http://elsewhere.test"}), 403, "Origin"),
        (requests.get(f"{address}/essay", {"id": "../model/model.json"}), 404, "no essay"),
        (requests.get(f"{address}/site.css/../../model.json"), 404, "no page at this address"),
    ]
    for response, status, cause in refused:
        assert response.status_code == status, cause
        assert cause in response.json()["detail"]
    assert "private" not in log.read_text()


def test_requests_that_are_batched_together_each_get_their_own_predictions(server, site):
    texts = [row["text"] for row in json_lines(site / "essays.jsonl")[::6]]
    groups = [texts[start : start + 3] for start in range(0, 30, 3)] + [["long " * 250_000], ["", "\ud800"]]
    with ThreadPoolExecutor(12) as pool:
        *good, too_long, wordless = pool.map(
            lambda group: requests.post(f"{server[0]}/predict", json={"texts": group}), groups
        )
    served = [prediction for response in good for prediction in response.json()["answers"]]
    for actual, expected in zip(served, nli_spark.load_model(site / "model").predict(texts), strict=True):
        assert actual["predicted"] == expected.label
        assert actual["scores"] == pytest.approx(expected.scores)
        assert actual["flags"] == expected.flags
        assert actual["candidates"][0] == expected.label
    assert too_long.status_code == 422
    assert [row["predicted"] for row in wordless.json()["answers"]] == [None, None]
    assert [row["scores"] for row in wordless.json()["answers"]] == [{}, {}]


def test_schemathesis_finds_no_server_error(server, tmp_path):
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{server[0]}/openapi.json",
        "--seed=0",
        "--max-examples=30",
    ]
    checks = "--checks=not_a_server_error,status_code_conformance,response_schema_conformance,negative_data_rejection"
    process = subprocess.run([*command, checks], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout


def test_the_server_follows_a_registry_without_losing_requests_and_requires_a_token(
    cli, jsonl, essays, serving, tmp_path
):
    def version():
        return json.loads(cli("versions", "--registry", "registry", "--json")[1])["serving"]

    def wait_for(condition):
        deadline = monotonic() + 60
        while not condition():
            assert monotonic() < deadline
            sleep(0.05)

    retrain = ["retrain", jsonl(essays), "--registry", "registry", "--force", "--seed"]
    cli(*retrain, 0)
    first, replies, stopped = version(), [], Event()
    with serving("--model", tmp_path / "registry", NLI_SPARK_TOKEN=TOKEN) as (address, _), ThreadPoolExecutor() as pool:
        bearer = {"Authorization": f"Bearer {TOKEN}"}

        def send_requests():
            while not stopped.wait(0.05):
                response = requests.post(f"{address}/predict", json={"texts": [essays[0]["text"]]}, headers=bearer)
                replies.append((response.status_code, response.json().get("model")))

        client = pool.submit(send_requests)
        try:
            wait_for(lambda: replies)
            cli(*retrain, 1)
            second = version()
            wait_for(lambda: replies[-1] == (200, second))
            cli("rollback", "--registry", "registry")
            wait_for(lambda: replies[-1] == (200, first))
            for entry in (tmp_path / "registry" / "log").iterdir():
                entry.write_text("damaged")
            wait_for(lambda: requests.get(f"{address}/health", headers=bearer).json()["status"] == "stale")
            assert requests.get(f"{address}/ready").status_code == 503
        finally:
            stopped.set()
        client.result()
        assert set(replies) == {(200, first), (200, second)}
        metrics = requests.get(f"{address}/metrics", auth=("anyone", TOKEN)).text
        assert f'nli_l1_share{{l1="synthetic-A",version="{first}"}} 1.0' in metrics
        assert f'nli_flag_training_share{{flag="short",version="{first}"}} 0.0' in metrics
        for headers in ({}, {"Authorization": "Bearer é"}, {"Authorization": "Basic !"}):
            assert requests.get(f"{address}/try", headers=headers).status_code == 401


def test_an_invalid_configuration_is_refused_before_a_port_is_opened(cli, site, essays, monkeypatch):
    monkeypatch.delenv("NLI_SPARK_TOKEN", raising=False)
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("it listened"))
    assert_refused(cli("serve"), "--model, --results or both")
    assert_refused(cli("serve", "--model", site / "model", "--host", "elsewhere.test"), "NLI_SPARK_TOKEN")
    nli_spark.train(essays, recipe={"features": {"ngrams": {}, "prompt": {"family": "prompt"}}}, out="by-prompt")
    assert_refused(cli("serve", "--model", "by-prompt"), "a request holds only texts", "prompt")


def test_a_changed_corpus_is_not_shown_and_a_moved_corpus_can_be_given_by_path(site, serving, tmp_path):
    shutil.copytree(site / "results", tmp_path / "results")
    (tmp_path / "essays.jsonl").write_text((site / "essays.jsonl").read_text().replace("my friends", "my foes"))
    essay = {"id": "synthetic-0100"}
    with serving("--results", tmp_path / "results") as (address, _):
        assert "fingerprint differs" in requests.get(f"{address}/essay", essay).json()["detail"]
        assert "of 180 answers are right" in requests.get(address).text
    options = ["--results", tmp_path / "results", "--set", "serve.query_seconds=1e-9"]
    with serving(site / "essays.jsonl", *options) as (address, _):
        page = requests.get(f"{address}/essay", essay | {"first": 10_000}).text  # with no word marked or shaded
        assert json_lines(site / "essays.jsonl")[100]["text"] in html.unescape(page)
        while (response := requests.get(f"{address}/concordance", {"q": "*"})).status_code == 202:
            pass
        assert response.status_code == 422
        assert "serve.query_seconds" in response.text
