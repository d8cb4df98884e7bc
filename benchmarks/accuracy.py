"""Scores `evaluate` beside a scikit-learn script of the paper's setting, on tables with a `fold` column."""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from benchmarks.measure import NLI_SPARK, measure


def script_scores(table: Path) -> tuple[float, float]:
    rows = [json.loads(line) for line in table.read_bytes().splitlines()]
    texts, labels, folds = ([row[name] for row in rows] for name in ("text", "l1", "fold"))
    vectorizer = CountVectorizer(binary=True, min_df=2, ngram_range=(1, 2), token_pattern=r"[^\W_]+(?:'[^\W_]+)*")
    pipeline = make_pipeline(vectorizer, LinearSVC(random_state=0))
    predicted = cross_val_predict(pipeline, texts, np.array(labels), groups=folds, cv=LeaveOneGroupOut(), n_jobs=-1)
    return accuracy_score(labels, predicted), f1_score(labels, predicted, average="macro")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="+", help="JSON Lines files")
    print("| Table | bykh2012 | Script |\n|---|---|---|")
    for table in parser.parse_args().tables:
        with tempfile.TemporaryDirectory() as out:
            measure(*NLI_SPARK, "evaluate", table, "--recipe", "bykh2012", "--out", out)
            results = json.loads(Path(out, "results.json").read_bytes())
        pairs = [(results["accuracy"], results["macro_f1"]), script_scores(table)]
        print(f"| {table.stem} | " + " | ".join(f"{100 * one:.1f} / {100 * two:.1f}" for one, two in pairs) + " |")


if __name__ == "__main__":
    main()
