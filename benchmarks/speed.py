"""Times nli-spark on each runner against its peers, as whole processes, and checks that their results agree."""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import pyarrow.parquet as pq

from benchmarks import agreement
from benchmarks.measure import NLI_SPARK, Measurement, measure

RUNNERS = ("local", "spark")
_BY_PROMPT = ["--recipe", "bykh2012", "--column", "l1=prompt", "--set", "l1.map=false"]
_BY_PROMPT += ["--set", "allow=boilerplate,artefacts"]  # The peers do not clean the texts.
_SWEEP = [
    *("--stream", "word", "--max-n", "5", "--protocol", "random", "--set", "sweep.single_n=false"),
    *("--set", "protocol.train_size=150", "--set", "protocol.test_size=50", "--set", "filter.min_per_l1=300"),
]


@dataclass(frozen=True)
class Comparison:
    """A comparison pairs our command with a peer's. The output path is appended to both."""

    ours: list[str | Path]
    peer: list[str | Path]
    agree: Callable[[Path, Path], str]
    file: str = ""  # This is set if our job writes one file instead of a folder.


def comparisons(table: Path, work: Path) -> dict[str, Comparison]:
    def predict(source: Path) -> Comparison:
        ours: list[str | Path] = ["predict", source, "--model", work / "train/local", "--out"]
        return Comparison(ours, ["predict", source, work / "train/peer"], agreement.predict, "predictions.csv")

    (essay := work / "essay.txt").write_text(pq.read_table(table)["text"][0].as_py())
    return {
        "ngrams": Comparison(["ngrams", table, "--out"], ["count_vectorizer", table], agreement.count_vectorizer),
        "ngrams-5": Comparison(["ngrams", table, "--max-n", "5", "--out"], ["spark_ml", table], agreement.spark_ml),
        "sweep": Comparison(
            ["sweep", table, *_BY_PROMPT, *_SWEEP, "--out"],
            ["sweep", table, work / "sweep/local/splits.csv"],
            agreement.sweep,
        ),
        "train": Comparison(
            ["train", table, *_BY_PROMPT, "--set", "features.ngrams.n_max=5", "--model"],
            ["train", table],
            agreement.train,
        ),
        "predict": predict(table),
        "predict-one": predict(essay),
    }


def run_comparison(comparison: Comparison, folder: Path, runs: int) -> str:
    rounds = []
    for _ in range(runs):
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "peer").mkdir(parents=True)
        ours = [
            measure(*NLI_SPARK, *comparison.ours, folder / name / comparison.file, "--runner", name) for name in RUNNERS
        ]
        rounds.append([measure(sys.executable, "-m", "benchmarks.peers", *comparison.peer, folder / "peer"), *ours])
    (peer_time, peer_cell), *our_summaries = map(_summarize, zip(*rounds, strict=True))
    cells = " | ".join(f"{cell} | {peer_time / seconds:.2f}" for seconds, cell in our_summaries)
    runner_agreement = agreement.runners(*(folder / name for name in RUNNERS))
    return f"{peer_cell} | {cells} | {comparison.agree(folder / 'local', folder / 'peer')}; {runner_agreement}"


def _summarize(runs: tuple[Measurement, ...]) -> tuple[float, str]:
    seconds = median(run.seconds for run in runs)
    return seconds, f"{seconds:.1f} s, {max(run.gigabytes for run in runs):.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="a Parquet file with id, text and prompt")
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--only", nargs="+", help="names from the first column; the two of predict need train")
    arguments = parser.parse_args()
    if not arguments.table.is_file():
        parser.error(f"there is no table at {arguments.table}")
    print("| Work | Peer | Local | Ratio | Spark | Ratio | Agreement |\n" + "|---" * 7 + "|", flush=True)
    with tempfile.TemporaryDirectory() as work:
        for name, comparison in comparisons(arguments.table, Path(work)).items():
            if name in (arguments.only or [name]):
                print(f"| {name} | {run_comparison(comparison, Path(work, name), arguments.runs)} |", flush=True)


if __name__ == "__main__":
    main()
