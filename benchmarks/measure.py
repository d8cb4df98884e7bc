"""Measures the time and memory of a command's whole process tree. Usage: python -m benchmarks.measure COMMAND..."""

import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

import psutil

NLI_SPARK = [sys.executable, "-m", "nli_spark"]


@dataclass(frozen=True)
class Measurement:
    """A measurement holds a command's duration, peak memory, exit status and output.

    Resident memory is sampled five times a second. `gigabytes` is the peak of its sum over the process tree, and
    `driver_gigabytes` is the peak of the first process alone.
    """

    seconds: float
    gigabytes: float
    driver_gigabytes: float
    status: int
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.2f} GB"


def measure(*command: str | Path, expect: int | None = 0) -> Measurement:
    started, peak, driver_peak = monotonic(), 0, 0
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=subprocess.STDOUT)
        while True:
            try:
                status = process.wait(0.2)
                break
            except psutil.TimeoutExpired:
                with suppress(psutil.Error):
                    sizes = [member.memory_info().rss for member in [process, *process.children(recursive=True)]]
                    peak, driver_peak = max(peak, sum(sizes)), max(driver_peak, sizes[0])
        output.seek(0)
        measured = Measurement(monotonic() - started, peak / 1e9, driver_peak / 1e9, status, output.read())
    if expect not in (None, status):
        raise SystemExit(f"{' '.join(map(str, command))} exited with {status}:\n{measured.output}")
    return measured


if __name__ == "__main__":
    result = measure(*sys.argv[1:], expect=None)
    print(f"{result.output}exit status {result.status}: {result}")
