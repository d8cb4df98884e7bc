"""Times the pages of `nli-spark serve` over HTTP, first until their background work is done and then per request."""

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
from benchmarks.server import running_server
from nli_spark.serving.rendering import link

QUERIES = ["por lo *", "*mente", "* de *", "*"]
_REPEATS = 5


def time_page(port: int, address: str, form: dict[str, str] | None = None) -> float:
    """Return the seconds until a page is served, repeating the request while the server replies 202 Accepted."""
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
    l1_pairs = combinations(sorted({row["l1"] for row in rows}), 2)
    index_pages = [
        link("/concordance", q=arguments.queries[0]),
        link("/concordance", q=arguments.item, match="evidence"),
    ]
    evidence_pages = ["/evidence", *(link("/evidence", l1=l1, against=other_l1) for l1, other_l1 in l1_pairs)]
    searches = [link("/concordance", q=query, sort=sort) for query in arguments.queries for sort in ("", "right")]
    essay = link("/essay", id=rows[0]["id"])
    views = ["/results", essay, *evidence_pages[:2], index_pages[1], *searches]
    with tempfile.TemporaryDirectory() as work:
        measure(*NLI_SPARK, "evaluate", arguments.table, "--out", results := Path(work, "results"))
        measure(*NLI_SPARK, "train", arguments.table, "--model", model := Path(work, "model"))
        started = monotonic()
        with running_server("--model", model, "--results", results) as (_, port):
            print(f"The server starts in {monotonic() - started:.0f} s.")
            for name, addresses in {
                "indexes": index_pages,
                "evidence": evidence_pages,
                "model of one fold": [essay],
            }.items():
                print(f"Then the {name}: {sum(time_page(port, address) for address in addresses):.0f} s.")
            print(f"| Request | Seconds, the median of {_REPEATS} |\n|---|---|")
            for address, form in [*((view, None) for view in views), ("/try", {"text": rows[0]["text"]})]:
                print(f"| `{address}` | {median(time_page(port, address, form) for _ in range(_REPEATS)):.2f} |")


if __name__ == "__main__":
    main()
