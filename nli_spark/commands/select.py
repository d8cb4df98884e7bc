"""The job `select`."""

import tomli_w

from nli_spark.commands.outcome import RUN_FORMAT, Outcome, output_folder
from nli_spark.corpus.loading import load_corpus
from nli_spark.corpus.reading import read_inputs
from nli_spark.corpus.split_file import split_bytes
from nli_spark.report import views
from nli_spark.report.pages import selection_page
from nli_spark.report.tables import rows_as_csv
from nli_spark.run import Run
from nli_spark.studies.selection import select


def main(run: Run) -> Outcome:
    with output_folder(run) as draft:
        selection = select(run, load_corpus(run, read_inputs(run), labelled=True))
        recipe = selection.recipe.model_dump(exclude_unset=True, exclude_none=True)
        draft.write("recipe.toml", tomli_w.dumps(recipe).encode())
        draft.write("split.json", split_bytes(selection.split))
        draft.write("rounds.csv", rows_as_csv(selection.rounds))
        draft.write("report.html", selection_page(selection, run.journal))
        draft.record = RUN_FORMAT | selection.record
    out = run.study.out
    return Outcome(
        f"Kept {', '.join(selection.recipe.features)}.",
        [views.disabled(selection.rounds)],
        f"{out}; test it with `evaluate --recipe {out}/recipe.toml --split {out}/split.json`",
    )
