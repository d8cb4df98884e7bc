"""Sets a score on a test corpus beside the score within the training corpus, and beside that without adaptation."""

from dataclasses import replace

import numpy as np

from nli_spark.corpus.catalog import as_mask
from nli_spark.errors import InputError
from nli_spark.evaluation import metrics
from nli_spark.evaluation.plan import Plan
from nli_spark.evaluation.protocols import plan_evaluation
from nli_spark.evaluation.results import TransferScores
from nli_spark.evaluation.scoring import label_scores
from nli_spark.evaluation.splits import Split
from nli_spark.feedback.journal import Journal
from nli_spark.models.training import FittedRecipe, Trainer
from nli_spark.settings.study import Protocol


def plan_within_training_corpus(plan: Plan, seed: int, journal: Journal) -> Plan | None:
    """Plan a cross-validation of the training rows that scores the test corpus's L1s, or say why there is none."""
    training = plan.catalog.take(plan.train_rows).with_columns(row_in_plan=plan.train_rows)
    protocol = Protocol(name="fold" if training.has_values("fold") else "kfold")
    try:
        within = plan_evaluation(training, protocol, seed, Journal(allowed=journal.allowed), include_test=True)
    except InputError as error:
        journal.note(f"The training corpus could not be cross-validated for comparison. {error}")
        return None
    rows = within.catalog["row_in_plan"]
    splits = [
        Split(split.name, rows[split.train], {within.test_set: rows[split.all_test_rows]}) for split in within.splits
    ]
    is_tested_l1 = as_mask(plan.targets[plan.test_rows], len(plan.labels))
    return replace(plan, splits=splits, target=None).testing_only(is_tested_l1[plan.targets])


def transfer_scores(
    plan: Plan, within: Plan | None, fitted: FittedRecipe, unadapted: FittedRecipe, trainer: Trainer
) -> list[TransferScores]:
    """Return one recipe's scores within the training corpus and on the test corpus.

    With adaptation they are also given with names masked, since a gain can come from topic.
    """
    recipe = fitted.recipe
    scores = []
    if within:
        (folds,) = trainer.fit_extracted(fitted.extracted, [recipe], within.problems())
        scores.append(_score(within, folds, "training", adapted=False))
    scores.append(_score(plan, unadapted, "test", adapted=False))
    if plan.target:
        scores.append(_score(plan, fitted, "test", adapted=True))
    if plan.target and not recipe.mask_names:
        masked = recipe.model_copy(update={"mask_names": True})
        extracted = trainer.extract(fitted.extracted.corpus, masked.blocks, masked.preparation())
        for variant in (replace(plan, target=None), plan):
            (result,) = trainer.fit_extracted(extracted, [masked], variant.problems())
            scores.append(_score(plan, result, "test", adapted=variant is plan))
    return scores


def _score(plan: Plan, fitted: FittedRecipe, corpus: str, *, adapted: bool) -> TransferScores:
    predictions: np.ndarray = label_scores(plan, fitted.recipe, fitted.results).argmax(axis=1)
    return TransferScores(
        **plan.labelled_predictions(predictions).headline_scores().as_json(),
        corpus=corpus,
        adapted=adapted,
        names_masked=fitted.recipe.mask_names,
        mean_recall=metrics.mean_recall(metrics.confusion_matrix(plan.truth, predictions, len(plan.labels))),
    )
