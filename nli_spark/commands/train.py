"""The `train` job, which fits one model and saves it."""

from contextlib import nullcontext
from dataclasses import replace

from nli_spark.analysis.audit import audit_texts
from nli_spark.commands.job import TRAINING_KEYS, Job, Outcome, model_training_work
from nli_spark.commands.outputs import model_output
from nli_spark.commands.run import Run
from nli_spark.commands.tracking import log_training
from nli_spark.corpus.groups import warn_of_large_group
from nli_spark.corpus.loading import Corpus
from nli_spark.corpus.sides import checked_split_column, drop_test_rows
from nli_spark.errors import plural
from nli_spark.evaluation.results import Adaptation
from nli_spark.models.model import Model
from nli_spark.models.model_files import write_model
from nli_spark.models.recipe import Recipe
from nli_spark.models.training import require_trainable
from nli_spark.report import score_tables
from nli_spark.report.findings import adaptation_sentence
from nli_spark.text.names import gazetteer_version


def run_train(run: Run) -> Model:
    with model_output(run) if run.study.model else nullcontext() as draft:
        model = train(run, run.corpus(labelled=True))
        if draft:
            write_model(model, draft)
    log_training(run, model)
    return model


def main(run: Run) -> Outcome:
    run.require_location("model")
    model = run_train(run)
    features = plural(model.record["features"], "feature")
    adaptation = model.record.get("adaptation")
    return Outcome(
        f"Trained the recipe {run.recipe.name}, with {features}. Classifier: {model.record['learner']}."
        + (f" {adaptation_sentence(Adaptation(**adaptation))}" if adaptation else ""),
        [score_tables.label_counts("Trained on", model.record["data"]["labels"])],
        str(run.study.model),
    )


def trainable_corpus(run: Run, corpus: Corpus) -> Corpus:
    """Return the part of the corpus that may be trained on, which excludes test texts unless configured otherwise."""
    include_test = run.study.train.include_test
    if not include_test:
        checked_split_column(corpus.catalog)  # rejects an unknown `split` value, which might mark a test set
    note_ending = "trained on. To include them, pass --set train.include_test=true"
    return corpus.with_catalog(
        drop_test_rows(corpus.catalog, run.journal, include_test=include_test, note_ending=note_ending)
    )


def train(run: Run, corpus: Corpus, recipe: Recipe | None = None) -> Model:
    """Audit the corpus and train a model on it.

    Pass `recipe` if the run's recipe has already been resolved against the corpus.
    """
    is_target = corpus.catalog["is_test"]
    target, corpus = (
        corpus.catalog.take(is_target),
        trainable_corpus(run, corpus.with_catalog(corpus.catalog.take(~is_target))),
    )
    if target:
        run.recipe.require_probabilities("adapt_to")
    require_trainable(corpus.catalog, run.recipe)
    audit_texts(corpus, run.journal, masks_names=run.settings.masks_names)
    warn_of_large_group(corpus.catalog, 1 / run.recipe.inner_folds, run.journal)
    recipe = recipe or run.resolved_recipes(corpus)[0]
    model = run.trainer().train(corpus, recipe, target, is_prior_stated=bool(run.study.prior))
    record = run.record(corpus, model.annotator, [recipe]) | model.record
    return replace(model, record=record | {"name_list": gazetteer_version()} if recipe.mask_names else record)


JOB = Job(
    "train",
    [*TRAINING_KEYS, "model", "overwrite", "train", "adapt_to", "mlflow"],
    model_training_work,
    default_recipe="best",
    allows_repeated_rows=True,
)
