"""The `evaluate` job, which scores one or more recipes under an evaluation protocol."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nli_spark.analysis.audit import audit_splits
from nli_spark.analysis.evidence import Evidence, find_evidence
from nli_spark.commands.job import TRAINING, WRITING, Configuration, Job, Outcome, Work, work_of_fitting_recipes
from nli_spark.commands.outputs import optional_output, write_run
from nli_spark.commands.run import Run
from nli_spark.commands.tracking import log_evaluation
from nli_spark.corpus.authors import require_authors
from nli_spark.corpus.loading import Corpus
from nli_spark.errors import InputError
from nli_spark.evaluation.comparison import Evaluation, check_recipes, compare
from nli_spark.evaluation.external_predictions import ANSWER_COLUMNS, match_answers
from nli_spark.evaluation.plan import Plan
from nli_spark.evaluation.probes import (
    CONFIDENT,
    learning_curve,
    require_three_labels,
    topic_control,
    truncated_text_scores,
    unseen_l1s,
)
from nli_spark.evaluation.protocols import plan_evaluation
from nli_spark.evaluation.results import Results
from nli_spark.evaluation.unfamiliar import unfamiliar_share
from nli_spark.features.blocks.ngrams import NgramBlock
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.models.recipe import Recipe
from nli_spark.models.training import Fitted
from nli_spark.readers.files import ReadOptions, stem
from nli_spark.readers.in_memory import InMemoryTable
from nli_spark.readers.reading import find_source
from nli_spark.report import score_tables
from nli_spark.report.evaluation_tables import against_baselines, most_confused, on_request, prompts_held_out
from nli_spark.report.export import table_file
from nli_spark.report.pages import evaluation_files
from nli_spark.settings.study import FileOptions, Source
from nli_spark.storage.locations import Contents
from nli_spark.storage.publish import Draft, json_bytes
from nli_spark.text.streams import CHARACTER_STREAMS

_MOST_EVIDENCE = 60
_FEW_L1S, _PAIRS_SHOWN = 3, 5
_KEYS = [*TRAINING, *WRITING, "test", "protocol", "train", "evaluate", "min_confidence", "coverage", "controls"]
_KEYS += ["evidence.min_authors", "evidence.q", "evidence.items", "evidence.most", "mlflow"]
_NOT_READ = dict.fromkeys(["author", "prompt", "level", "split", "l2"], "")


def run_evaluate(run: Run, other_systems: Mapping[str, Any]) -> Evaluation:
    """Evaluate the run's corpus, write the output folder if one is named, and log to MLflow if configured.

    `other_systems` holds predictions from external systems, in addition to those that the study names.
    """
    with optional_output(run) as draft:
        evaluation = evaluate(run, run.corpus(labelled=True), other_systems)
        if draft:
            write_evaluation(run, evaluation, draft)
    log_evaluation(run, evaluation)
    return evaluation


def main(run: Run) -> Outcome:
    run.place("out")
    evaluation = run_evaluate(run, {})
    return replace(describe(evaluation.scores), written=f"{run.study.out}; open report.html there")


def describe(results: Results) -> Outcome:
    summary = f"Protocol: {results.protocol.description}. {against_baselines(results)} {prompts_held_out(results)}"
    summary = summary.strip()
    if results.recipes:
        shown = [score_tables.side_by_side(results.recipes), score_tables.paired_tests(results.recipes)]
    else:
        prior = f", with the prior {results.prior}" if results.prior else ""
        summary = f"Recipe {results.recipe}{prior}. {summary}"
        shown = [score_tables.headline(results), score_tables.per_l1(results)]
    if results.confused_pairs and len(results.labels) > _FEW_L1S:
        shown.append(most_confused(results.confused_pairs[:_PAIRS_SHOWN]))
    return Outcome(summary, [*shown, *on_request(results).values()])


def evaluate(run: Run, corpus: Corpus, other_systems: Mapping[str, Any]) -> Evaluation:
    """Fit and score the run's recipes on the corpus, and run any extra analyses that the study requests.

    `other_systems` holds predictions from external systems, in addition to those that the study names.
    """
    study, wanted = run.study, run.study.evaluate
    plan = plan_evaluation(
        corpus.catalog, study.protocol, study.seed, run.journal, include_test=study.train.include_test
    )
    if wanted.by == "author":
        require_authors(plan.catalog.take(np.unique(plan.tested)), study.read, run.journal)
        plan = replace(plan, unit="author", description=f"{plan.description}, with one answer for each author")
    used = corpus.only(plan.catalog)
    audit_splits(used, plan.splits, run.journal, masks_names=run.settings.masks_names)
    check_recipes(plan, run.settings.recipes, run.journal)
    if wanted.unseen_l1s:
        run.recipe.require_probabilities("unseen_l1s")
        require_three_labels(plan)
    outside = outside_answers(run, plan, other_systems)

    trainer = run.trainer()
    recipes = run.resolved_recipes(used)
    evidence_block = _evidence_block(recipes[0])
    fitted = trainer.fit_recipes(used, recipes, plan.problems(), also=evidence_block)
    results, predictions = compare(plan, fitted, outside, study.decision)
    more: dict[str, Any] = {}
    if plan.protocol == "test":
        extracted = fitted[0].extracted
        more["unfamiliar"] = unfamiliar_share(extracted.corpus, plan, extracted.preparation, study.seed, run.journal)
    if wanted.topic_control:
        more["topic_control"] = topic_control(plan, fitted[0], trainer)
    if wanted.unseen_l1s:
        more["unseen_l1s"] = unseen_l1s(plan, fitted[0], trainer, study.min_confidence or CONFIDENT)
    if wanted.learning_curve:
        more["learning_curve"] = learning_curve(plan, fitted[0], trainer)
    if wanted.cut_texts or "cut_to" in wanted.model_fields_set:
        more["cut_texts"] = truncated_text_scores(plan, fitted[0], trainer, wanted.cut_to)
    evidence = _evidence(run, fitted[0], evidence_block, plan) if evidence_block else None

    account = trainer.account()
    results = results.model_copy(update=more | account)
    annotator = next(filter(None, (each.extracted.corpus.annotator for each in fitted)), None)
    record = run.record(corpus, annotator, recipes) | account
    return Evaluation(results.accuracy, results.macro_f1, results, predictions, plan.assignments(), record, evidence)


def _evidence_block(recipe: Recipe) -> NgramBlock | None:
    """Return the n-gram block from which to compute evidence, or None if the recipe has none.

    This is the recipe's first block of word or tag n-grams, or else its first of character n-grams. Its weighting is
    set to frequency, because rates are computed from counts.
    """
    blocks = sorted(recipe.blocks_of(NgramBlock).values(), key=lambda block: block.stream in CHARACTER_STREAMS)
    return blocks[0].model_copy(update={"weighting": "frequency"}) if blocks else None


def _evidence(run: Run, fitted: Fitted, block: NgramBlock, plan: Plan) -> Evidence:
    given = run.study.evidence
    most = given.most if "most" in given.model_fields_set else _MOST_EVIDENCE
    wanted = given.model_copy(update={"stream": block.stream, "max_n": block.n_max, "most": most})
    return find_evidence(fitted.extracted, block, plan.trained, wanted, run.study.controls, run.journal)


def write_evaluation(run: Run, evaluation: Evaluation, draft: Draft) -> None:
    progress.stage("Writing the report")
    files: dict[str, Contents] = {
        "results.json": json_bytes(evaluation.results | run.journal.record()),
        "predictions.csv": table_file(evaluation.prediction_table),
        "splits.csv": table_file(evaluation.split_table),
    }
    write_run(draft, files | evaluation_files(evaluation, run.journal), evaluation.record)


def _work(settings: Configuration) -> Work:
    return replace(work_of_fitting_recipes(settings), finds_evidence=True)


JOB = Job("evaluate", _KEYS, _work, recipe="best", compares_recipes=True)


def outside_answers(run: Run, plan: Plan, in_memory: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Read the predictions of external systems, match them to the test texts, and return them by system name.

    Each value of `in_memory` is a path or a table. This runs before training, so that a mismatched file fails early.
    """
    file = FileOptions.model_validate({"format": "table", "encoding": run.study.read.encoding, "columns": _NOT_READ})
    options = ReadOptions(file, run.study.limits, text_names=ANSWER_COLUMNS)
    found: dict[str, np.ndarray] = {}
    given: list[tuple[str, Any]] = [(stem(run.locate(path).name), path) for path in run.study.evaluate.predictions]
    for name, place in [*given, *in_memory.items()]:
        if name in [*found, *(recipe.name for recipe in run.settings.recipes)]:
            raise InputError(f"Two of the systems to compare are named {name!r}. Rename one, or its file.")
        if isinstance(place, str):
            source = find_source(Source(path=place), run.locate(place), options, Journal(), None, is_test=False)
            read = source.read(run.runner, name)
        else:
            read = InMemoryTable(place, options, f"the table of {name}").read(run.runner, name, is_test=False)
        rows = read.rows.select("id", "text", "fold", "l1").collect().to_pylist()
        found[name] = match_answers(
            plan, read.origin, rows, lambda answer: run.labeller.resolve(answer, plan.labels), run.journal
        )
        run.journal.note(
            f"The answers of {name} were made elsewhere. Whether it saw a test text cannot be checked here."
        )
    return found
