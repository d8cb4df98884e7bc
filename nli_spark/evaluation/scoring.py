"""Scores the fits of one configuration, one fit per split, against the true labels."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from nli_spark.evaluation import metrics
from nli_spark.evaluation.plan import Plan
from nli_spark.evaluation.results import Scores
from nli_spark.evaluation.significance import LabelledPredictions, confidence_interval
from nli_spark.models.calibration import LengthDiscount, prior_shift
from nli_spark.models.held_out_predictions import pool_evidence, within_author_correlation
from nli_spark.models.recipe import Recipe
from nli_spark.models.systems import RecipeResult


def label_scores(plan: Plan, recipe: Recipe, results: Sequence[RecipeResult]) -> np.ndarray:
    """Return a cases × labels array of scores, as saved models would give them.

    A label that is absent from a split's training rows gets 0 or -inf, so that it is never predicted.
    """
    scores = np.full((len(plan.case_rows), len(plan.labels)), 0.0 if recipe.gives_probabilities else -np.inf)
    for index, (split, result) in enumerate(zip(plan.splits, results, strict=True)):
        split_scores = result.scores(plan.test_set)
        lengths, cases = plan.catalog["length"][split.tests[plan.test_set]], plan.case_ids(split)
        correlation = within_author_correlation(result.held_out, result.shares) if plan.unit == "author" else 1
        if recipe.gives_probabilities:
            labels = [plan.labels[target] for target in result.classes]
            discount = LengthDiscount(result.full_length, recipe.prior, result.shares, labels)
            evidence = pool_evidence(discount.evidence(split_scores, lengths), cases, correlation)
            split_scores = softmax(evidence + discount.log_prior(np.bincount(cases, lengths)), axis=1)
        else:
            split_scores = pool_evidence(split_scores, cases, correlation)
        scores[np.ix_(plan.split_of_case == index, result.classes)] = split_scores
    return scores


def prior_shift_for_fit(plan: Plan, recipe: Recipe, result: RecipeResult) -> np.ndarray:
    """Return the shift in class scores that applies the recipe's prior to one fit."""
    return prior_shift(recipe.prior, result.shares, [plan.labels[target] for target in result.classes])


def summarise(plan: Plan, matrices: list[np.ndarray], predictions: LabelledPredictions) -> Scores:
    """Compute the pooled scores, intervals and baselines from each split's confusion matrix."""
    total_matrix = np.sum(matrices, axis=0)
    # The majority class comes from the training rows, since a baseline must not see the test labels either.
    majority_labels = list(map(plan.majority_class, plan.splits))
    majority = (
        sum(matrix[majority_label].sum() for matrix, majority_label in zip(matrices, majority_labels, strict=True))
        / total_matrix.sum()
    )
    baselines = {"majority": majority, "random": 1 / len(plan.labels)}
    tested_majority = total_matrix.sum(axis=1).max() / total_matrix.sum()
    if tested_majority > majority:
        baselines["tested_majority"] = tested_majority
    return Scores(
        accuracy=metrics.accuracy(total_matrix),
        macro_f1=metrics.macro_f1(total_matrix),
        intervals=predictions.headline_scores().intervals,
        over_splits=metrics.mean_and_sd_over_splits(matrices),
        baselines=baselines,
        labels=plan.labels,
        per_l1=metrics.scores_per_label(total_matrix, plan.labels),
        f1_intervals={label: confidence_interval(predictions.f1, index) for index, label in enumerate(plan.labels)},
        confusion=total_matrix.tolist(),
        other_metrics={name: metric(total_matrix) for name, metric in metrics.OTHER_METRICS.items()},
    )
