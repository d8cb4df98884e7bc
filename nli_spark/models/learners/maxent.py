"""Multinomial logistic regression. Newton's method needs a third of the memory of L-BFGS."""

import warnings
from typing import ClassVar

from nli_spark.models.learners.learner import Learner
from nli_spark.models.learners.sharded import ShardedExamples
from nli_spark.models.learners.solution import Examples, Solution, expand_to_all_classes
from nli_spark.models.scorers import LinearScorer


class MaxEnt(Learner):
    """Multinomial logistic regression, fitted by scikit-learn or, on shards, by Spark ML."""

    own_keys: ClassVar = {"C", "max_iter", "tol", "balanced"}
    has_probabilities = True
    can_fit_shards = True

    def fit(self, examples: Examples, seed: int) -> Solution:
        from sklearn.linear_model import LogisticRegression

        features, targets = examples.matrix.tocsr(), examples.targets
        model = LogisticRegression(C=self.C, solver="newton-cg", max_iter=self.max_iter, tol=self.tol)
        with warnings.catch_warnings(action="ignore"):
            model.fit(features, targets, self.class_weights(targets)[targets].astype(features.dtype))
        # For two classes scikit-learn gives the log-odds, which are the difference between the two scores.
        scale = 0.5 if len(model.coef_) == 1 else 1
        scorer = LinearScorer(
            expand_to_all_classes(scale * model.coef_.T), expand_to_all_classes(scale * model.intercept_.astype(float))
        )
        return Solution(scorer, "maxent (Newton's method)", model.n_iter_.max() < self.max_iter)

    def fit_shards(self, examples: ShardedExamples, seed: int) -> Solution:
        from nli_spark.runners.spark.spark_ml import fit_logistic_regression

        weights = self.class_weights(examples.targets)
        fitted = fit_logistic_regression(examples.to_spark_ml(), examples.targets, weights, self)
        return Solution(LinearScorer(fitted.weights, fitted.intercepts), "maxent (Spark ML)", fitted.converged)

    def display_name(self, solvers: str) -> str:
        return "multinomial logistic regression"
