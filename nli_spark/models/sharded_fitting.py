"""Fits, one after another, over vectors that are too many for one task."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
from scipy import sparse

from nli_spark.errors import InputError
from nli_spark.features.encoding import Encoder, Raw, encode
from nli_spark.features.table import ShardedTable
from nli_spark.feedback import progress
from nli_spark.models.fits import Classifier, Fit, FitResult
from nli_spark.models.learners.iterative_ridge import Columns, fit_iteratively
from nli_spark.models.learners.linear_svm import join_separators
from nli_spark.models.learners.solution import Solution, class_weights, classes_to_fit, constant
from nli_spark.models.scorers import Linear
from nli_spark.runners.columns import ml_vectors, opened, parcel
from nli_spark.runners.interface import Rows, Runner

ENTRIES_PER_SLAB = 4_000_000
# The JVM copies a parcel several times in each pass. Large ones would make it spend half the time collecting them.
_ENTRIES_PER_PARCEL = 200_000
_SLABS = pa.schema([("slab", pa.int32()), ("columns", pa.binary())])
_PARCELS = pa.schema([("parcel", pa.binary())])


def run_sharded_fits(
    runner: Runner, table: ShardedTable, targets: np.ndarray, fits: Sequence[Fit], seed: int
) -> list[FitResult]:
    if others := sorted({fit.learner.kind for fit in fits} - {"linear-svm", "maxent", "ridge"}):
        raise InputError(
            f"Spark ML cannot fit a {others[0]}. Use a recipe with linear-svm, maxent or ridge, such as bykh2012 or "
            "best, or pass --engine liblinear."
        )
    results = []
    for number, fit in enumerate(fits):
        progress.stage(f"Fitting on the executors: {number:,} of {len(fits):,}")
        encoders, numbers = table.learn_on(fit.blocks, fit.train), fit.numbers(targets)
        width = sum(encoder.width for encoder in encoders)
        if fit.learner.kind == "ridge":
            slabs = _Slabs.of(table, fit.train, encoders, runner.cores)
            solution = fit_iteratively(slabs, numbers, fit.groups, fit.learner, seed)
        elif numbers.any() and width:
            solution = _with_spark_ml(runner, table, fit, numbers, encoders)
        else:
            solution = constant(width, numbers)
        classifier = Classifier(encoders, solution.scorer)
        scores = {name: _scores(table, rows, classifier) for name, rows in fit.tests.items()}
        results.append(FitResult.of(fit, targets, table, classifier, solution, scores))
    return results


@dataclass(frozen=True)
class _Slabs:
    """The training rows, cut by column. A task then gets and gives only a few numbers for each row.

    Slab i has every `count`-th column from i on, so that frequent and rare ones are shared out evenly.
    """

    slabs: Rows
    count: int
    width: int

    @staticmethod
    def of(table: ShardedTable, rows: np.ndarray, encoders: list[Encoder], cores: int) -> "_Slabs":
        count = cores * math.ceil((1 + table.entries) / ENTRIES_PER_SLAB / cores)
        pieces = table.map(rows, partial(_cut, rows, encoders, count), _SLABS)
        slabs = pieces.map_ranges("slab", count, _stack, _SLABS, count).keep()
        return _Slabs(slabs, count, sum(encoder.width for encoder in encoders))

    def gram_times(self, dual: np.ndarray) -> np.ndarray:
        return self.slabs.total(partial(_gram_times, dual.astype(np.float32)))

    def weights(self, dual: np.ndarray) -> np.ndarray:
        weights = np.zeros((self.width, dual.shape[1]), np.float32)
        for slab, start, own in opened(self.slabs.map(partial(_weights, dual), _PARCELS).collect()["parcel"]):
            weights[slab :: self.count][start : start + len(own)] = own
        return weights


def _cut(
    rows: np.ndarray, encoders: list[Encoder], count: int, docs: np.ndarray, sources: dict[str, Raw]
) -> Iterator[pa.RecordBatch]:
    features, places = encode(encoders, sources), rows.searchsorted(docs)
    # With the columns renumbered slab by slab, one transposition puts each slab's entries together.
    ends = np.cumsum([0, *(len(range(slab, features.shape[1], count)) for slab in range(count))], dtype=np.int32)
    within, slab_of = np.divmod(features.indices, count)
    grouped = sparse.csr_array((features.data, ends[slab_of] + within, features.indptr), features.shape).tocsc()
    pieces = [parcel((places, grouped[:, ends[slab] : ends[slab + 1]].tocsr())) for slab in range(count)]
    yield pa.RecordBatch.from_arrays([np.arange(count), pieces], schema=_SLABS)


def _stack(pieces: pa.Table) -> Iterator[pa.RecordBatch]:
    for slab in np.unique(pieces["slab"].to_numpy()):
        places, matrices = zip(*opened(pieces["columns"].filter(pieces["slab"].to_numpy() == slab)), strict=True)
        columns = sparse.vstack(matrices, format="csr")[np.argsort(np.concatenate(places))].tocsc()
        starts = np.unique([0, *columns.indptr.searchsorted(np.arange(0, columns.nnz, _ENTRIES_PER_PARCEL))])
        for start, end in pairwise([*starts, columns.shape[1]]):
            yield pa.RecordBatch.from_arrays([[slab], [parcel((start, Columns(columns[:, start:end])))]], schema=_SLABS)


def _gram_times(dual: np.ndarray, slabs: pa.RecordBatch) -> np.ndarray:
    return np.asarray(sum(columns.gram_times(dual) for _, columns in opened(slabs["columns"])), float)


def _weights(dual: np.ndarray, slabs: pa.RecordBatch) -> pa.RecordBatch:
    pieces = zip(slabs["slab"].to_pylist(), opened(slabs["columns"]), strict=True)
    parcels = [parcel((slab, start, columns.weights(dual))) for slab, (start, columns) in pieces]
    return pa.RecordBatch.from_arrays([parcels], schema=_PARCELS)


def _with_spark_ml(
    runner: Runner, table: ShardedTable, fit: Fit, numbers: np.ndarray, encoders: list[Encoder]
) -> Solution:
    spark = runner.spark("Spark ML")
    from nli_spark.runners.spark import spark_ml

    def convert(docs: np.ndarray, sources: dict[str, Raw]) -> Iterator[pa.RecordBatch]:
        features, labels = encode(encoders, sources), numbers[fit.train.searchsorted(docs)].astype(float)
        features.sort_indices()
        yield pa.RecordBatch.from_arrays([labels, ml_vectors(features)], schema=spark_ml.EXAMPLES)

    def solution(lines: spark_ml.Lines) -> Solution:
        return Solution(Linear(*lines[:2]), f"{fit.learner.kind} (Spark ML)", lines[2])

    examples = spark.spread(table.map(fit.train, convert, spark_ml.EXAMPLES))
    weights, width = class_weights(numbers, fit.learner), sum(encoder.width for encoder in encoders)
    if fit.learner.kind == "maxent":
        return solution(spark_ml.logistic_regression(examples, numbers, weights, fit.learner))
    lines = (
        spark_ml.separate(examples, width, numbers, one, float(weights[one]), fit.learner)
        for one in classes_to_fit(numbers)
    )
    return join_separators(list(map(solution, lines)))


def _scores(table: ShardedTable, rows: np.ndarray, classifier: Classifier) -> np.ndarray:
    def score(docs: np.ndarray, sources: dict[str, Raw]) -> Iterator[pa.RecordBatch]:
        yield pa.RecordBatch.from_arrays([[parcel((docs, classifier.scores(sources)))]], schema=_PARCELS)

    docs, scores = map(np.concatenate, zip(*opened(table.map(rows, score, _PARCELS).collect()["parcel"]), strict=True))
    order = np.argsort(docs)
    return scores[order[docs[order].searchsorted(rows)]]
