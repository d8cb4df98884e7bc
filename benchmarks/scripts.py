"""Cross-validates the scikit-learn counterpart of a recipe, running the folds on all cores.

Usage: python -m benchmarks.scripts RECIPE TABLE.jsonl
"""

import json
import sys
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

_RECURRING = {"binary": True, "min_df": 2}
PIPELINES = {
    "bykh2012": make_pipeline(
        CountVectorizer(ngram_range=(1, 2), token_pattern=r"[^\W_]+(?:'[^\W_]+)*", **_RECURRING),
        LinearSVC(random_state=0),
    ),
    "best": make_pipeline(
        make_union(
            TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\w+|[^\w\s]", lowercase=False, **_RECURRING),
            TfidfVectorizer(ngram_range=(1, 5), analyzer="char", lowercase=False, **_RECURRING),
        ),
        LinearSVC(class_weight="balanced", random_state=0),
    ),
}


def main(recipe: str, table: str) -> None:
    rows = [json.loads(line) for line in Path(table).read_bytes().splitlines()]
    texts, labels, folds = ([row[name] for row in rows] for name in ("text", "l1", "fold"))
    predictions = cross_val_predict(
        PIPELINES[recipe], texts, np.array(labels), groups=folds, cv=LeaveOneGroupOut(), n_jobs=-1
    )
    print(json.dumps([accuracy_score(labels, predictions), f1_score(labels, predictions, average="macro")]))


if __name__ == "__main__":
    main(*sys.argv[1:])
