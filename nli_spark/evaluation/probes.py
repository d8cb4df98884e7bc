"""Optional analyses of `evaluate`: learning curves, unseen L1s and topic controls."""

from dataclasses import replace

import numpy as np

from nli_spark.errors import InputError
from nli_spark.evaluation.plan import Plan
from nli_spark.evaluation.prompts import reason_not_to_hold_out_prompts, splits_by_prompt
from nli_spark.evaluation.results import CurvePoint, TopicControl, UnseenL1
from nli_spark.evaluation.scoring import label_scores
from nli_spark.evaluation.splits import SAME_CORPUS, Split
from nli_spark.models.training import FittedRecipe, Trainer

DEFAULT_CONFIDENCE_THRESHOLD = 0.8
_TRAINING_FRACTIONS = (1 / 8, 1 / 4, 1 / 2)


def learning_curve(plan: Plan, main_fit: FittedRecipe, trainer: Trainer) -> list[CurvePoint]:
    """Score the recipe on nested, growing subsets of the training authors, always on the same test texts."""
    points = []
    for share in [*_TRAINING_FRACTIONS, 1.0]:
        subset = replace(plan, splits=[_subsample_training(plan, split, share, trainer.seed) for split in plan.splits])
        fitted = (
            main_fit
            if share == 1
            else trainer.fit_extracted(main_fit.extracted, [main_fit.recipe], subset.problems())[0]
        )
        scores = subset.labelled_predictions(
            label_scores(subset, main_fit.recipe, fitted.results).argmax(axis=1)
        ).headline_scores()
        size = float(np.mean([len(split.train) for split in subset.splits]))
        points.append(CurvePoint(**scores.as_json(), share=share, training_texts=size))
    return points


def require_three_labels(plan: Plan) -> None:
    if len(plan.labels) < 3:
        raise InputError(
            "--unseen-l1s needs at least three L1s, because two must be left to train on. Leave that option out."
        )


def unseen_l1s(plan: Plan, main_fit: FittedRecipe, trainer: Trainer, min_confidence: float) -> list[UnseenL1]:
    """Measure how often each L1's texts get a confident prediction, with and without that L1 in training."""
    tested, trained = np.unique(plan.test_rows), plan.train_rows
    splits = []
    for target in np.unique(plan.targets[tested]):
        test_rows = tested[plan.targets[tested] == target]
        train_rows = trained[(plan.targets[trained] != target) & ~np.isin(plan.groups[trained], plan.groups[test_rows])]
        splits.append(Split(plan.labels[target], train_rows, {SAME_CORPUS: test_rows}))
    leave_one_l1_out = replace(plan, splits=splits, target=None)
    (fitted,) = trainer.fit_extracted(main_fit.extracted, [main_fit.recipe], leave_one_l1_out.problems())
    unseen_scores = label_scores(leave_one_l1_out, main_fit.recipe, fitted.results)
    seen_scores = label_scores(plan, main_fit.recipe, main_fit.results)

    def score_unseen(label: str) -> UnseenL1:
        scores = unseen_scores[plan.catalog["l1"][leave_one_l1_out.case_rows] == label]
        prediction_counts = np.bincount(scores.argmax(axis=1))
        return UnseenL1(
            l1=label,
            texts=len(scores),
            min_confidence=min_confidence,
            confident=(scores.max(axis=1) >= min_confidence).mean(),
            confident_when_taught=(
                seen_scores[plan.catalog["l1"][plan.case_rows] == label].max(axis=1) >= min_confidence
            ).mean(),
            taken_for=plan.labels[prediction_counts.argmax()],
            taken_for_share=prediction_counts.max() / len(scores),
        )

    return [score_unseen(split.name) for split in splits]


def _subsample_training(plan: Plan, split: Split, share: float, seed: int) -> Split:
    """Return the split with only `share` of each L1's training authors, keeping at least two."""
    rank = np.random.RandomState(seed).permutation(plan.groups.max() + 1)[plan.groups[split.train]]
    targets = plan.targets[split.train]
    kept = []
    for target in np.unique(targets):
        authors = np.unique(rank[targets == target])
        kept.append(split.train[(targets == target) & np.isin(rank, authors[: max(2, round(share * len(authors)))])])
    return replace(split, train=np.sort(np.concatenate(kept)))


def topic_control(plan: Plan, fitted: FittedRecipe, trainer: Trainer) -> list[TopicControl]:
    """Score the recipe with and without masking names, and with and without holding out prompts.

    Only the plan's training rows are trained on, and only its test rows are scored.
    """
    plans = {plan.protocol == "prompt": plan}  # keyed by whether prompts are held out
    if reason := reason_not_to_hold_out_prompts(plan.catalog, plan.train_rows, plan.test_rows):
        trainer.journal.note(f"The topic control could not test on unseen prompts, because {reason}.")
    elif plan.protocol != "prompt":
        plans[True] = replace(plan, splits=splits_by_prompt(plan.catalog, plan.train_rows, plan.test_rows, None))

    controls = []
    for names_masked in (False, True):
        recipe = fitted.recipe.model_copy(update={"mask_names": names_masked})
        is_as_fitted = recipe == fitted.recipe
        corpus = fitted.extracted.corpus
        extracted = fitted.extracted if is_as_fitted else trainer.extract(corpus, recipe.blocks, recipe.preparation())
        for prompts_held_out, variant in plans.items():
            if is_as_fitted and variant is plan:
                results = fitted.results
            else:
                results = trainer.fit_extracted(extracted, [recipe], variant.problems())[0].results
            scores = variant.labelled_predictions(
                label_scores(variant, recipe, results).argmax(axis=1)
            ).headline_scores()
            controls.append(
                TopicControl(**scores.as_json(), names_masked=names_masked, prompts_held_out=prompts_held_out)
            )
    return controls
