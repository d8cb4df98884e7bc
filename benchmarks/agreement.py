"""Checks that a peer has found what we have. Each takes our output folder and the peer's, and says what it saw."""

import csv
import json
import pickle
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy import sparse

from nli_spark import load_model, load_vectors

# The solvers stop within a tolerance, and visit the rows in different orders.
LEAST_SHARED_ANSWERS = 0.999
MOST_ACCURACY_GAP = 0.005


def _require(holds: bool, what: str) -> str:
    if not holds:
        raise SystemExit(f"The results disagree. Expected: {what}")
    return what


def _same_vectors(ours: Path, n_max: int, ngrams: list[str], matrix: sparse.csr_array) -> str:
    found = pq.read_table(ours / "ngrams.parquet").filter(pc.field("n") <= n_max)
    column = dict(zip(found["ngram"].to_pylist(), found["index"].to_pylist(), strict=True))
    _require(sorted(column) == sorted(ngrams), "the same n-grams")
    differences = load_vectors(ours).matrix[:, [column[ngram] for ngram in ngrams]] != matrix
    return _require(not differences.nnz, f"{len(ngrams):,} n-grams and all vectors equal")


def count_vectorizer(ours: Path, theirs: Path) -> str:
    ngrams = pq.read_table(theirs / "ngrams.parquet")["ngram"].to_pylist()
    return _same_vectors(ours, 10, ngrams, sparse.load_npz(theirs / "vectors.npz"))


def spark_ml(ours: Path, theirs: Path) -> str:
    (ngrams,) = pq.read_table(theirs / "model" / "data")["vocabulary"].to_pylist()
    matrix, ids, _ = load_vectors(theirs)
    return _same_vectors(ours, 5, ngrams, matrix[np.argsort(ids)])


def sweep(ours: Path, theirs: Path) -> str:
    expected = {(split, n): scores for split, n, *scores in json.loads((theirs / "results.json").read_bytes())}
    rows = {(row["split"], int(row["n_max"])): row for row in _rows(ours / "results.csv")}
    counts = {key: int(row["features"]) for key, row in rows.items()}
    _require(counts == {key: features for key, (features, _) in expected.items()}, "the same numbers of features")
    gap = max(abs(float(row["accuracy"]) - expected[key][1]) for key, row in rows.items())
    return _require(gap <= MOST_ACCURACY_GAP, f"{len(rows)} feature counts equal, accuracies within {gap:.2%}")


def train(ours: Path, theirs: Path) -> str:
    model, pipeline = load_model(ours), pickle.loads((theirs / "model.pickle").read_bytes())
    vocabulary = model.learned.vocabularies["word"]
    ngrams = set(map(vocabulary.spell, range(len(vocabulary))))
    return _require(ngrams == pipeline[0].vocabulary_.keys(), f"{len(ngrams):,} features equal")


def predict(ours: Path, theirs: Path) -> str:
    first, second = ([row["predicted"] for row in _rows(one / "predictions.csv", by="id")] for one in (ours, theirs))
    share = float(np.mean(np.array(first) == np.array(second)))
    return _require(share >= LEAST_SHARED_ANSWERS, f"{share:.2%} of {len(first):,} answers equal")


def runners(local: Path, spark: Path) -> str:
    """Whatever the job was, its tables and arrays are the same on both."""

    def contents(folder: Path) -> list[object]:
        files = sorted(
            (path for kind in ("csv", "npy") for path in folder.rglob(f"*.{kind}")), key=lambda one: one.name
        )
        tables = (pq.read_table(path).combine_chunks() for path in sorted(folder.glob("*.parquet")))
        return [*(path.read_bytes() for path in files), *(table.columns for table in tables)]

    markers = [path for path in (spark / "run.json", spark / "model.json") if path.exists()]
    joined = [json.loads(marker.read_bytes())["joined_levels"] for marker in markers]
    return _require(contents(local) == contents(spark), "the runners' outputs equal") + "".join(
        f", with {levels} levels joined" for levels in joined
    )


def _rows(path: Path, by: str = "split") -> list[dict[str, str]]:
    return sorted(csv.DictReader(path.read_text().splitlines()), key=lambda row: row[by])
