"""Sends single essays to `nli-spark serve` from several clients, with a promotion and a rollback in the middle.

It then times single essays after six abandoned batches, and beside sixty concordance queries.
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
from benchmarks.pages import seconds_for
from benchmarks.server import served


class Request(NamedTuple):
    ended: float
    seconds: float
    status: int
    version: str


def client(port: int, texts: list[str], done: list[Request]) -> None:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    for text in texts:
        started = monotonic()
        connection.request(
            "POST", "/predict", json.dumps({"texts": [text]}).encode(), {"Content-Type": "application/json"}
        )
        response = connection.getresponse()
        version = json.loads(response.read()).get("model", "")
        done.append(Request(monotonic(), monotonic() - started, response.status, version))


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
        # Training would take the clients' cores, so the second version is made first, and is then promoted again.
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
        with served("--model", registry) as (server, port):
            report(*load(server, port, texts, arguments.clients, changes))
        measure(*NLI_SPARK, "evidence", arguments.table, "--out", results := Path(work, "results"))
        with served("--model", registry, "--results", results) as (server, port):
            beside_careless_clients(server, port, essays)


def sent(port: int, texts: list[str]) -> http.client.HTTPConnection:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    body = json.dumps({"texts": texts}, ensure_ascii=False).encode()
    connection.request("POST", "/predict", body, {"Content-Type": "application/json"})
    return connection


def seconds_to_answer(port: int, texts: list[str]) -> float:
    started = monotonic()
    with closing(sent(port, texts)) as connection:
        if (status := connection.getresponse().status) != 200:
            raise SystemExit(f"/predict was answered with {status}.")
    return monotonic() - started


def beside_careless_clients(server: psutil.Process, port: int, essays: list[str]) -> None:
    query, batch = "/concordance?q=*&sort=right", [essay[:1500] for essay in essays[:1000]]
    seconds_for(port, query)
    while server.cpu_percent(1) > 10:  # it prepares the pages
        pass
    print(f"One batch of {len(batch):,} texts: {seconds_to_answer(port, batch):.2f} s")
    abandoned = [sent(port, batch) for _ in range(6)]
    sleep(0.5)
    for connection in abandoned:
        connection.close()
    print(f"One essay after six abandoned batches: {seconds_to_answer(port, essays[:1]):.2f} s")

    waits: list[float] = []
    memory = [server.memory_info().rss]
    with ThreadPoolExecutor(60) as pool:
        queries = [pool.submit(seconds_for, port, query) for _ in range(60)]
        while not waits or not all(query.done() for query in queries):
            waits.append(seconds_to_answer(port, essays[:1]))
            memory.append(server.memory_info().rss)
            sleep(0.1)
    print(
        f"One essay beside sixty concordance queries: at most {max(waits):.2f} s. The queries took up to "
        f"{max(query.result() for query in queries):.0f} s, and added {(max(memory) - memory[0]) / 1e9:.2f} GB"
    )


def load(
    server: psutil.Process, port: int, texts: list[str], clients: int, changes: dict[float, list[str | Path]]
) -> tuple[list[Request], list[float]]:
    """`changes` are commands, by the share of the requests after which each starts. Also gives GB at each tenth."""
    done: list[Request] = []
    memory: list[float] = []
    with ThreadPoolExecutor(clients + len(changes)) as pool:
        calls = [pool.submit(client, port, texts[first::clients], done) for first in range(clients)]
        commands: list[Future[Any]] = []
        for tenth in range(1, 11):
            while len(done) < tenth * len(texts) // 10 and not all(call.done() for call in calls):
                sleep(0.1)
            memory.append(server.memory_info().rss / 1e9)
            if command := changes.get(tenth / 10):
                for earlier in commands:  # with few requests, the rollback would overtake the promotion
                    earlier.result()
                commands.append(pool.submit(measure, *command))
        for call in calls:
            call.result()
        for change in commands:
            change.result()
    return done, memory


def report(done: list[Request], memory: list[float]) -> None:
    seconds = done[-1].ended - (done[0].ended - done[0].seconds)
    median, slow, slowest = 1000 * np.quantile([request.seconds for request in done], [0.5, 0.99, 1])
    print(f"{len(done) / seconds:.0f} essays a second")
    print(f"Milliseconds: median {median:.0f}, 99th percentile {slow:.0f}, slowest {slowest:.0f}")
    print(f"Statuses: {dict(Counter(request.status for request in done))}")
    print(
        "Versions in turn:",
        [(version, len(list(run))) for version, run in groupby(request.version for request in done)],
    )
    print("GB after each tenth:", " ".join(f"{gigabytes:.2f}" for gigabytes in memory))


if __name__ == "__main__":
    main()
