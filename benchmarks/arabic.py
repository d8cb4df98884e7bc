"""Runs the study in docs/arabic.md on the Arabic Learner Corpus's XML files.

Usage: python -m benchmarks.arabic ALC.zip [RECIPE...]
"""

import sys
from statistics import fmean, stdev

import nli_spark

L1S = ["Chinese", "English", "French", "Fulani", "Malay", "Urdu", "Yoruba"]
SEEDS = range(5)
# Unless authors are read from the file names, each text is treated as having a different author.
GROUPINGS = {"by text": {}, "by author": {"read.path_pattern": "{author}_{prompt}_*"}}


def main(corpus: str, *recipes: str) -> None:
    print(f"| Recipe | {' | '.join(f'Folds {name}' for name in GROUPINGS)} |\n|---|---|---|")
    for recipe in recipes or ["best"]:
        print(
            f"| `{recipe}` | {' | '.join(score_recipe(corpus, recipe, grouping) for grouping in GROUPINGS.values())} |",
            flush=True,
        )


def score_recipe(corpus: str, recipe: str, grouping: dict[str, str]) -> str:
    """Return a table cell with the mean accuracy over the seeds, its standard deviation, and the mean macro-F1."""
    settings = {"filter.labels": L1S, "protocol.name": "kfold", "protocol.folds": 10, **grouping}
    runs = [nli_spark.evaluate(corpus, recipe=recipe, settings=settings | {"seed": seed}) for seed in SEEDS]
    accuracies = [100 * run.accuracy for run in runs]
    return f"{fmean(accuracies):.1f} ± {stdev(accuracies):.1f} / {fmean(100 * run.macro_f1 for run in runs):.1f}"


if __name__ == "__main__":
    main(*sys.argv[1:])
