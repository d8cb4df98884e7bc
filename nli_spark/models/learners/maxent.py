"""Multinomial logistic regression. Newton's method needs a third of the memory of L-BFGS."""

import warnings

from sklearn.linear_model import LogisticRegression

from nli_spark.models.learners.solution import Examples, Solution, class_weights, for_every_class
from nli_spark.models.scorers import Linear
from nli_spark.settings.recipe import Learner


def fit(examples: Examples, learner: Learner, seed: int) -> Solution:
    features, targets = examples.features, examples.targets
    model = LogisticRegression(C=learner.C, solver="newton-cg", max_iter=learner.max_iter, tol=learner.tol)
    with warnings.catch_warnings(action="ignore"):
        model.fit(features, targets, class_weights(targets, learner)[targets].astype(features.dtype))
    # For two classes it gives the log-odds, which are the difference between the two scores.
    share = 0.5 if len(model.coef_) == 1 else 1
    scorer = Linear(for_every_class(share * model.coef_.T), for_every_class(share * model.intercept_.astype(float)))
    return Solution(scorer, "maxent (Newton's method)", model.n_iter_.max() < learner.max_iter)
