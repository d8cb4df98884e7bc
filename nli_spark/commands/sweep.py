"""The job `sweep`."""

from nli_spark import progress
from nli_spark.commands.outcome import RUN_FORMAT, Outcome, output_folder
from nli_spark.corpus.loading import load_corpus
from nli_spark.corpus.reading import read_inputs
from nli_spark.publish import Draft, json_bytes
from nli_spark.report import views
from nli_spark.report.pages import sweep_files
from nli_spark.report.sweep_tables import sweep_tables
from nli_spark.report.tables import rows_as_csv
from nli_spark.run import Run
from nli_spark.studies.sweeping import Sweep, sweep


def main(run: Run) -> Outcome:
    with output_folder(run) as draft:
        swept = sweep(run, load_corpus(run, read_inputs(run, with_test=True), labelled=True))
        write_sweep(run, swept, draft)
    return Outcome(describe(swept), main_views(swept), f"{run.study.out}; open report.html there")


def describe(swept: Sweep) -> str:
    baselines = ", ".join(f"{name} {views.percent(level)}%" for name, level in views.baselines(swept.best).items())
    return f"Protocol: {swept.record['protocol']['description']}. Baselines: {baselines}."


def main_views(swept: Sweep) -> list[views.View]:
    return [table.view for name, table in sweep_tables(swept).items() if name in ("best", "drop")]


def write_sweep(run: Run, swept: Sweep, draft: Draft) -> None:
    progress.stage("Writing the report")
    for name, rows in {"results": swept.results, "summary": swept.summary, "splits": swept.splits}.items():
        draft.write(f"{name}.csv", rows_as_csv(rows))
    draft.write("best.json", json_bytes(swept.best))
    for name, data in sweep_files(swept, run.journal).items():
        draft.write(name, data)
    draft.record = RUN_FORMAT | swept.record
