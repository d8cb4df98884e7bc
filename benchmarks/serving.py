"""Sends single essays to `nli-spark serve` from several clients, with a promotion and a rollback in the middle."""

import argparse
import http.client
import json
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from time import monotonic, sleep
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.measure import NLI_SPARK, measure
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


def load(
    server: psutil.Process, port: int, texts: list[str], clients: int, changes: dict[float, list[str | Path]]
) -> tuple[list[Request], list[float]]:
    """`changes` are commands, by the share of the requests after which each starts. Also gives GB at each tenth."""
    done: list[Request] = []
    memory: list[float] = []
    with ThreadPoolExecutor(clients + len(changes)) as pool:
        calls = [pool.submit(client, port, texts[first::clients], done) for first in range(clients)]
        commands = []
        for tenth in range(1, 11):
            while len(done) < tenth * len(texts) // 10 and not all(call.done() for call in calls):
                sleep(0.1)
            memory.append(server.memory_info().rss / 1e9)
            if command := changes.get(tenth / 10):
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
