"""Checks that a peer's results agree with ours.

Each check takes our output folder and the peer's. It returns a summary of the agreement, or exits if they disagree.
"""

import csv
import json
import pickle
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy import sparse

from nli_spark import load_model, load_vectors

# Small differences are allowed, because the solvers stop within a tolerance and visit the rows in different orders.
MIN_PREDICTION_AGREEMENT = 0.999
MAX_ACCURACY_GAP = 0.005


def _require(condition: bool, description: str) -> str:
    if not condition:
        raise SystemExit(f"The results disagree. Expected: {description}")
    return description


def _require_same_vectors(ours: Path, n_max: int, ngrams: list[str], matrix: sparse.csr_array) -> str:
    our_ngrams = pq.read_table(ours / "ngrams.parquet").filter(pc.field("n") <= n_max)
    column_by_ngram = dict(zip(our_ngrams["ngram"].to_pylist(), our_ngrams["index"].to_pylist(), strict=True))
    _require(sorted(column_by_ngram) == sorted(ngrams), "the same n-grams")
    differences = load_vectors(ours).matrix[:, [column_by_ngram[ngram] for ngram in ngrams]] != matrix
    return _require(not differences.nnz, f"{len(ngrams):,} n-grams and all vectors equal")


def count_vectorizer(ours: Path, theirs: Path) -> str:
    ngrams = pq.read_table(theirs / "ngrams.parquet")["ngram"].to_pylist()
    return _require_same_vectors(ours, 10, ngrams, sparse.load_npz(theirs / "vectors.npz"))


def spark_ml(ours: Path, theirs: Path) -> str:
    (ngrams,) = pq.read_table(theirs / "model" / "data")["vocabulary"].to_pylist()
    matrix, ids, _ = load_vectors(theirs)
    return _require_same_vectors(ours, 5, ngrams, matrix[np.argsort(ids)])


def sweep(ours: Path, theirs: Path) -> str:
    expected = {(split, n): scores for split, n, *scores in json.loads((theirs / "results.json").read_bytes())}
    rows = {(row["split"], int(row["n_max"])): row for row in _read_sorted_rows(ours / "results.csv")}
    counts = {key: int(row["features"]) for key, row in rows.items()}
    _require(counts == {key: features for key, (features, _) in expected.items()}, "the same numbers of features")
    gap = max(abs(float(row["accuracy"]) - expected[key][1]) for key, row in rows.items())
    return _require(gap <= MAX_ACCURACY_GAP, f"{len(rows)} feature counts equal, accuracies within {gap:.2%}")


def train(ours: Path, theirs: Path) -> str:
    model, pipeline = load_model(ours), pickle.loads((theirs / "model.pickle").read_bytes())
    vocabulary = model.learned.vocabularies["word"]
    ngrams = set(map(vocabulary.spell, range(len(vocabulary))))
    return _require(ngrams == pipeline[0].vocabulary_.keys(), f"{len(ngrams):,} features equal")


def predict(ours: Path, theirs: Path) -> str:
    our_predictions, their_predictions = (
        [row["predicted"] for row in _read_sorted_rows(folder / "predictions.csv", by="id")]
        for folder in (ours, theirs)
    )
    agreement = float(np.mean(np.array(our_predictions) == np.array(their_predictions)))
    return _require(agreement >= MIN_PREDICTION_AGREEMENT, f"{agreement:.2%} of {len(our_predictions):,} answers equal")


def runners(local: Path, spark: Path) -> str:
    """Check that the local runner and the Spark runner wrote the same tables and arrays."""

    def contents(folder: Path) -> list[object]:
        files = sorted(
            (path for suffix in ("csv", "npy") for path in folder.rglob(f"*.{suffix}")), key=lambda file: file.name
        )
        tables = (pq.read_table(path).combine_chunks() for path in sorted(folder.glob("*.parquet")))
        return [*(path.read_bytes() for path in files), *(table.columns for table in tables)]

    markers = [path for path in (spark / "run.json", spark / "model.json") if path.exists()]
    joined_levels = [json.loads(marker.read_bytes())["joined_levels"] for marker in markers]
    return _require(contents(local) == contents(spark), "the runners' outputs equal") + "".join(
        f", with {levels} levels joined" for levels in joined_levels
    )


def _read_sorted_rows(path: Path, by: str = "split") -> list[dict[str, str]]:
    return sorted(csv.DictReader(path.read_text().splitlines()), key=lambda row: row[by])
