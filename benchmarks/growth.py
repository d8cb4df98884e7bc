"""Measures `ngrams` and `train` on Spark with the default heap, on a table and on one ten times as large."""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.enlarge import enlarge
from benchmarks.measure import NLI_SPARK, measure

SCALES = (1, 10)
# The label is the language of the text, so the safeguards against leaks would remove text or stop the job.
_BY_LANGUAGE = ["--column", "l1=language", "--set", "allow=boilerplate,artefacts"]
_TRAIN = ["train", "--recipe", "bykh2012", *_BY_LANGUAGE]
JOBS = {
    "ngrams": (["ngrams", "--out"], SCALES),
    "train": ([*_TRAIN, "--model"], SCALES),
    "best": (["train", "--recipe", "best", *_BY_LANGUAGE, "--model"], SCALES),
    "spark-ml": ([*_TRAIN, "--engine", "spark-ml", "--model"], SCALES[-1:]),
}


def run(job: list[str], table: Path) -> tuple[float, str]:
    """Run a job on Spark, and return its duration in seconds and the remaining cells of its table row."""
    with tempfile.TemporaryDirectory() as work:
        log_settings = {"enabled": "true", "dir": Path(work).as_uri(), "compress": "false", "rolling.enabled": "false"}
        log_options = [
            word for key, value in log_settings.items() for word in ("--set", f"spark.eventLog.{key}={value}")
        ]
        measured = measure(*NLI_SPARK, *job, out := Path(work, "out"), table, "--runner", "spark", *log_options)
        events = map(json.loads, next(Path(work).glob("local-*")).read_text().splitlines())
        tasks = [event["Task Metrics"] for event in events if "Task Metrics" in event]
        if (counts_file := out / "counts.csv").exists():
            ngrams = int(counts_file.read_text().rpartition(",")[2])
        else:
            ngrams = json.loads((out / "model.json").read_bytes())["features"]
    shuffled_gb = sum(task["Shuffle Write Metrics"]["Shuffle Bytes Written"] for task in tasks) / 1e9
    written_gb = sum(task["Output Metrics"]["Bytes Written"] for task in tasks) / 1e9
    sizes = [f"{size:.2f} GB" for size in (measured.gigabytes, measured.driver_gigabytes, shuffled_gb, written_gb)]
    return measured.seconds, " | ".join([f"{ngrams:,}", *sizes])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="a Parquet file with id, text, language and prompt")
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    arguments = parser.parse_args()
    print("| Job | Size | Time | N-grams | Memory | Python driver | Shuffled | Written |\n" + "|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as work:
        for scale in SCALES:
            enlarge(arguments.table, scale, Path(work, f"{scale}.parquet"))
        for name in arguments.only:
            job, scales = JOBS[name]
            for scale in scales:
                seconds, cells = run(job, Path(work, f"{scale}.parquet"))
                print(f"| {name} | {scale}× | {seconds:.0f} s | {cells} |", flush=True)


if __name__ == "__main__":
    main()
