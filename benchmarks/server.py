"""Runs `nli-spark serve` for a benchmark."""

import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.measure import NLI_SPARK


@contextmanager
def served(*options: str | Path) -> Iterator[tuple[psutil.Process, int]]:
    """The process and its port, once it listens."""
    server = psutil.Popen([*NLI_SPARK, "serve", *map(str, options), "--port", "0"], stdout=subprocess.PIPE, text=True)
    try:
        port = next(int(found[1]) for line in server.stdout if (found := re.search(r"http://[\d.]+:(\d+)", line)))
        yield server, port
    finally:
        server.terminate()
        server.wait()
