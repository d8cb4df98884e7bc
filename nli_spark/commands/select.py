"""The `select` job, which chooses feature families and writes them as a recipe."""

from dataclasses import replace

import tomli_w

from nli_spark.analysis.audit import audit_texts
from nli_spark.analysis.selection import Selection, require_choices, select, with_train_dev_test_split
from nli_spark.commands.job import (
    ALL_BLOCKS,
    FITTING,
    WRITING,
    Configuration,
    Job,
    Outcome,
    Work,
    work_of_fitting_recipes,
)
from nli_spark.commands.outputs import output_folder, write_run
from nli_spark.commands.run import Run
from nli_spark.corpus.filters import require_two_labels
from nli_spark.corpus.sides import drop_test_rows
from nli_spark.corpus.split_file import split_bytes
from nli_spark.report import score_tables
from nli_spark.report.export import rows_as_csv
from nli_spark.report.pages import selection_page


def main(run: Run) -> Outcome:
    with output_folder(run) as draft:
        selection = _select(run)
        recipe = selection.recipe.model_dump(exclude_unset=True, exclude_none=True)
        files = {
            "recipe.toml": tomli_w.dumps(recipe).encode(),
            "split.json": split_bytes(selection.split),
            "rounds.csv": rows_as_csv(selection.rounds),
            "report.html": selection_page(selection, run.journal),
        }
        write_run(draft, files, selection.record)
    out = run.study.out
    return Outcome(
        f"Kept {', '.join(selection.recipe.features)}.",
        [score_tables.disabled(selection.rounds)],
        f"{out}; test it with `evaluate --recipe {out}/recipe.toml --split {out}/split.json`",
    )


def _select(run: Run) -> Selection:
    require_choices(run.recipe)
    corpus = run.corpus(labelled=True)
    split = with_train_dev_test_split(corpus.catalog, run.study.select, run.study.seed, run.journal)
    corpus = corpus.only(drop_test_rows(split, run.journal, include_test=False, were_not="used"))
    require_two_labels(corpus.catalog)
    audit_texts(corpus, run.journal, masks_names=run.settings.masks_names)
    (recipe,) = run.resolved_recipes(corpus)
    corpus = run.annotation.of_corpus(corpus, recipe.layers, preparation=recipe.preparation())
    selection = select(corpus, split, recipe, run.trainer())
    if run.study.prior:
        run.journal.note("The recipe that was written keeps the prior, for the jobs that use it.")
    return replace(selection, record=run.record(corpus, corpus.annotator, [recipe]) | selection.record)


def _work(settings: Configuration) -> Work:
    """Describe the job's work. Selection uses the classifier's raw scores, so probability settings have no effect."""
    learner = settings.recipe.learner
    return replace(work_of_fitting_recipes(settings), keys=[f"learner.{key}" for key in ["kind", *learner.reads]])


JOB = Job("select", [*FITTING, *ALL_BLOCKS, *WRITING, "select"], _work, recipe="cimino2013-all")
