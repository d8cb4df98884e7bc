"""Compares a recipe with its scikit-learn counterpart on tables with a `fold` column, timing whole processes."""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from statistics import fmean

from benchmarks.measure import NLI_SPARK, measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="+", help="JSON Lines files")
    parser.add_argument("--recipe", choices=["best", "bykh2012"], default="best")
    arguments, scores = parser.parse_args(), []
    print(f"| Table | `{arguments.recipe}` | Script | Ours | The script's | Ratio | ECE |\n" + "|---" * 7 + "|")
    for table in arguments.tables:
        with tempfile.TemporaryDirectory() as out:
            ours = measure(*NLI_SPARK, "evaluate", table, "--recipe", arguments.recipe, "--out", out)
            results = json.loads(Path(out, "results.json").read_bytes())
        script = measure(sys.executable, "-m", "benchmarks.scripts", arguments.recipe, table)
        scores.append([results["accuracy"], results["macro_f1"], *json.loads(script.output.splitlines()[-1])])
        ratio = script.seconds / ours.seconds
        ece = f"{results['calibration']['ece_with_training_prior']:.3f}" if "calibration" in results else ""
        print(
            f"| `{table.stem}` | {_format_scores(scores[-1])} | {ours} | {script} | {ratio:.2f} | {ece} |",
            flush=True,
        )
    print(f"| Mean | {_format_scores(list(map(fmean, zip(*scores, strict=True))))} | | | | |")


def _format_scores(scores: list[float]) -> str:
    """Format our accuracy and macro-F1, and then the script's, as two table cells."""
    return "{:.1f} / {:.1f} | {:.1f} / {:.1f}".format(*(100 * score for score in scores))


if __name__ == "__main__":
    main()
