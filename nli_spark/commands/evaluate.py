"""The job `evaluate`."""

from nli_spark import progress
from nli_spark.commands.outcome import RUN_FORMAT, Outcome, output_folder
from nli_spark.corpus.loading import load_corpus
from nli_spark.corpus.reading import read_inputs
from nli_spark.publish import Draft, json_bytes
from nli_spark.report import views
from nli_spark.report.pages import evaluation_files
from nli_spark.report.tables import rows_as_csv
from nli_spark.run import Run
from nli_spark.studies.evaluation import Evaluation, evaluate


def main(run: Run) -> Outcome:
    with output_folder(run) as draft:
        evaluation = evaluate(run, load_corpus(run, read_inputs(run, with_test=True), labelled=True))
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


def write_evaluation(run: Run, evaluation: Evaluation, draft: Draft) -> None:
    progress.stage("Writing the report")
    draft.write("results.json", json_bytes(evaluation.results | run.journal.record()))
    draft.write("predictions.csv", rows_as_csv(evaluation.predictions))
    draft.write("splits.csv", rows_as_csv(evaluation.splits))
    for name, data in evaluation_files(evaluation, run.journal).items():
        draft.write(name, data)
    draft.record = RUN_FORMAT | evaluation.record
