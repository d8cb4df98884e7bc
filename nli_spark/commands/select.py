"""The job `select`."""

from dataclasses import replace

import tomli_w

from nli_spark.analysis.audit import warn_of_texts
from nli_spark.analysis.selection import Selection, require_choices, select, with_three_sides
from nli_spark.commands.outcome import RUN_FORMAT, Outcome, output_folder
from nli_spark.commands.run import Run
from nli_spark.corpus.filters import require_two_labels
from nli_spark.corpus.sides import without_test_rows
from nli_spark.corpus.split_file import split_bytes
from nli_spark.report import views
from nli_spark.report.pages import selection_page
from nli_spark.report.tables import rows_as_csv


def main(run: Run) -> Outcome:
    with output_folder(run) as draft:
        selection = _select(run)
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


def _select(run: Run) -> Selection:
    require_choices(run.recipe)
    corpus = run.corpus(labelled=True)
    split = with_three_sides(corpus.catalog, run.study.select, run.study.seed, run.journal)
    catalog = without_test_rows(split, run.journal, "used")
    require_two_labels(catalog)
    warn_of_texts(corpus.only(catalog), run.journal)
    corpus = run.annotated(corpus.only(catalog), [run.recipe])
    selection = select(corpus, split, run.recipe, run.trainer())
    return replace(selection, record=run.record(corpus.describe(), corpus.annotator) | selection.record)
