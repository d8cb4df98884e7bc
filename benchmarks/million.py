"""Measures the main jobs on Spark, by default on 100,000 synthetic posts and on a million."""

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
    parser.add_argument("--posts", type=int, nargs="+", default=[100_000, 1_000_000], help="one size or more")
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    arguments = parser.parse_args()
    sizes = sorted(arguments.posts)
    header = ["Job", *(f"{size:,} posts" for size in sizes)]
    header += ["Ratio of times", "Driver's bytes for each added post"] if sizes[1:] else []
    print(f"| {' | '.join(header)} |\n" + "|---" * len(header) + "|")
    with tempfile.TemporaryDirectory() as work:
        folders = [Path(work, str(size)) for size in sizes]
        for size, folder in zip(sizes, folders, strict=True):
            folder.mkdir()
            write_posts(generate_posts(size), folder / "posts.parquet")
        for name in arguments.only:
            runs = [run(name, folder) for folder in folders]
            cells = [f"{measured}, {measured.driver_gigabytes:.2f} GB" for measured in runs]
            if sizes[1:]:
                growth = 1e9 * (runs[-1].driver_gigabytes - runs[0].driver_gigabytes) / (sizes[-1] - sizes[0])
                cells += [f"{runs[-1].seconds / runs[0].seconds:.1f}", f"{growth:,.0f}"]
            print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
