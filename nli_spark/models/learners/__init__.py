"""The learners. learner.py says what one does."""

from nli_spark.models.learners import linear_svm, maxent, polynomial_svm, ridge
from nli_spark.models.learners.learner import Learner

# By `learner.kind`. To add a learner, write its module and name its class here.
LEARNERS: dict[str, type[Learner]] = {
    "linear-svm": linear_svm.LinearSvm,
    "maxent": maxent.MaxEnt,
    "polynomial-svm": polynomial_svm.PolynomialSvm,
    "ridge": ridge.Ridge,
}
