"""Times the pages of `nli-spark serve` over HTTP: until their slow work is ready, and each view from then on."""

import argparse
import http.client
import json
import tempfile
from http import HTTPStatus
from itertools import combinations
from pathlib import Path
from statistics import median
from time import monotonic
from urllib.parse import urlencode

from benchmarks.measure import NLI_SPARK, measure
from benchmarks.server import served
from nli_spark.serving.rendering import link

QUERIES = ["por lo *", "*mente", "* de *", "*"]
_REPEATS = 5


def seconds_for(port: int, address: str, form: dict[str, str] | None = None) -> float:
    """A page that says to wait is asked for again."""
    started = monotonic()
    connection = http.client.HTTPConnection("127.0.0.1", port)
    while True:
        connection.request("POST" if form else "GET", address, urlencode(form) if form else None)
        response = connection.getresponse()
        response.read()
        if response.status == HTTPStatus.OK:
            return monotonic() - started
        if response.status != HTTPStatus.ACCEPTED:
            raise SystemExit(f"{address} was answered with {response.status}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="JSON Lines with id, text, l1 and author")
    parser.add_argument("--queries", nargs="+", default=QUERIES, help="the defaults suit Spanish")
    parser.add_argument("--item", default="que", help="a word, whose lines are asked for as the evidence links to them")
    arguments = parser.parse_args()
    rows = [json.loads(line) for line in arguments.table.read_bytes().splitlines()]
    pairs = combinations(sorted({row["l1"] for row in rows}), 2)
    indexes = [link("/concordance", q=arguments.queries[0]), link("/concordance", item=arguments.item)]
    evidence = ["/evidence", *(link("/evidence", l1=one, against=other) for one, other in pairs)]
    searches = [link("/concordance", q=query, sort=sort) for query in arguments.queries for sort in ("", "right")]
    views = ["/results", link("/essay", id=rows[0]["id"]), *evidence[:2], indexes[1], *searches]
    with tempfile.TemporaryDirectory() as work:
        measure(*NLI_SPARK, "evaluate", arguments.table, "--out", results := Path(work, "results"))
        measure(*NLI_SPARK, "train", arguments.table, "--model", model := Path(work, "model"))
        started = monotonic()
        with served("--model", model, "--results", results) as (_, port):
            print(f"The server starts in {monotonic() - started:.0f} s.")
            for name, addresses in {"indexes": indexes, "evidence": evidence}.items():
                print(f"Then the {name}: {sum(seconds_for(port, address) for address in addresses):.0f} s.")
            print(f"| Request | Seconds, the median of {_REPEATS} |\n|---|---|")
            for address, form in [*((view, None) for view in views), ("/try", {"text": rows[0]["text"]})]:
                print(f"| `{address}` | {median(seconds_for(port, address, form) for _ in range(_REPEATS)):.2f} |")


if __name__ == "__main__":
    main()
