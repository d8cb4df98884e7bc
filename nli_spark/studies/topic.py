"""How much of a score is left without names, and on prompts that were not trained on."""

from dataclasses import replace
from typing import Any

import numpy as np

from nli_spark.corpus.loading import Corpus
from nli_spark.run import Run
from nli_spark.studies import metrics
from nli_spark.studies.learning import learn, problem
from nli_spark.studies.prompts import by_prompt
from nli_spark.studies.protocols import Plan
from nli_spark.studies.scoring import label_scores
from nli_spark.studies.significance import intervals, resampled_scores
from nli_spark.studies.splits import SAME_CORPUS, Split


def topic_control(run: Run, corpus: Corpus, plan: Plan) -> list[dict[str, Any]]:
    plans = {False: plan}
    rows = np.flatnonzero((plan.catalog["prompt"] != "") & ~plan.catalog["is_test"])
    if len(plan.catalog.take(rows).counts("prompt")) < 2:
        run.journal.note("Prompts were not held out, as the corpus does not name two.")
    elif plan.protocol != "prompt":
        splits = by_prompt(plan.catalog.take(rows), None)
        held_out = [Split(one.name, rows[one.train], {SAME_CORPUS: rows[one.tests[SAME_CORPUS]]}) for one in splits]
        plans[True] = replace(plan, splits=held_out)
    recipes = [run.recipe.model_copy(update={"name": str(masked), "mask_names": masked}) for masked in (False, True)]
    problems = [problem(plan.catalog, split.train, split.tests) for one in plans.values() for split in one.splits]
    table = []
    for recipe, trained in zip(recipes, learn(run, corpus, recipes, problems).trained, strict=True):
        for by_prompts, one in plans.items():
            fits = trained[len(plan.splits) :] if by_prompts else trained[: len(plan.splits)]
            answers = label_scores(one, recipe, fits).argmax(axis=1)
            matrix = metrics.confusion(one.targets[one.tested], answers, len(one.labels))
            table.append(
                {
                    "names_masked": recipe.mask_names,
                    "prompts_held_out": by_prompts or plan.protocol == "prompt",
                    "accuracy": metrics.accuracy(matrix),
                    "macro_f1": metrics.macro_f1(matrix),
                    "intervals": intervals(resampled_scores(one, one.tested, answers)),
                }
            )
    return table
