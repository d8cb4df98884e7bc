"""The job `evaluate`."""

from dataclasses import replace

from nli_spark.analysis.audit import warn_of_leaks
from nli_spark.analysis.evidence import find_evidence
from nli_spark.commands.outcome import RUN_FORMAT, Outcome, output_folder
from nli_spark.commands.run import Run
from nli_spark.corpus.loading import Corpus
from nli_spark.evaluation.comparison import Evaluation, check_recipes, compare
from nli_spark.evaluation.protocols import plan_evaluation
from nli_spark.evaluation.topic import topic_control
from nli_spark.feedback import progress
from nli_spark.report import views
from nli_spark.report.pages import evaluation_files
from nli_spark.report.tables import rows_as_csv
from nli_spark.storage.publish import Draft, json_bytes


def main(run: Run) -> Outcome:
    with output_folder(run) as draft:
        evaluation = evaluate(run, run.corpus(labelled=True))
        write_evaluation(run, evaluation, draft)
    results = evaluation.results
    compared = results.get("recipes")
    if compared:
        summary, shown = "", [views.side_by_side(compared), views.paired_tests(compared)]
    else:
        prior = f", with the prior {results['prior']}" if "prior" in results else ""
        summary, shown = f"Recipe {run.recipe.name}{prior}. ", [views.headline(results), views.per_l1(results)]
    return Outcome(
        f"{summary}Protocol: {results['protocol']['description']}.",
        [*shown, *views.on_request(results)],
        f"{run.study.out}; open report.html there",
    )


def evaluate(run: Run, corpus: Corpus) -> Evaluation:
    study, trainer = run.study, run.trainer()
    plan = plan_evaluation(
        corpus.catalog, study.protocol, study.seed, run.journal, include_test=study.train.include_test
    )
    warn_of_leaks(corpus.only(plan.catalog), plan.splits, run.journal)
    check_recipes(plan, run.recipes, run.journal)
    used = run.annotated(corpus.only(plan.catalog), run.recipes)
    topic = {"topic_control": topic_control(used, plan, run.recipe, trainer)} if study.evaluate.topic_control else {}
    extracted, fitted = trainer.fit_recipes(used, run.recipes, plan.problems())
    found, fits = compare(plan, run.recipes, fitted, study.min_confidence), trainer.account()
    evidence = find_evidence(extracted, run.recipe, plan, run.journal)
    record = run.record(corpus.describe(), used.annotator) | fits
    return replace(found, results=found.results | topic | fits, record=record, evidence=evidence)


def write_evaluation(run: Run, evaluation: Evaluation, draft: Draft) -> None:
    progress.stage("Writing the report")
    draft.write("results.json", json_bytes(evaluation.results | run.journal.record()))
    draft.write("predictions.csv", rows_as_csv(evaluation.predictions))
    draft.write("splits.csv", rows_as_csv(evaluation.splits))
    for name, data in evaluation_files(evaluation, run.journal).items():
        draft.write(name, data)
    draft.record = RUN_FORMAT | evaluation.record
