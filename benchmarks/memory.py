"""Compares the local runner's memory estimate with the measured peak, on synthetic corpora of several shapes."""

import argparse
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.measure import NLI_SPARK, measure
from benchmarks.posts import generate_posts, write_posts
from nli_spark.runners.memory import GB


def _parquet_writer(count: int, l1s: int, words: int, per_author: int) -> Callable[[Path], Path]:
    def write(folder: Path) -> Path:
        write_posts(generate_posts(count, l1s, words, per_author), folder / "corpus.parquet")
        return folder / "corpus.parquet"

    return write


def _write_wide_csv(folder: Path) -> Path:
    """Write a CSV file in which each essay has forty further columns of text."""
    table = generate_posts(2000, 5, 300, 2)
    for number in range(40):
        table = table.append_column(f"note{number}", table["text"].take(np.roll(np.arange(len(table)), number + 1)))
    pa.csv.write_csv(table, folder / "corpus.csv")
    return folder / "corpus.csv"


SHAPES = {
    "15,000 posts": _parquet_writer(15_000, 20, 15, 25),
    "100,000 posts": _parquet_writer(100_000, 20, 15, 100),
    "5,000 essays": _parquet_writer(5000, 10, 350, 1),
    "100 texts of 40,000 words": _parquet_writer(100, 4, 40_000, 1),
    "200 L1s": _parquet_writer(4000, 200, 100, 2),
    "wide CSV": _write_wide_csv,
}
# `train` must run before `predict`, which uses its model.
JOBS = ["inspect", "train", "evaluate", "evidence", "predict"]


def compare_estimate_with_peak(job: str, corpus: Path, folder: Path, *job_options: str) -> str:
    options: dict[str, list[str | Path]] = {
        "inspect": [],
        "train": ["--model", folder / "model"],
        "predict": ["--model", folder / "model", "--out", folder / "answers.csv"],
    }
    measured = measure(*NLI_SPARK, job, corpus, *options.get(job, ["--out", folder / job]), *job_options)
    match = re.search(r"may take ([\d.]+) GB", measured.output)
    assert match and "Runner: local" in measured.output, measured.output
    estimate = float(match[1]) * GB / 1e9
    return f"{estimate:.2f} / {measured.gigabytes:.2f} = {estimate / measured.gigabytes:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, help="in place of the synthetic ones; other options go to the jobs")
    parser.add_argument("--only", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    arguments, job_options = parser.parse_known_args()
    print(f"| Estimate / peak, in GB | {' | '.join(arguments.only)} |\n" + "|---" * (1 + len(arguments.only)) + "|")
    for name in [arguments.corpus] if arguments.corpus else arguments.shapes:
        with tempfile.TemporaryDirectory() as work:
            corpus = arguments.corpus or SHAPES[name](Path(work))
            cells = [compare_estimate_with_peak(job, corpus, Path(work), *job_options) for job in arguments.only]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
