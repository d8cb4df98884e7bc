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
        (requests.get(f"{address}/site.css/../../model.json"), 404, "Not Found"),
    ]
    assert [(found.status_code, cause in found.json()["detail"]) for found, _, cause in refused] == [
        (status, True) for _, status, _ in refused
    ]
    assert "private" not in log.read_text()


def test_requests_that_are_scored_together_each_get_their_own_answers(server, site):
    texts = [row["text"] for row in json_lines(site / "essays.jsonl")[::6]]
    groups = [texts[start : start + 3] for start in range(0, 30, 3)] + [["long " * 250_000], ["", "\ud800"]]
    with ThreadPoolExecutor(12) as pool:
        *good, too_long, wordless = pool.map(
            lambda group: requests.post(f"{server[0]}/predict", json={"texts": group}), groups
        )
    found = [answer for response in good for answer in response.json()["answers"]]
    for ours, theirs in zip(found, nli_spark.load_model(site / "model").predict(texts), strict=True):
        assert (ours["predicted"], ours["scores"], ours["flags"]) == (
            theirs.label,
            pytest.approx(theirs.scores),
            theirs.flags,
        )
        assert ours["candidates"][0] == theirs.label
    assert too_long.status_code == 422
    assert [(answer["predicted"], answer["scores"]) for answer in wordless.json()["answers"]] == [(None, {})] * 2


def test_schemathesis_finds_no_server_error(server, tmp_path):
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{server[0]}/openapi.json",
        "--seed=0",
        "--max-examples=30",
    ]
    checks = "--checks=not_a_server_error,status_code_conformance,response_schema_conformance,negative_data_rejection"
    done = subprocess.run([*command, checks], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout


def test_a_registry_is_followed_with_no_request_lost_and_a_token_is_asked_for(cli, jsonl, essays, serving, tmp_path):
    def version():
        return json.loads(cli("versions", "--registry", "registry", "--json")[1])["serving"]

    def wait_for(holds):
        deadline = monotonic() + 60
        while not holds():
            assert monotonic() < deadline
            sleep(0.05)

    retrain = ["retrain", jsonl(essays), "--registry", "registry", "--force", "--seed"]
    cli(*retrain, 0)
    first, seen, stopped = version(), [], Event()
    with serving("--model", tmp_path / "registry", NLI_SPARK_TOKEN=TOKEN) as (address, _), ThreadPoolExecutor() as pool:
        bearer = {"Authorization": f"Bearer {TOKEN}"}

        def ask():
            while not stopped.wait(0.05):
                response = requests.post(f"{address}/predict", json={"texts": [essays[0]["text"]]}, headers=bearer)
                seen.append((response.status_code, response.json().get("model")))

        asking = pool.submit(ask)
        try:
            wait_for(lambda: seen)
            cli(*retrain, 1)
            second = version()
            wait_for(lambda: seen[-1] == (200, second))
            cli("rollback", "--registry", "registry")
            wait_for(lambda: seen[-1] == (200, first))
            for entry in (tmp_path / "registry" / "log").iterdir():
                entry.write_text("damaged")
            wait_for(lambda: requests.get(f"{address}/health", headers=bearer).json()["status"] == "stale")
            assert requests.get(f"{address}/ready").status_code == 503
        finally:
            stopped.set()
        asking.result()
        assert set(seen) == {(200, first), (200, second)}
        metrics = requests.get(f"{address}/metrics", auth=("anyone", TOKEN)).text
        assert f'nli_l1_share{{l1="synthetic-A",version="{first}"}} 1.0' in metrics
        assert f'nli_flag_training_share{{flag="short",version="{first}"}} 0.0' in metrics
        wrong = [{}, {"Authorization": "Bearer é"}, {"Authorization": "Basic !"}]
        assert [requests.get(f"{address}/try", headers=given).status_code for given in wrong] == [401] * 3


def test_what_cannot_be_served_is_refused_before_a_port_is_opened(cli, site, essays, monkeypatch):
    monkeypatch.delenv("NLI_SPARK_TOKEN", raising=False)
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("it listened"))
    assert_refused(cli("serve"), "--model, --results or both")
    assert_refused(cli("serve", "--model", site / "model", "--host", "elsewhere.test"), "NLI_SPARK_TOKEN")
    nli_spark.train(essays, recipe={"features": {"ngrams": {}, "prompt": {"family": "prompt"}}}, out="by-prompt")
    assert_refused(cli("serve", "--model", "by-prompt"), "a request holds only texts", "prompt")


def test_a_corpus_that_has_changed_is_not_shown_and_one_that_has_moved_can_be_named(site, serving, tmp_path):
    shutil.copytree(site / "results", tmp_path / "results")
    (tmp_path / "essays.jsonl").write_text((site / "essays.jsonl").read_text().replace("my friends", "my foes"))
    essay = {"id": "synthetic-0100"}
    with serving("--results", tmp_path / "results") as (address, _):
        assert "fingerprint differs" in requests.get(f"{address}/essay", essay).json()["detail"]
        assert "of 180 answers are right" in requests.get(address).text
    with serving(site / "essays.jsonl", "--results", tmp_path / "results", "--set", "serve.query_seconds=1e-9") as (
        address,
        _,
    ):
        assert json_lines(site / "essays.jsonl")[100]["text"] in requests.get(f"{address}/essay", essay).text
        while (found := requests.get(f"{address}/concordance", {"q": "*"})).status_code == 202:
            pass
        assert (found.status_code, "serve.query_seconds" in found.text) == (422, True)
