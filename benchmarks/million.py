"""Measures the main jobs on Spark, on a million synthetic posts and on a tenth as many."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.measure import NLI_SPARK, Measurement, measure
from benchmarks.posts import generate_posts, write_posts

# The output path is appended to each command that has options. `train` must run before `predict`.
JOBS = {
    "inspect": ["inspect"],
    "train": ["train", "--model"],
    "evaluate": ["evaluate", "--by", "author", "--out"],
    "evidence": ["evidence", "--out"],
    "predict": ["predict", "--out"],
}


def run(name: str, folder: Path) -> Measurement:
    job, *options = JOBS[name]
    output = [folder / name] if options else []
    model: list[str | Path] = ["--model", folder / "train"] if job == "predict" else []
    return measure(*NLI_SPARK, job, folder / "posts.parquet", *options, *output, *model, "--runner", "spark")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--posts", type=int, default=1_000_000)
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    arguments = parser.parse_args()
    sizes = [arguments.posts // 10, arguments.posts]
    print(f"| Job | {sizes[0]:,} posts | Driver's Python | {sizes[1]:,} posts | Driver's Python | Ratio |")
    print("|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as work:
        folders = [Path(work, str(size)) for size in sizes]
        for size, folder in zip(sizes, folders, strict=True):
            folder.mkdir()
            write_posts(generate_posts(size), folder / "posts.parquet")
        for name in arguments.only:
            small, large = (run(name, folder) for folder in folders)
            cells = " | ".join(f"{measured} | {measured.driver_gigabytes:.2f} GB" for measured in (small, large))
            print(f"| `{name}` | {cells} | {large.seconds / small.seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
