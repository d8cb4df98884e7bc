"""The `select` job, which chooses feature families and writes them as a recipe."""

from dataclasses import replace

import tomli_w

from nli_spark.analysis.audit import audit_texts
from nli_spark.analysis.selection import Selection, require_selectable_blocks, select, with_train_dev_test_split
from nli_spark.commands.job import (
    BLOCK_KEYS,
    FITTING_KEYS,
    OUTPUT_KEYS,
    Configuration,
    Job,
    Outcome,
    Work,
    recipe_fitting_work,
)
from nli_spark.commands.outputs import output_folder, write_run
from nli_spark.commands.run import Run
from nli_spark.corpus.filters import require_two_labels
from nli_spark.corpus.sides import drop_test_rows
from nli_spark.corpus.split_file import serialize_split
from nli_spark.report import score_tables
from nli_spark.report.export import rows_as_csv
from nli_spark.report.pages import selection_page


def main(run: Run) -> Outcome:
    with output_folder(run) as draft:
        selection = _select(run)
        recipe = selection.recipe.model_dump(exclude_unset=True, exclude_none=True)
        files = {
            "recipe.toml": tomli_w.dumps(recipe).encode(),
            "split.json": serialize_split(selection.split),
            "rounds.csv": rows_as_csv(selection.rounds),
            "report.html": selection_page(selection, run.journal),
        }
        write_run(draft, files, selection.record)
    out = run.study.out
    return Outcome(
        f"Kept these feature families: {', '.join(selection.recipe.features)}.",
        [score_tables.elimination_table(selection.rounds)],
        f"{out}; test it with `evaluate --recipe {out}/recipe.toml --split {out}/split.json`",
    )


def _select(run: Run) -> Selection:
    require_selectable_blocks(run.recipe)
    corpus = run.corpus(labelled=True)
    split = with_train_dev_test_split(corpus.catalog, run.study.select, run.study.seed, run.journal)
    corpus = corpus.with_catalog(drop_test_rows(split, run.journal, include_test=False, note_ending="used"))
    require_two_labels(corpus.catalog)
    audit_texts(corpus, run.journal, masks_names=run.settings.masks_names)
    (recipe,) = run.resolved_recipes(corpus)
    corpus = run.annotation.annotate_corpus(corpus, recipe.layers, preparation=recipe.preparation())
    selection = select(corpus, split, recipe, run.trainer())
    if run.study.prior:
        run.journal.note(
            "The prior does not affect which features are selected. It was saved in recipe.toml for later jobs."
        )
    return replace(selection, record=run.record(corpus, corpus.annotator, [recipe]) | selection.record)


def _work(settings: Configuration) -> Work:
    """Describe the job's work. Selection uses the classifier's raw scores, so probability settings have no effect."""
    learner = settings.recipe.learner
    return replace(recipe_fitting_work(settings), extra_keys=[f"learner.{key}" for key in ["kind", *learner.own_keys]])


JOB = Job("select", [*FITTING_KEYS, *BLOCK_KEYS, *OUTPUT_KEYS, "select"], _work, default_recipe="cimino2013-all")
