"""The classifiers that a recipe can use. learner.py defines their interface."""

from nli_spark.models.learners import linear_svm, maxent, polynomial_svm, ridge
from nli_spark.models.learners.learner import Learner

# Keyed by `learner.kind`. To add a classifier, write its module and register its class here.
LEARNERS: dict[str, type[Learner]] = {
    "linear-svm": linear_svm.LinearSvm,
    "maxent": maxent.MaxEnt,
    "polynomial-svm": polynomial_svm.PolynomialSvm,
    "ridge": ridge.Ridge,
}
