"""Evaluates one recipe, or compares several systems, under one protocol."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from nli_spark.corpus.groups import resolve_authors
from nli_spark.corpus.levels import encode_bands, quantile_bands
from nli_spark.corpus.strings import Strings
from nli_spark.errors import InputError, plural
from nli_spark.evaluation import metrics
from nli_spark.evaluation.plan import Plan
from nli_spark.evaluation.results import (
    CalibrationScores,
    CandidateCoverage,
    ProtocolUsed,
    Results,
    SplitScores,
    SubgroupScores,
    System,
)
from nli_spark.evaluation.scoring import label_scores, prior_shift_for_fit, summarise
from nli_spark.evaluation.significance import confidence_interval, paired_tests
from nli_spark.evaluation.splits import CROSS_CORPUS
from nli_spark.evaluation.tree import cluster_l1s, confused_pairs
from nli_spark.features.blocks.ngrams import MinedBlock
from nli_spark.feedback.journal import Journal
from nli_spark.inference.shares import count_by_author, estimate_proportions
from nli_spark.models.calibration import describe_prior, prior_shares
from nli_spark.models.model import NO_HELD_OUT_PREDICTIONS
from nli_spark.models.prediction_table import format_candidates
from nli_spark.models.recipe import DIGEST_LENGTH, Recipe
from nli_spark.models.scoring import argsort_descending
from nli_spark.models.training import FittedRecipe, chosen_hyperparameters, feature_counts
from nli_spark.readers.numbers import as_number
from nli_spark.settings.study import DecisionOptions

_N_LENGTH_BANDS = 4


@dataclass(frozen=True)
class Evaluation:
    """The result of an evaluation. Its scores are those of the first recipe.

    `results`, `predictions` and `splits` hold the contents of the files of those names.
    """

    accuracy: float
    macro_f1: float
    scores: Results = field(repr=False)
    prediction_table: pa.Table = field(repr=False)
    split_table: pa.Table = field(repr=False)
    record: dict[str, Any] = field(repr=False)
    evidence: Any = field(default=None, repr=False)

    @cached_property
    def results(self) -> dict[str, Any]:
        return self.scores.as_json()

    @cached_property
    def predictions(self) -> list[dict[str, Any]]:
        return self.prediction_table.to_pylist()

    @cached_property
    def splits(self) -> list[dict[str, str]]:
        return self.split_table.to_pylist()


def check_recipes(plan: Plan, recipes: Sequence[Recipe], journal: Journal) -> None:
    """Reject an invalid prior, or a recipe that was selected on the test texts, before any work starts."""
    test_digests = plan.catalog["digest"][np.unique(plan.test_rows)]
    for recipe in recipes:
        prior_shares(recipe.prior, np.ones(len(plan.labels)), plan.labels)
        chosen_on = set(recipe.chosen_on)
        if chosen_on and (n_seen := sum(digest[:DIGEST_LENGTH] in chosen_on for digest in test_digests)):
            journal.refuse(
                "development-score",
                f"The recipe {recipe.name} was chosen on {n_seen:,} of the {plural(len(test_digests), 'test text')}, "
                "so its score would be too optimistic (a development score). Test on the rows that `select` left out: "
                "pass its split.json to --split.",
            )


def compare(
    plan: Plan,
    fitted: Sequence[FittedRecipe],
    external_predictions: Mapping[str, np.ndarray],
    decision: DecisionOptions,
) -> tuple[Results, pa.Table]:
    """Score and compare all the systems, and return the results and the table of predictions.

    `external_predictions` maps each external system's name to its predictions for the cases.
    """
    first_fitted = fitted[0]
    scores = {fit.recipe.name: label_scores(plan, fit.recipe, fit.results) for fit in fitted}
    predictions = {name: by_label.argmax(axis=1) for name, by_label in scores.items()} | dict(external_predictions)
    system_scores = [_score_recipe(plan, fit, scores[fit.recipe.name], decision.min_confidence) for fit in fitted]
    system_scores += [_score_external(plan, name, external) for name, external in external_predictions.items()]

    baseline = system_scores[0]
    systems = {baseline.recipe: baseline}
    for system in system_scores[1:]:
        tests = paired_tests(
            plan.labelled_predictions(predictions[system.recipe]),
            plan.labelled_predictions(predictions[baseline.recipe]),
        )
        systems[system.recipe] = system.model_copy(update={"against_first": tests})

    optional_fields: dict[str, Any] = {"recipes": systems} if len(systems) > 1 else {}
    columns = _prediction_columns(
        plan, predictions, scores[baseline.recipe] if first_fitted.recipe.gives_probabilities else None
    )
    if decision.coverage:
        candidate_sets = _candidate_sets(plan, first_fitted, scores[baseline.recipe], decision.coverage)
        covered = candidate_sets[np.arange(len(candidate_sets)), plan.truth].mean()
        optional_fields["candidates"] = CandidateCoverage(
            coverage=decision.coverage, covered=covered, mean_size=candidate_sets.sum(axis=1).mean()
        )
        columns["candidates"] = pa.array(
            format_candidates(plan.labels, scores[baseline.recipe], candidate_sets), pa.string()
        )
    with np.errstate(divide="ignore"):
        additive_scores = (
            np.log(scores[baseline.recipe]) if first_fitted.recipe.gives_probabilities else scores[baseline.recipe]
        )
    if tree := cluster_l1s(plan.labels, plan.truth, additive_scores, plan.groups[plan.case_rows]):
        optional_fields |= {"tree": tree, "confused_pairs": confused_pairs(plan.labels, np.array(baseline.confusion))}
    if plan.unit != "text":
        optional_fields["unit"] = plan.unit
    protocol = ProtocolUsed(name=plan.protocol, description=plan.description)
    results = Results(
        **baseline.as_json(),
        protocol=protocol,
        by=scores_by_subgroup(plan, predictions[baseline.recipe]),
        **optional_fields,
    )
    return results, pa.table(columns)


def _score_recipe(plan: Plan, fitted: FittedRecipe, scores: np.ndarray, min_confidence: float) -> System:
    recipe, truth = fitted.recipe, plan.truth
    ranks = argsort_descending(scores)[:, :2].copy()  # which frees the rest
    in_top_two = (ranks == truth[:, None]).any(axis=1)
    matrices = _confusion_matrices(plan, ranks[:, 0])
    summary = summarise(plan, matrices, plan.labelled_predictions(ranks[:, 0]))
    top_two = estimate_proportions(in_top_two, plan.groups[plan.case_rows])
    extra_fields: dict[str, Any] = {
        "top2_accuracy": top_two.value[0],
        "splits": _scores_by_split(plan, fitted, matrices),
    }
    extra_fields["intervals"] = summary.intervals | {"top2_accuracy": confidence_interval(top_two)}
    if recipe.gives_probabilities:
        with_training_prior = label_scores(plan, recipe.model_copy(update={"prior": "training"}), fitted.results)
        extra_fields["prior"] = describe_prior(recipe.prior)
        extra_fields["calibration"] = CalibrationScores(
            ece=metrics.calibration_error(scores, truth),
            ece_with_training_prior=metrics.calibration_error(with_training_prior, truth),
            log_loss=metrics.log_loss(scores, truth),
            reliability=metrics.reliability(scores, truth),
            coverage=metrics.coverage_curve(scores, truth),
        )
        if min_confidence:
            extra_fields["abstention"] = metrics.abstention(scores, truth, min_confidence)
    return System(**summary.as_json() | extra_fields, recipe=recipe.name)


def _score_external(plan: Plan, name: str, predictions: np.ndarray) -> System:
    summary = summarise(plan, _confusion_matrices(plan, predictions), plan.labelled_predictions(predictions))
    return System(**summary.as_json(), recipe=name, made_elsewhere=True)


def _candidate_sets(plan: Plan, fitted: FittedRecipe, scores: np.ndarray, coverage: float) -> np.ndarray:
    """Return a cases × labels mask of candidate L1s. Each split's sets are calibrated on its own training authors."""
    sets = np.zeros(scores.shape, bool)
    for index, result in enumerate(fitted.results):
        if not result.held_out:
            raise InputError(NO_HELD_OUT_PREDICTIONS)
        held_out = result.held_out
        if plan.unit == "author":
            held_out = held_out.pool_by_author(result.shares, held_out.estimate_correlation(result.shares))
        in_split = plan.split_of_case == index
        is_short = plan.case_catalog["length"][in_split] < result.full_length
        sets[in_split] = held_out.candidate_mask(
            scores[in_split], coverage, prior_shift_for_fit(plan, fitted.recipe, result), is_short
        )
    return sets & (scores > 0)


def _confusion_matrices(plan: Plan, predictions: np.ndarray) -> list[np.ndarray]:
    """Return one confusion matrix per split, all of the same shape."""
    truth = plan.truth
    split_masks = (plan.split_of_case == index for index in range(len(plan.splits)))
    return [metrics.confusion_matrix(truth, predictions, len(plan.labels), mask).astype(int) for mask in split_masks]


def _scores_by_split(plan: Plan, fitted: FittedRecipe, matrices: list[np.ndarray]) -> list[SplitScores]:
    first_mined_block = next(iter(fitted.recipe.blocks_of_type(MinedBlock)), "")
    split_scores = []
    for split, result, matrix in zip(plan.splits, fitted.results, matrices, strict=True):
        counts = feature_counts(fitted.recipe, result)
        scores = SplitScores(
            split=split.name,
            train=len(split.train),
            test=int(matrix.sum()),
            features=sum(map(sum, counts.values())),
            features_by_block={name: sum(widths) for name, widths in counts.items()},
            features_by_n={
                str(n): width for n, width in enumerate(counts.get(first_mined_block, []), start=1) if width
            },
            **chosen_hyperparameters(fitted.recipe, result),
            accuracy=metrics.accuracy(matrix),
            macro_f1=metrics.macro_f1(matrix),
        )
        split_scores.append(scores)
    return split_scores


def _prediction_columns(
    plan: Plan, predictions: Mapping[str, np.ndarray], probabilities: np.ndarray | None
) -> dict[str, Any]:
    """Return the columns of predictions.csv.

    `predictions` is keyed by system, and `probabilities` are the first system's.
    """
    cases = plan.case_catalog
    labels = Strings.from_values([*plan.labels, None])
    first, *others = predictions
    string_columns = {
        "id": cases["id"],
        "l1": cases["l1"],
        "predicted": labels[predictions[first]],
        "fold": cases["split"],
    }
    if "source" in plan.catalog.take(plan.catalog["is_test"] == (plan.test_set == CROSS_CORPUS)).id_columns():
        string_columns["source"] = cases["source"]
    string_columns |= {f"predicted_{name}": labels[predictions[name]] for name in others}
    columns = {name: column.to_arrow() for name, column in string_columns.items()}
    if plan.unit == "author":
        columns["texts"] = cases["texts"]
    if probabilities is not None:
        columns["confidence"] = probabilities.max(axis=1)
        columns |= {f"p_{label}": column for label, column in zip(plan.labels, probabilities.T, strict=True)}
    return columns


def scores_by_subgroup(plan: Plan, predictions: np.ndarray) -> dict[str, list[SubgroupScores]]:
    """Score the predictions by level, prompt and length band, skipping any column that has only one value.

    `predictions` has one prediction per case of the plan.
    """
    cases = plan.case_catalog
    prompts, prompt_codes = cases["prompt"].unique_inverse()
    columns = {
        "level": encode_bands(cases["level"]),
        "prompt": (prompts, prompt_codes),
        "length": quantile_bands(cases["length"], _N_LENGTH_BANDS),
    }
    authors = resolve_authors(plan.catalog)[plan.case_rows]
    return {
        name: _subgroup_scores(plan, predictions, authors, name, values, codes)
        for name, (values, codes) in columns.items()
        if len(values) > 1
    }


def _subgroup_scores(
    plan: Plan,
    predictions: np.ndarray,
    author_ids: np.ndarray,
    column: str,
    values: list[str],
    subgroup_codes: np.ndarray,
) -> list[SubgroupScores]:
    truth = plan.truth
    accuracy = estimate_proportions(truth == predictions, plan.groups[plan.case_rows], subgroup_codes)
    n_authors = np.bincount(count_by_author(author_ids, subgroup_codes, len(values)).indices)
    level_names, level_codes = plan.case_catalog["level"].unique_inverse()
    levels = np.array(list(map(as_number, level_names)), float)[level_codes]
    subgroup_scores = []
    members = np.split(np.argsort(subgroup_codes, kind="stable"), np.cumsum(np.bincount(subgroup_codes))[:-1])
    for code, rows in enumerate(members):
        matrix = metrics.confusion_matrix(truth[rows], predictions[rows], len(plan.labels))
        has_interval = n_authors[code] > 1
        subgroup_fields: dict[str, Any] = {column: values[code] or "(none)"}
        if column == "level" and not np.isnan(levels).all():
            subgroup_fields["mean_level"] = None if np.isnan(levels[rows]).any() else levels[rows].mean()
        scores = SubgroupScores(
            **subgroup_fields,
            texts=plan.case_catalog["texts"][rows].sum(),
            authors=n_authors[code],
            accuracy=metrics.accuracy(matrix),
            low=accuracy.low[code] if has_interval else None,
            high=accuracy.high[code] if has_interval else None,
            macro_f1=metrics.macro_f1(matrix),
            commonest_l1_share=matrix.sum(axis=1).max() / len(rows),
        )
        subgroup_scores.append(scores)
    return subgroup_scores
