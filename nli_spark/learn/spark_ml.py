"""Fits with Spark ML, one after another, over vectors that never reach the driver.

LIBLINEAR minimises |w|²/2 + C × the summed loss, and Spark ML regParam × |w|²/2 + the mean loss. They agree when
regParam is 1 / (C × the rows' total weight), with no standardisation. Spark ML's hinge loss is not squared.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
from pyspark.ml.classification import LinearSVC, LogisticRegression
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DoubleType, StructField, StructType
from scipy import sparse

from nli_spark import progress
from nli_spark.errors import InputError
from nli_spark.features.encoding import Encoder, Raw, encode
from nli_spark.features.spark_table import SparkTable
from nli_spark.features.vectors import as_ml_vectors
from nli_spark.learn.fits import Classifier, Fit, Fitted
from nli_spark.learn.learners import Solution, class_weights, classes_to_fit, constant, join_separators
from nli_spark.learn.scorers import Linear
from nli_spark.recipe import Learner

_EXAMPLES = StructType([StructField("label", DoubleType()), StructField("features", VectorUDT())])
_BALLAST_VALUE, _BALLAST_VARIANCE = 1e7, 0.1


def run_spark_ml_fits(table: SparkTable, targets: np.ndarray, fits: Sequence[Fit]) -> list[Fitted]:
    if any(fit.learner.kind == "polynomial-svm" for fit in fits):
        raise InputError(
            "Spark ML cannot fit a polynomial SVM. Use a recipe with linear-svm, maxent or ridge, such as bykh2012 or "
            "best, or pass --engine liblinear."
        )
    fitted = []
    for number, fit in enumerate(fits):
        progress.stage(f"Fitting with Spark ML: {number:,} of {len(fits):,}")
        fitted.append(_fit(table, targets, fit))
    return fitted


def _fit(table: SparkTable, targets: np.ndarray, fit: Fit) -> Fitted:
    classes, numbers = np.unique(targets[fit.train], return_inverse=True)
    encoders = [table.learn_on(block, fit.train) for block in fit.blocks]
    width, learner = sum(encoder.width for encoder in encoders), fit.learner.without_gram_matrix
    if len(classes) == 1 or not width:
        solution = constant(width, numbers)
    else:
        examples = _examples(table, fit.train, classes.searchsorted(targets), encoders)
        is_maxent = learner.kind == "maxent"
        solution = _maxent(examples, numbers, learner) if is_maxent else _svm(examples, width, numbers, learner)
    classifier = Classifier(encoders, solution.scorer)
    scores = {name: _scores(table, rows, classifier) for name, rows in fit.tests.items()}
    widths = list(map(table.widths, encoders))
    return Fitted(classes, scores, widths, solution.converged, None if fit.tests else classifier)


def _examples(table: SparkTable, rows: np.ndarray, labels: np.ndarray, encoders: list[Encoder]) -> DataFrame:
    def convert(docs: np.ndarray, sources: dict[str, Raw]) -> pa.RecordBatch:
        features = encode(encoders, sources)
        features.sort_indices()
        return pa.record_batch({"label": labels[docs].astype(float), "features": as_ml_vectors(features)})

    return table.map(rows, convert, _EXAMPLES)


def _with_ballast(examples: DataFrame, width: int, total_weight: float) -> DataFrame:
    """Adds a row that raises every column's variance, and weighs too little to move the solution.

    Even with standardisation off, Spark ML's solver works on columns divided by their deviation. That blows rare
    n-grams up, and it then needs thousands of iterations rather than about a hundred. It is for the SVM alone:
    in logistic regression this row's loss would overflow.
    """

    def row(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        features = as_ml_vectors(sparse.csr_array(np.full((1, width), _BALLAST_VALUE)))
        return (pa.record_batch({"label": [0.0], "features": features}) for _ in batches)

    ballast = examples.sparkSession.range(1, numPartitions=1).mapInArrow(row, _EXAMPLES)
    weight = _BALLAST_VARIANCE * total_weight / _BALLAST_VALUE**2
    return examples.unionByName(ballast.withColumn("weight", F.lit(weight)))


def _options(learner: Learner, total_weight: float) -> dict:
    return {
        "regParam": 1 / (learner.C * total_weight),
        "standardization": False,
        "weightCol": "weight",
        "maxIter": learner.max_iter,
        "tol": learner.tol,
    }


def _svm(examples: DataFrame, width: int, targets: np.ndarray, learner: Learner) -> Solution:
    weights, lines = class_weights(targets, learner).tolist(), []
    for one in classes_to_fit(len(weights)):
        is_it = F.col("label") == one
        weight = F.when(is_it, weights[one]).otherwise(1.0)
        binary = examples.select("features", is_it.cast("double").alias("label"), weight.alias("weight"))
        total = float(np.where(targets == one, weights[one], 1).sum())
        model = LinearSVC(**_options(learner, total)).fit(_with_ballast(binary, width, total))
        line = Linear(model.coefficients.toArray()[:, None], np.array([model.intercept]))
        lines.append(Solution(line, model.summary().totalIterations < learner.max_iter))
    return join_separators(lines)


def _maxent(examples: DataFrame, targets: np.ndarray, learner: Learner) -> Solution:
    weights = class_weights(targets, learner)
    weighted = examples.withColumn("weight", F.lit(weights.tolist())[F.col("label").cast("int")])
    # For two classes scikit-learn penalises the difference of their weights, which costs twice as much.
    total = float(weights[targets].sum()) / (2 if len(weights) == 2 else 1)
    model = LogisticRegression(family="multinomial", **_options(learner, total)).fit(weighted)
    scorer = Linear(model.coefficientMatrix.toArray().T, model.interceptVector.toArray())
    return Solution(scorer, model.summary.totalIterations < learner.max_iter)


def _scores(table: SparkTable, rows: np.ndarray, classifier: Classifier) -> np.ndarray:
    def score(docs: np.ndarray, sources: dict[str, Raw]) -> pa.RecordBatch:
        return pa.record_batch(
            {"doc": docs, "scores": pa.array(list(classifier.scores(sources)), pa.list_(pa.float64()))}
        )

    found = table.map(rows, score, "doc int, scores array<double>").toArrow().sort_by("doc")
    return np.stack(found["scores"].to_numpy())[found["doc"].to_numpy().searchsorted(rows)]
