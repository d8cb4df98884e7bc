"""The `evaluate` job, which scores one or more recipes under an evaluation protocol."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nli_spark.analysis.audit import audit_splits
from nli_spark.analysis.evidence import Evidence, find_evidence
from nli_spark.analysis.evidence.choosing import require_testable_items
from nli_spark.commands.job import OUTPUT_KEYS, TRAINING_KEYS, Configuration, Job, Outcome, Work, recipe_fitting_work
from nli_spark.commands.outputs import optional_output, write_run
from nli_spark.commands.run import Run
from nli_spark.commands.tracking import log_evaluation
from nli_spark.corpus.authors import require_authors
from nli_spark.corpus.loading import Corpus
from nli_spark.errors import InputError
from nli_spark.evaluation.altered_texts import corrected_text_scores, plan_for_corrected_texts, truncated_text_scores
from nli_spark.evaluation.comparison import Evaluation, check_recipes, compare
from nli_spark.evaluation.external_predictions import PREDICTION_COLUMN_NAMES, match_predictions
from nli_spark.evaluation.plan import Plan
from nli_spark.evaluation.probes import (
    DEFAULT_CONFIDENCE_THRESHOLD,
    learning_curve,
    require_three_labels,
    topic_control,
    unseen_l1s,
)
from nli_spark.evaluation.protocols import plan_evaluation
from nli_spark.evaluation.results import Adaptation, Results
from nli_spark.evaluation.transfer import plan_within_training_corpus, transfer_scores
from nli_spark.evaluation.unfamiliar import check_test_familiarity
from nli_spark.features.blocks.ngrams import NgramBlock
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.models.adaptation import with_target
from nli_spark.models.recipe import Recipe
from nli_spark.models.training import FittedRecipe
from nli_spark.readers.columns import ANY_CORRECTIONS
from nli_spark.readers.files import ReadOptions, stem
from nli_spark.readers.in_memory import InMemoryTable
from nli_spark.readers.reading import list_source
from nli_spark.report import evidence_tables, findings, score_tables
from nli_spark.report.evaluation_tables import most_confused, optional_tables
from nli_spark.report.export import table_writer
from nli_spark.report.pages import evaluation_files
from nli_spark.settings.study import FileOptions, Source
from nli_spark.storage.locations import Contents
from nli_spark.storage.publish import Draft, json_bytes
from nli_spark.text.streams import CHARACTER_STREAMS

_TRANSDUCTIVE = "after adapting to its unlabelled texts (transductive)"
_MAX_EVIDENCE_ITEMS = 60
_MAX_L1S_WITHOUT_PAIRS, _MAX_PAIRS_SHOWN = 3, 5
_KEYS = [
    *TRAINING_KEYS,
    *OUTPUT_KEYS,
    "test",
    "protocol",
    "train",
    "evaluate",
    "min_confidence",
    "coverage",
    "controls",
]
_KEYS += ["evidence.min_authors", "evidence.q", "evidence.items", "evidence.most", "mlflow"]
_IGNORED_COLUMNS = dict.fromkeys(["author", "prompt", "level", "split", "l2"], "")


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
    run.require_location("out")
    evaluation = run_evaluate(run, {})
    return replace(describe(evaluation.scores), written=f"{run.study.out}; open report.html there")


def describe(results: Results) -> Outcome:
    method = f"The recipe was the one named “{results.recipe}”. Splits: {results.protocol.description}."
    if results.prior:
        method += f" The prior (--prior {results.prior}) was {findings.prior_phrase(results.prior)}."
    summary = " ".join(filter(None, [findings.summary(results), findings.topic_caveat(results), method]))
    if results.recipes:
        tables = [score_tables.side_by_side(results.recipes), score_tables.paired_tests(results.recipes)]
    else:
        tables = [score_tables.headline(results), score_tables.per_l1(results)]
    if results.confused_pairs and len(results.labels) > _MAX_L1S_WITHOUT_PAIRS:
        tables.append(most_confused(results.confused_pairs[:_MAX_PAIRS_SHOWN]))
    return Outcome(summary, [*tables, *optional_tables(results).values()])


def evaluate(run: Run, corpus: Corpus, other_systems: Mapping[str, Any]) -> Evaluation:
    """Fit and score the run's recipes on the corpus, and run any extra analyses that the study requests.

    `other_systems` holds predictions from external systems, in addition to those that the study names.
    """
    study, options = run.study, run.study.evaluate
    plan = plan_evaluation(
        corpus.catalog, study.protocol, study.seed, run.journal, include_test=study.train.include_test
    )
    if options.adapt:
        _require_adaptable(plan, run)
    if options.by == "author":
        require_authors(plan.catalog.take(np.unique(plan.test_rows)), study.read, run.journal)
        plan = replace(plan, unit="author", description=f"{plan.description}, with one answer for each author")
    planned_corpus = corpus.with_catalog(plan.catalog)
    audit_splits(planned_corpus, plan.splits, run.journal, masks_names=run.settings.masks_names)
    check_recipes(plan, run.settings.recipes, run.journal)
    if options.unseen_l1s:
        run.recipe.require_probabilities("unseen_l1s")
        require_three_labels(plan)
    external = read_external_predictions(run, plan, other_systems)

    corrected_plan = plan_for_corrected_texts(plan, planned_corpus) if options.corrected_texts else None

    trainer = run.trainer()
    recipes = run.resolved_recipes(planned_corpus)
    evidence_block = _evidence_block(recipes[0])
    if evidence_block:
        require_testable_items(
            study.evidence.model_copy(update={"stream": evidence_block.stream}),
            evidence_block,
            recipes[0].preparation(),
        )
    extras: dict[str, dict[str, Any]] = {recipe.name: {} for recipe in recipes}  # each system's optional fields
    if options.adapt:
        # Texts of an L1 that training lacks are not scored. They are adapted to, since only their labels tell.
        extended, target = with_target(planned_corpus, corpus.catalog.take(corpus.catalog["is_test"]))
        plan = replace(plan, target=target, description=f"{plan.description}, {_TRANSDUCTIVE}")
        (split,) = plan.problems()
        adapted = trainer.fit_and_adapt(extended, recipes, split, evidence_block, is_prior_stated=bool(study.prior))
        fitted, unadapted = [result.fitted for result in adapted], [result.unadapted for result in adapted]
        extras = {result.fitted.recipe.name: {"adaptation": Adaptation(**result.record)} for result in adapted}
    else:
        fitted = unadapted = trainer.fit_recipes(planned_corpus, recipes, plan.problems(), evidence_block)
    results, predictions = compare(plan, fitted, external, study.decision)

    within = plan_within_training_corpus(plan, study.seed, run.journal) if plan.protocol == "test" else None
    for fit, unadapted_fit in zip(fitted, unadapted, strict=True):
        fields = extras[fit.recipe.name]
        if plan.protocol == "test":
            fields["across_corpora"] = transfer_scores(plan, within, fit, unadapted_fit, trainer)
        if options.wants_cut_texts:
            fields["cut_texts"] = truncated_text_scores(plan, fit, trainer, options.cut_to)
        if corrected_plan:
            fields["corrected_texts"] = corrected_text_scores(corrected_plan, fit, trainer)
    analyses: dict[str, Any] = {}
    if plan.protocol == "test":
        extracted = fitted[0].extracted
        analyses["unfamiliar"] = check_test_familiarity(
            extracted.corpus, plan, extracted.preparation, study.seed, run.journal
        )
    if options.topic_control:
        analyses["topic_control"] = topic_control(plan, fitted[0], trainer)
    if options.unseen_l1s:
        analyses["unseen_l1s"] = unseen_l1s(
            plan, fitted[0], trainer, study.min_confidence or DEFAULT_CONFIDENCE_THRESHOLD
        )
    if options.learning_curve:
        analyses["learning_curve"] = learning_curve(plan, fitted[0], trainer)
    evidence = _evidence(run, fitted[0], evidence_block, plan) if evidence_block else None

    training_record = trainer.summarise_fits()
    results = results.with_system_fields(extras).model_copy(update=analyses | training_record)
    annotator = next(filter(None, (fit.extracted.corpus.annotator for fit in fitted)), None)
    record = run.record(corpus, annotator, recipes, used=plan.catalog) | training_record
    record["id_checksum"] = corpus.catalog.id_checksum()
    record |= {"evidence": evidence_tables.record(evidence)} if evidence else {}
    return Evaluation(results.accuracy, results.macro_f1, results, predictions, plan.assignments(), record, evidence)


def _require_adaptable(plan: Plan, run: Run) -> None:
    if plan.protocol != "test":
        raise InputError("--adapt learns from the texts of a test corpus. Give one with --test.")
    if run.study.coverage:
        raise InputError(
            "--coverage cannot be used with --adapt, because it needs labelled texts like the tested ones."
        )
    options = run.study.evaluate
    if options.wants_cut_texts or options.corrected_texts or options.topic_control:
        raise InputError(
            "--adapt cannot be used with --cut-texts, --corrected-texts or --topic-control. Those hide words, errors "
            "or prompts from the model, which would already have learned them from the test texts. Run them separately."
        )
    for recipe in run.settings.recipes:
        recipe.require_probabilities("adapt")


def _evidence_block(recipe: Recipe) -> NgramBlock | None:
    """Return the n-gram block from which to compute evidence, or None if the recipe has none.

    This is the recipe's first block of word or tag n-grams, or else its first of character n-grams. Its weighting is
    set to frequency, because rates are computed from counts.
    """
    blocks = sorted(recipe.blocks_of_type(NgramBlock).values(), key=lambda block: block.stream in CHARACTER_STREAMS)
    return blocks[0].model_copy(update={"weighting": "frequency"}).within_paragraphs() if blocks else None


def _evidence(run: Run, fitted: FittedRecipe, block: NgramBlock, plan: Plan) -> Evidence:
    user_options = run.study.evidence
    max_items = user_options.most if "most" in user_options.model_fields_set else _MAX_EVIDENCE_ITEMS
    options = user_options.model_copy(update={"stream": block.stream, "max_n": block.n_max, "most": max_items})
    return find_evidence(fitted.extracted, block, plan.train_rows, options, run.study.controls, run.journal)


def write_evaluation(run: Run, evaluation: Evaluation, draft: Draft) -> None:
    progress.stage("Writing the report")
    files: dict[str, Contents] = {
        "results.json": json_bytes(evaluation.results | run.journal.to_dict()),
        "predictions.csv": table_writer(evaluation.prediction_table),
        "splits.csv": table_writer(evaluation.split_table),
    }
    write_run(
        draft, files | evaluation_files(evaluation, run.journal, run.runner.map_on_this_machine), evaluation.record
    )


def _work(settings: Configuration) -> Work:
    work = recipe_fitting_work(settings)
    corrections = (ANY_CORRECTIONS,) if settings.study.evaluate.corrected_texts else ()
    return replace(work, finds_evidence=True, extra_columns=(*work.extra_columns, *corrections))


JOB = Job("evaluate", _KEYS, _work, default_recipe="best", compares_recipes=True)


def read_external_predictions(run: Run, plan: Plan, in_memory: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Read the predictions of external systems, match them to the test texts, and return them by system name.

    Each value of `in_memory` is a path or a table. This runs before training, so that a mismatched file fails early.
    """
    file_options = FileOptions.model_validate(
        {"format": "table", "encoding": run.study.read.encoding, "columns": _IGNORED_COLUMNS}
    )
    options = ReadOptions(file_options, run.study.limits, text_names=PREDICTION_COLUMN_NAMES)
    predictions: dict[str, np.ndarray] = {}
    named_paths: list[tuple[str, Any]] = [
        (stem(run.locate(path).name), path) for path in run.study.evaluate.predictions
    ]
    for name, path_or_table in [*named_paths, *in_memory.items()]:
        if name in [*predictions, *(recipe.name for recipe in run.settings.recipes)]:
            raise InputError(f"Two of the systems to compare are named {name!r}. Rename one, or its file.")
        if isinstance(path_or_table, str):
            source = list_source(
                Source(path=path_or_table), run.locate(path_or_table), options, Journal(), None, is_test=False
            )
            system_input = source.read(run.runner, name)
        else:
            system_input = InMemoryTable(path_or_table, options, f"the table of {name}").read(
                run.runner, name, is_test=False
            )
        rows = system_input.rows.select("id", "text", "fold", "l1").collect().to_pylist()
        predictions[name] = match_predictions(
            plan, system_input.origin, rows, lambda label: run.labeller.resolve(label, plan.labels), run.journal
        )
        run.journal.note(
            f"The answers of {name} come from another program, so we cannot check that it never saw a test text."
        )
    return predictions
