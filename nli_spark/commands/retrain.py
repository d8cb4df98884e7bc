"""The job `retrain`."""

from contextlib import suppress
from dataclasses import replace

from nli_spark.commands.job import TRAINING, Configuration, Job, Outcome, Work, training_one_model
from nli_spark.commands.retraining import retrain
from nli_spark.commands.run import Run
from nli_spark.commands.tracking import log_retraining
from nli_spark.errors import InputError, listing
from nli_spark.models.model_files import read_model
from nli_spark.models.recipe import Recipe
from nli_spark.registry.gate import Comparison
from nli_spark.registry.store import Registry
from nli_spark.report.views import View, percent
from nli_spark.storage.locations import Location

NOT_PROMOTED = 3
_DECISIONS = {
    "promoted": "was promoted.",
    "forced": "was promoted by --force.",
    "rejected": "was not promoted.",
    "held": "was not promoted, as a rollback holds. `release` ends that.",
    "rolled-back": "was rolled back, and stays so. After `release`, --force promotes it again.",
}


def main(run: Run) -> Outcome:
    registry = Registry(run.place("registry"), run.journal)
    is_new = not registry.exists()
    done = retrain(run, registry)
    if run.study.mlflow.uri and done.verdict:  # a run that trained nothing is not logged
        model, entry = read_model(registry.model(done.last.version)), registry.entry(done.state.number + 1)
        tags = {"version": done.last.version, "decision": done.decision}
        try:
            log_retraining(run, model, done.verdict.macro_f1, entry, tags)
        except Exception as error:  # the decision has been made, and the exit status must report it
            run.journal.warn(f"The run could not be logged to MLflow: {error}")
    last, verdict, state = done.last, done.verdict, done.state
    sentences = [f"There was no registry at {registry.root}, so one was created."] if is_new else []
    sentences += [
        f"Recipe {run.recipe.name}, with a held-out macro-F1 of {percent(verdict.macro_f1)}%."
        if verdict
        else "The data and the recipe are unchanged, so nothing was trained.",
        f"Version {last.version} {_DECISIONS[done.decision]}",
        *last.reasons,
    ]
    if verdict and verdict.drift and done.decision in ("promoted", "forced"):
        for change, verb in (("added", "now also answers"), ("lost", "no longer answers")):
            if labels := verdict.drift["labels"][change]:
                sentences.append(f"The registry {verb} {listing(labels)}.")
    if done.decision == "rejected" and last.was_compared:
        sentences.append(
            f"If the change is intended, {'`release` and then ' if state.hold else ''}--force promotes it."
        )
    if state.serving != last.version or state.hold:
        sentences.append(f"Version {state.serving} serves{', on hold after a rollback' if state.hold else ''}.")
    return Outcome(
        " ".join(sentences),
        [_view(verdict.comparisons)] if verdict and verdict.comparisons else [],
        str(registry.entry(state.number + 1)),
        status=0 if done.decision in ("promoted", "forced") else NOT_PROMOTED,
    )


def _view(comparisons: list[Comparison]) -> View:
    rows = [
        [
            row.against,
            row.texts,
            f"{row.documents:,}",
            *map(percent, [row.macro_f1, row.candidate_macro_f1, row.margin]),
        ]
        for row in comparisons
    ]
    return View("Macro-F1 (%)", ["Against", "Texts", "Essays", "Theirs", "Candidate", "Margin"], rows, 2)


def _serving_recipe(location: Location) -> Recipe | None:
    registry = Registry(location)
    state = registry.state()
    if not state.serving:
        return None
    if state.last and state.last.version == state.serving:
        with suppress(ValueError):
            return Recipe.model_validate(state.last.recipe)
    try:
        return read_model(registry.model(state.serving)).recipe
    except InputError as error:
        raise InputError(f"The serving version's recipe cannot be read, so name one with --recipe. {error}") from None


def _work(settings: Configuration) -> Work:
    return replace(training_one_model(settings), model_at=settings.study.registry)


_KEYS = [*TRAINING, "registry", "train", "retrain", "mlflow"]
JOB = Job("retrain", _KEYS, _work, recipe="best", stored_recipe=_serving_recipe)
