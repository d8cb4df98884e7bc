"""The `retrain` job, which decides whether to train a new version and promote it, and logs the decision."""

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from time import monotonic
from typing import Any

from nli_spark.commands.job import TRAINING_KEYS, Configuration, Job, Outcome, Work, model_training_work
from nli_spark.commands.run import Run
from nli_spark.commands.tracking import log_retraining
from nli_spark.commands.train import train, trainable_corpus
from nli_spark.corpus.loading import Corpus
from nli_spark.errors import InputError, quote_list
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.models.model_files import read_model
from nli_spark.models.recipe import Recipe
from nli_spark.registry.candidate import Candidate, Verdict
from nli_spark.registry.delivery import MIN_TEXTS_PER_L1, require_column, run_key
from nli_spark.registry.gate import Comparison
from nli_spark.registry.held_out import HoldOutRule
from nli_spark.registry.state import GateDecision, LastRun, RegistryState, Version
from nli_spark.registry.store import Registry, utc_timestamp
from nli_spark.report.table import Table, percent
from nli_spark.runners.interface import Rows
from nli_spark.settings.study import ReadSettings
from nli_spark.storage.locations import Location
from nli_spark.storage.names import timestamped_name

DEFAULT_HELD_OUT_SHARE = 0.15
EXIT_NOT_PROMOTED = 3
_DECISION_MESSAGES = {
    "promoted": "was promoted.",
    "forced": "was promoted because of --force, although it failed the checks.",
    "rejected": "was not promoted.",
    "held": "was not promoted, because the registry is on hold after a rollback. Run `release` to end the hold.",
    "rolled-back": (
        "was rolled back earlier, so it is not promoted. To promote it again, run `release` and then `retrain --force`."
    ),
}
_KEYS = [*TRAINING_KEYS, "registry", "train", "retrain", "mlflow"]


@dataclass(frozen=True)
class RetrainResult:
    """The result of `retrain`: the registry's state, the run's decision and the gate's verdict."""

    state: RegistryState
    last_run: LastRun
    verdict: Verdict | None  # None if the last decision is repeated

    @property
    def decision(self) -> str:
        is_undone = self.last_run.is_promoted and self.last_run.version != self.state.serving
        return "rolled-back" if is_undone else self.last_run.decision


def retrain(run: Run, registry: Registry) -> RetrainResult:
    """Train and judge a new version if needed, and append the decision or the failure to the registry's log."""
    registry.check_root()
    attempt = _Attempt(run, registry)
    try:
        return attempt.decide(_training_corpus(run))
    except BaseException as error:
        with suppress(Exception):  # the disk may be full
            attempt.remove_unused_version()
            if registry.exists():
                cause = str(error).strip().partition("\n")[0] or type(error).__name__
                registry.update(lambda state: state, attempt.record(None, "failed") | {"reasons": [cause]})
        raise


def _training_corpus(run: Run) -> Corpus:
    """Return the texts to learn from, without any L1 that is too small to learn."""
    corpus = run.corpus(labelled=True)
    require_column(corpus.sources, "l1", "column for the L1", run.journal)
    corpus = trainable_corpus(run, corpus)
    catalog = corpus.catalog
    rare_labels = [label for label, count in catalog.counts("l1").items() if count < MIN_TEXTS_PER_L1]
    if not rare_labels or "min_per_l1" in run.study.filter.model_fields_set:
        return corpus
    run.journal.note(
        f"Left out every L1 with fewer than {MIN_TEXTS_PER_L1} texts, which is too few to train on: "
        f"{quote_list(rare_labels)}. To keep every L1, pass --set filter.min_per_l1=1."
    )
    return corpus.with_catalog(
        catalog.drop(catalog.isin("l1", rare_labels), f"L1 with under {MIN_TEXTS_PER_L1} essays", run.journal)
    )


def _read_again(run: Run, reading: ReadSettings) -> dict[str, Rows]:
    """Read the run's inputs again with different read settings, and return the rows of each source."""
    settings = replace(run.settings, study=run.study.model_copy(update={"read": reading}))
    new_run = replace(run, settings=settings, in_memory=replace(run.in_memory, runner=run.runner), journal=Journal())
    return {source.name: source.rows for source in new_run.inputs()}


class _Attempt:
    """One attempt to train a candidate version, judge it and log the decision."""

    def __init__(self, run: Run, registry: Registry) -> None:
        self.run, self.registry = run, registry
        self.name = timestamped_name()
        self._started_at = utc_timestamp()
        self._start_seconds = monotonic()
        self._resolved_recipes: list[Recipe] = []
        self._training_split: Corpus | None = None
        self._training_seconds = 0.0

    def _candidate(self, name: str, corpus: Corpus) -> Candidate:
        run = self.run
        return Candidate(self.registry, name, corpus, run.annotation, run.study.read, partial(_read_again, run))

    def decide(self, corpus: Corpus) -> RetrainResult:
        """Train and judge a candidate if needed, and log the decision. Retry if another run logs an entry first."""
        run = self.run
        self._resolved_recipes = run.resolved_recipes(corpus)
        (recipe,) = self._resolved_recipes
        key = run_key(corpus, recipe, run.study.seed, run.annotation, run.study.fitting)
        new_candidate = self._candidate(self.name, corpus)
        while True:
            state = self.registry.read_state()
            rule = self._hold_out_rule(state)
            identical_run = state.last if state.last and state.last.key == key else None
            if (
                identical_run
                and identical_run.version in state.version_names
                and not self._is_intact(identical_run.version)
            ):
                identical_run = None
            if state.serving and not identical_run and not run.study.retrain.force:
                new_candidate.require_same_authors(state.serving, rule)
            if identical_run and not self._should_reconsider(state, identical_run):
                result = RetrainResult(state, identical_run, None)
                record = self.record(corpus, result.decision)
            else:
                if identical_run and identical_run.version in state.version_names:
                    candidate = self._candidate(identical_run.version, corpus)
                else:
                    candidate = self._train_candidate(new_candidate, recipe, rule, state)
                result, record = self._judge(corpus, candidate, state, key, rule)
            progress.stage("Recording the decision")
            outcome = {
                "version": result.last_run.version,
                "reasons": result.last_run.reasons,
                "repeated": not result.verdict,
            }
            if self.registry.append(result.state, record | outcome):
                self.remove_unused_version()
                return result

    def _hold_out_rule(self, state: RegistryState) -> HoldOutRule:
        requested_share = self.run.study.retrain.held_out
        if state.last and requested_share not in (None, state.last.held_out):
            raise InputError(
                f"This registry was created with --held-out {state.last.held_out:g}. With another share of the "
                "authors, its models would be tested on texts that they were trained on. Run it without --held-out, or "
                "start a new registry."
            )
        return (
            HoldOutRule(state.last.held_out, state.last.normalises_ids)
            if state.last
            else HoldOutRule(requested_share or DEFAULT_HELD_OUT_SHARE, True)
        )

    def _should_reconsider(self, state: RegistryState, last: LastRun) -> bool:
        """Return whether the last decision should be made again although the data and recipe are unchanged.

        The possible causes are --force, a different margin, the end of a hold, or a failed comparison whose damaged
        files may since have been restored.
        """
        options = self.run.study.retrain
        is_requested = (options.force or last.decision == "held") and not state.hold
        can_differ = not last.is_promoted and (options.margin != last.margin or not last.was_compared)
        return (is_requested or can_differ) and last.version != state.serving

    def _is_intact(self, version: str) -> bool:
        try:
            self.registry.check_version(version)
        except InputError as error:
            self.run.journal.warn(f"The version from the last run cannot be used, so it was trained again. {error}")
            return False
        return True

    def _train_candidate(
        self, candidate: Candidate, recipe: Recipe, rule: HoldOutRule, state: RegistryState
    ) -> Candidate:
        started = monotonic()
        self._training_split = self._training_split or candidate.hold_out(rule)
        candidate.train(self._training_split, state, partial(train, self.run, recipe=recipe))
        self._training_seconds += monotonic() - started
        return candidate

    def _judge(
        self, corpus: Corpus, candidate: Candidate, state: RegistryState, key: str, rule: HoldOutRule
    ) -> tuple[RetrainResult, dict[str, Any]]:
        margin = self.run.study.retrain.margin
        verdict = candidate.evaluate(state, rule, margin)
        name, recipe = candidate.name, self.run.recipe
        decision: GateDecision = "promoted"
        if verdict.reasons:
            decision = "forced" if self.run.study.retrain.force and not state.hold else "rejected"
        elif state.hold:
            decision = "held"
        last = LastRun(
            key=key,
            version=name,
            decision=decision,
            reasons=verdict.reasons,
            recipe=recipe.model_dump(mode="json"),
            held_out=rule.share,
            normalises_ids=rule.normalises_ids,
            margin=margin,
            was_compared=verdict.was_compared,
        )
        model_record = candidate.model(name).record
        version = Version(
            name=name,
            created=model_record["created"],
            recipe=recipe.name,
            documents=model_record["data"]["documents"],
            macro_f1=verdict.macro_f1,
            decision=decision,
        )
        state = state.replace(versions=[*(other for other in state.versions if other.name != name), version], last=last)
        if last.is_promoted:
            # Keep the benchmark until a version scores at least as well, so that small losses cannot accumulate.
            is_below_benchmark = any(
                comparison.loss > 0 for comparison in verdict.comparisons if comparison.version == state.benchmark
            )
            benchmark = state.benchmark if is_below_benchmark and decision == "promoted" else name
            state = state.replace(
                served=[*(served for served in state.served if served != name), name], benchmark=benchmark
            )
        return RetrainResult(state, last, verdict), self.record(corpus, decision) | {
            "trained_on": {key: model_record["data"][key] for key in ("documents", "tokens", "labels")},
            "macro_f1": verdict.macro_f1,
            "comparisons": list(map(asdict, verdict.comparisons)),
            "drift": verdict.drift,
        }

    def record(self, corpus: Corpus | None, decision: str) -> dict[str, Any]:
        seconds = {"in_all": round(monotonic() - self._start_seconds, 1), "training": round(self._training_seconds, 1)}
        return {"decision": decision, "started": self._started_at, "seconds": seconds} | self.run.record(
            corpus, recipes=self._resolved_recipes
        )

    def remove_unused_version(self) -> None:
        if self.name not in self.registry.read_state().version_names:
            self.registry.version_folder(self.name).remove()


def main(run: Run) -> Outcome:
    registry = Registry(run.require_location("registry"), run.journal)
    is_new = not registry.exists()
    result = retrain(run, registry)
    if run.study.mlflow.uri and result.verdict:  # a run that trained nothing is not logged
        model, entry = (
            read_model(registry.model_folder(result.last_run.version)),
            registry.log_entry_file(result.state.number + 1),
        )
        tags = {"version": result.last_run.version, "decision": result.decision}
        try:
            log_retraining(run, model, result.verdict.macro_f1, entry, tags)
        except Exception as error:  # the decision has been made, and the exit status must report it
            run.journal.warn(f"The run could not be logged to MLflow: {error}")
    last, verdict, state = result.last_run, result.verdict, result.state
    sentences = [f"There was no registry at {registry.root}, so one was created."] if is_new else []
    sentences += [
        f"The recipe {run.recipe.name} has a macro-F1 of {percent(verdict.macro_f1)}% on the held-out texts."
        if verdict
        else "The data and the recipe are unchanged, so nothing was trained.",
        f"Version {last.version} {_DECISION_MESSAGES[result.decision]}",
        *last.reasons,
    ]
    if verdict and verdict.drift and result.decision in ("promoted", "forced"):
        for change, verb in (("added", "can now also predict"), ("lost", "can no longer predict")):
            if labels := verdict.drift["labels"][change]:
                sentences.append(f"The model {verb} {quote_list(labels)}.")
    if result.decision == "rejected" and last.was_compared:
        sentences.append(
            f"To promote it anyway, {'run `release` and then ' if state.hold else ''}run `retrain` again with --force."
        )
    if state.serving != last.version or state.hold:
        sentences.append(
            f"Version {state.serving} is being served{', and the registry is on hold' if state.hold else ''}."
        )
    return Outcome(
        " ".join(sentences),
        [_comparison_table(verdict.comparisons)] if verdict and verdict.comparisons else [],
        str(registry.log_entry_file(state.number + 1)),
        exit_status=0 if result.decision in ("promoted", "forced") else EXIT_NOT_PROMOTED,
    )


def _comparison_table(comparisons: list[Comparison]) -> Table:
    rows = [
        [
            row.against,
            row.texts,
            f"{row.documents:,}",
            *map(percent, [row.macro_f1, row.candidate_macro_f1, row.margin]),
        ]
        for row in comparisons
    ]
    return Table(
        "Macro-F1 (%) of earlier versions (Theirs) and of the new one (Candidate), and the loss allowed (Margin)",
        ["Against", "Texts", "Essays", "Theirs", "Candidate", "Margin"],
        rows,
        2,
    )


def _serving_recipe(location: Location) -> Recipe | None:
    registry = Registry(location)
    state = registry.read_state()
    if not state.serving:
        return None
    if state.last and state.last.version == state.serving:
        with suppress(ValueError):
            return Recipe.model_validate(state.last.recipe)
    try:
        return read_model(registry.model_folder(state.serving)).recipe
    except InputError as error:
        raise InputError(f"The serving version's recipe cannot be read, so name one with --recipe. {error}") from None


def _work(settings: Configuration) -> Work:
    return replace(model_training_work(settings), model_path=settings.study.registry)


JOB = Job("retrain", _KEYS, _work, default_recipe="best", find_stored_recipe=_serving_recipe)
