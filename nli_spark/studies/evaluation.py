"""One recipe, or several side by side, under one protocol."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nli_spark.corpus.loading import Corpus
from nli_spark.errors import plural
from nli_spark.learn.calibration import prior_shift, softmax
from nli_spark.learn.systems import Trained
from nli_spark.recipe import DIGEST_LENGTH, Recipe
from nli_spark.run import Run
from nli_spark.studies import metrics
from nli_spark.studies.learning import feature_counts, learn, problem
from nli_spark.studies.protocols import Plan, plan_evaluation
from nli_spark.studies.scoring import summarise, warn_of_leaks
from nli_spark.studies.splits import CROSS_CORPUS


@dataclass(frozen=True)
class Evaluation:
    """`results`, `predictions` and `splits` hold what the files of those names do. Scores are the first recipe's."""

    accuracy: float
    macro_f1: float
    results: dict[str, Any] = field(repr=False)
    predictions: list[dict[str, Any]] = field(repr=False)
    splits: list[dict[str, str]] = field(repr=False)
    record: dict[str, Any] = field(repr=False)


def evaluate(run: Run, corpus: Corpus) -> Evaluation:
    plan = plan_evaluation(corpus.catalog, run.study.protocol, run.study.seed, run.journal)
    warn_of_leaks(run, corpus, plan)
    _warn_if_chosen_on_test_texts(run, plan)
    problems = [problem(plan.catalog, split.train, split.tests) for split in plan.splits]
    learning = learn(run, corpus.only(plan.catalog), run.recipes, problems)
    scores, by_recipe = {}, {}
    for recipe, trained in zip(run.recipes, learning.trained, strict=True):
        scores[recipe.name] = np.vstack([_scores(plan, recipe, one) for one in trained])
        by_recipe[recipe.name] = _results(plan, recipe, trained, scores[recipe.name])
    results: dict[str, Any] = by_recipe[run.recipe.name] | {
        "protocol": {"name": plan.protocol, "description": plan.description},
        "unconverged_fits": learning.unconverged,
    }
    if len(by_recipe) > 1:
        results["recipes"] = by_recipe
    record = run.record(corpus.describe(), learning.extracted.annotator)
    predictions = _predictions(plan, scores)
    return Evaluation(results["accuracy"], results["macro_f1"], results, predictions, plan.assignments(), record)


def _scores(plan: Plan, recipe: Recipe, trained: Trained) -> np.ndarray:
    """For every label, as a saved model would give them. One that was not taught cannot be the answer."""
    taught = trained.scores(plan.test_set)
    scores = np.full((len(taught), len(plan.labels)), -np.inf)
    scores[:, trained.classes] = taught
    if not recipe.gives_probabilities:
        return scores
    scores[:, trained.classes] += prior_shift(
        recipe.prior, trained.shares, [plan.labels[one] for one in trained.classes]
    )
    return softmax(scores)


def _results(plan: Plan, recipe: Recipe, trained: list[Trained], scores: np.ndarray) -> dict[str, Any]:
    ends = np.cumsum([len(split.tests[plan.test_set]) for split in plan.splits])
    per_split, matrices = [], []
    for split, one, answers in zip(plan.splits, trained, np.split(scores.argmax(axis=1), ends[:-1]), strict=True):
        matrix = metrics.confusion(plan.targets[split.tests[plan.test_set]], answers, len(plan.labels))
        counts = feature_counts(recipe, one)
        matrices.append(matrix)
        per_split.append(
            {
                "split": split.name,
                "train": len(split.train),
                "test": len(answers),
                "features": sum(map(sum, counts.values())),
                "features_by_block": {name: sum(widths) for name, widths in counts.items()},
                "features_by_n": _by_length(recipe, counts),
                "accuracy": metrics.accuracy(matrix),
                "macro_f1": metrics.macro_f1(matrix),
            }
        )
    return summarise(plan, matrices) | {"recipe": recipe.name, "splits": per_split}


def _by_length(recipe: Recipe, counts: dict[str, list[int]]) -> dict[str, int]:
    """Of the recipe's first block of n-grams."""
    widths = next((counts[name] for name, block in recipe.features.items() if block.family == "ngrams"), [])
    return {str(n): width for n, width in enumerate(widths, start=1) if width}


def _predictions(plan: Plan, scores: dict[str, np.ndarray]) -> list[dict[str, Any]]:
    tested, labels = plan.catalog.take(plan.tested), np.array(plan.labels, object)
    first, *others = scores
    columns = {
        "id": tested["id"],
        "l1": tested["l1"],
        "predicted": labels[scores[first].argmax(axis=1)],
        "fold": [split.name for split in plan.splits for _ in split.tests[plan.test_set]],
    }
    if "source" in plan.catalog.take(plan.catalog["is_test"] == (plan.test_set == CROSS_CORPUS)).names():
        columns["source"] = tested["source"]
    columns |= {f"predicted_{name}": labels[scores[name].argmax(axis=1)] for name in others}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _warn_if_chosen_on_test_texts(run: Run, plan: Plan) -> None:
    tested = plan.catalog["digest"][np.unique(plan.tested)]
    for recipe in run.recipes:
        chosen_on = set(recipe.chosen_on)
        if seen := sum(digest[:DIGEST_LENGTH] in chosen_on for digest in tested):
            run.journal.warn(
                f"The recipe {recipe.name} was chosen on {seen:,} of the {plural(len(tested), 'test text')}, so this "
                "is a development score. Test on the rows that `select` left out: pass its split.json to --split."
            )
