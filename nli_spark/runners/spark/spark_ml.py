"""Spark ML's solvers, over examples of (label, features) that never reach the driver.

LIBLINEAR minimises |w|²/2 + C × the summed loss, and Spark ML regParam × |w|²/2 + the mean loss. They agree when
regParam is 1 / (C × the rows' total weight), with no standardisation. Spark ML's hinge loss is not squared.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.ml.classification import LinearSVC, LogisticRegression
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from scipy import sparse

from nli_spark.runners.columns import ML_EXAMPLES_SCHEMA, ml_vectors
from nli_spark.runners.spark.rows import SparkRows
from nli_spark.settings.learner import ClassifierSettings

_CONDITIONING_VALUE, _CONDITIONING_VARIANCE = 1e7, 0.1


class LinearFit(NamedTuple):
    """The weights and intercepts of a fitted linear model, and whether its solver converged."""

    weights: np.ndarray  # features × scores
    intercepts: np.ndarray
    converged: bool


def fit_one_vs_rest_svm(
    examples: SparkRows, n_features: int, targets: np.ndarray, target: int, weight: float, learner: ClassifierSettings
) -> LinearFit:
    """Fit a linear SVM for the class `target` against the rest, giving that class's rows the weight `weight`."""
    is_target = F.col("label") == target
    total_weight = float(np.where(targets == target, weight, 1).sum())
    weights = F.when(is_target, weight).otherwise(1.0).alias("weight")
    binary = examples.frame.select("features", is_target.cast("double").alias("label"), weights)
    model = LinearSVC(**_solver_params(learner, total_weight)).fit(
        binary.unionByName(_conditioning_row(examples, n_features, total_weight))
    )
    converged = model.summary().totalIterations < learner.max_iter
    return LinearFit(model.coefficients.toArray()[:, None], np.array([model.intercept]), converged)


def fit_logistic_regression(
    examples: SparkRows, targets: np.ndarray, class_weights: np.ndarray, learner: ClassifierSettings
) -> LinearFit:
    weighted = examples.frame.withColumn("weight", F.lit(class_weights.tolist())[F.col("label").cast("int")])
    # For two classes scikit-learn penalises the difference of their weights, which costs twice as much.
    total_weight = float(class_weights[targets].sum()) / (2 if len(class_weights) == 2 else 1)
    model = LogisticRegression(family="multinomial", **_solver_params(learner, total_weight)).fit(weighted)
    converged = model.summary.totalIterations < learner.max_iter
    return LinearFit(model.coefficientMatrix.toArray().T, model.interceptVector.toArray(), converged)


def _conditioning_row(examples: SparkRows, n_features: int, total_weight: float) -> DataFrame:
    """Return a synthetic row that raises every column's variance, and has too little weight to move the solution.

    Even with standardisation off, Spark ML's solver divides each column by its standard deviation. That inflates rare
    n-grams, and the solver then needs thousands of iterations rather than about a hundred. The row is for the SVM only:
    in logistic regression its loss would overflow.
    """

    def make_row(_: pa.RecordBatch) -> pa.RecordBatch:
        features = ml_vectors(sparse.csr_array(np.full((1, n_features), _CONDITIONING_VALUE)))
        return pa.RecordBatch.from_arrays([[0.0], features], schema=ML_EXAMPLES_SCHEMA)

    extra_row = (
        examples.with_frame(examples.workspace.spark.range(1, numPartitions=1)).map(make_row, ML_EXAMPLES_SCHEMA).frame
    )
    return extra_row.withColumn("weight", F.lit(_CONDITIONING_VARIANCE * total_weight / _CONDITIONING_VALUE**2))


def _solver_params(learner: ClassifierSettings, total_weight: float) -> dict[str, Any]:
    return {
        "regParam": 1 / (learner.C * total_weight),
        "standardization": False,
        "weightCol": "weight",
        "maxIter": learner.max_iter,
        "tol": learner.tol,
    }
