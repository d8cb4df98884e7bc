"""Measures `ngrams` and `train` on Spark, with the default heap, on 1 and 10 times a table."""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.enlarge import enlarge
from benchmarks.measure import NLI_SPARK, measure

TIMES = (1, 10)
_TRAIN = ["train", "--recipe", "bykh2012", "--column", "l1=language"]
JOBS = {
    "ngrams": (["ngrams", "--out"], TIMES),
    "train": ([*_TRAIN, "--model"], TIMES),
    "best": (["train", "--recipe", "best", "--column", "l1=language", "--model"], TIMES),
    "spark-ml": ([*_TRAIN, "--engine", "spark-ml", "--model"], TIMES[-1:]),
}


def run(job: list[str], table: Path) -> tuple[float, str]:
    """Its seconds, and its other cells."""
    with tempfile.TemporaryDirectory() as work:
        log = {"enabled": "true", "dir": Path(work).as_uri(), "compress": "false", "rolling.enabled": "false"}
        logging = [word for key, value in log.items() for word in ("--set", f"spark.eventLog.{key}={value}")]
        measured = measure(*NLI_SPARK, *job, out := Path(work, "out"), table, "--runner", "spark", *logging)
        events = map(json.loads, next(Path(work).glob("local-*")).read_text().splitlines())
        tasks = [event["Task Metrics"] for event in events if "Task Metrics" in event]
        if (counts := out / "counts.csv").exists():
            ngrams = int(counts.read_text().rpartition(",")[2])
        else:
            ngrams = json.loads((out / "model.json").read_bytes())["features"]
    shuffled = sum(task["Shuffle Write Metrics"]["Shuffle Bytes Written"] for task in tasks) / 1e9
    written = sum(task["Output Metrics"]["Bytes Written"] for task in tasks) / 1e9
    sizes = [f"{size:.2f} GB" for size in (measured.gigabytes, measured.driver_gigabytes, shuffled, written)]
    return measured.seconds, " | ".join([f"{ngrams:,}", *sizes])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="a Parquet file with id, text, language and prompt")
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    arguments = parser.parse_args()
    print("| Job | Size | Time | N-grams | Memory | Python driver | Shuffled | Written |\n" + "|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as work:
        for times in TIMES:
            enlarge(arguments.table, times, Path(work, f"{times}.parquet"))
        for name in arguments.only:
            job, sizes = JOBS[name]
            for times in sizes:
                seconds, cells = run(job, Path(work, f"{times}.parquet"))
                print(f"| {name} | {times}× | {seconds:.0f} s | {cells} |", flush=True)


if __name__ == "__main__":
    main()
