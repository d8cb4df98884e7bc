"""Runs `nli-spark serve` for a benchmark."""

import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.measure import NLI_SPARK


@contextmanager
def running_server(*options: str | Path) -> Iterator[tuple[psutil.Process, int]]:
    """Start the server, yield its process and port once it is listening, and stop it on exit."""
    server = psutil.Popen([*NLI_SPARK, "serve", *map(str, options), "--port", "0"], stdout=subprocess.PIPE, text=True)
    try:
        port = next(int(match[1]) for line in server.stdout if (match := re.search(r"http://[\d.]+:(\d+)", line)))
        yield server, port
    finally:
        server.terminate()
        server.wait()
