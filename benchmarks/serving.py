"""Load-tests `nli-spark serve` with single essays from several clients, during a promotion and a rollback.

It then times single essays after six abandoned batches, and during sixty concurrent concordance queries.
"""

import argparse
import http.client
import json
import tempfile
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import groupby
from pathlib import Path
from time import monotonic, sleep
from typing import Any, NamedTuple

import numpy as np
import psutil

from benchmarks.measure import NLI_SPARK, measure
from benchmarks.pages import time_page
from benchmarks.server import running_server


class Request(NamedTuple):
    ended: float
    seconds: float
    status: int
    version: str


def run_client(port: int, texts: list[str], completed: list[Request]) -> None:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    for text in texts:
        started = monotonic()
        connection.request(
            "POST", "/predict", json.dumps({"texts": [text]}).encode(), {"Content-Type": "application/json"}
        )
        response = connection.getresponse()
        version = json.loads(response.read()).get("model", "")
        completed.append(Request(monotonic(), monotonic() - started, response.status, version))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="JSON Lines with text, l1 and author")
    parser.add_argument("--requests", type=int, default=20_000)
    parser.add_argument("--clients", type=int, default=8)
    arguments = parser.parse_args()
    essays = [json.loads(line)["text"] for line in arguments.table.read_text().splitlines()]
    texts = [essays[number % len(essays)] for number in range(arguments.requests)]
    with tempfile.TemporaryDirectory() as work:
        registry = Path(work, "registry")
        # Training would compete with the clients for cores, so the second version is trained in advance.
        # It is rolled back here, and promoted again during the load test.
        retrain: list[str | Path] = [
            *NLI_SPARK,
            "retrain",
            arguments.table,
            "--registry",
            registry,
            "--force",
            "--seed",
        ]
        for command in (
            [*retrain, "0"],
            [*retrain, "1"],
            *([*NLI_SPARK, job, "--registry", registry] for job in ("rollback", "release")),
        ):
            measure(*command)
        changes: dict[float, list[str | Path]] = {
            0.3: [*retrain, "1"],
            0.6: [*NLI_SPARK, "rollback", "--registry", registry],
        }
        with running_server("--model", registry) as (server, port):
            report_load_test(*run_load_test(server, port, texts, arguments.clients, changes))
        measure(*NLI_SPARK, "evidence", arguments.table, "--out", results := Path(work, "results"))
        with running_server("--model", registry, "--results", results) as (server, port):
            report_latency_under_contention(server, port, essays)


def send_texts(port: int, texts: list[str]) -> http.client.HTTPConnection:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    body = json.dumps({"texts": texts}, ensure_ascii=False).encode()
    connection.request("POST", "/predict", body, {"Content-Type": "application/json"})
    return connection


def time_prediction(port: int, texts: list[str]) -> float:
    started = monotonic()
    with closing(send_texts(port, texts)) as connection:
        if (status := connection.getresponse().status) != 200:
            raise SystemExit(f"/predict was answered with {status}.")
    return monotonic() - started


def report_latency_under_contention(server: psutil.Process, port: int, essays: list[str]) -> None:
    query, batch = "/concordance?q=*&sort=right", [essay[:1500] for essay in essays[:1000]]
    time_page(port, query)
    while server.cpu_percent(1) > 10:  # The server is still preparing its pages.
        pass
    print(f"One batch of {len(batch):,} texts: {time_prediction(port, batch):.2f} s")
    abandoned = [send_texts(port, batch) for _ in range(6)]
    sleep(0.5)
    for connection in abandoned:
        connection.close()
    print(f"One essay after six abandoned batches: {time_prediction(port, essays[:1]):.2f} s")

    latencies: list[float] = []
    memory = [server.memory_info().rss]
    with ThreadPoolExecutor(60) as pool:
        queries = [pool.submit(time_page, port, query) for _ in range(60)]
        while not latencies or not all(query.done() for query in queries):
            latencies.append(time_prediction(port, essays[:1]))
            memory.append(server.memory_info().rss)
            sleep(0.1)
    print(
        f"One essay beside sixty concordance queries: at most {max(latencies):.2f} s. The queries took up to "
        f"{max(query.result() for query in queries):.0f} s, and added {(max(memory) - memory[0]) / 1e9:.2f} GB"
    )


def run_load_test(
    server: psutil.Process, port: int, texts: list[str], clients: int, changes: dict[float, list[str | Path]]
) -> tuple[list[Request], list[float]]:
    """Send the texts, and return the completed requests and the server's memory in GB after each tenth of them.

    `changes` maps a share of the requests to the command that starts once that share is complete.
    """
    completed: list[Request] = []
    memory: list[float] = []
    with ThreadPoolExecutor(clients + len(changes)) as pool:
        client_futures = [pool.submit(run_client, port, texts[offset::clients], completed) for offset in range(clients)]
        commands: list[Future[Any]] = []
        for tenth in range(1, 11):
            while len(completed) < tenth * len(texts) // 10 and not all(future.done() for future in client_futures):
                sleep(0.1)
            memory.append(server.memory_info().rss / 1e9)
            if command := changes.get(tenth / 10):
                for earlier in commands:  # With few requests, the rollback could otherwise overtake the promotion.
                    earlier.result()
                commands.append(pool.submit(measure, *command))
        for future in client_futures:
            future.result()
        for change in commands:
            change.result()
    return completed, memory


def report_load_test(completed: list[Request], memory: list[float]) -> None:
    seconds = completed[-1].ended - (completed[0].ended - completed[0].seconds)
    median, p99, slowest = 1000 * np.quantile([request.seconds for request in completed], [0.5, 0.99, 1])
    print(f"{len(completed) / seconds:.0f} essays a second")
    print(f"Milliseconds: median {median:.0f}, 99th percentile {p99:.0f}, slowest {slowest:.0f}")
    print(f"Statuses: {dict(Counter(request.status for request in completed))}")
    print(
        "Versions in turn:",
        [(version, len(list(run))) for version, run in groupby(request.version for request in completed)],
    )
    print("GB after each tenth:", " ".join(f"{gigabytes:.2f}" for gigabytes in memory))


if __name__ == "__main__":
    main()
