"""One scheduled run: whether to train, whether to promote, and the record of it."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from time import monotonic
from typing import Any

from nli_spark.commands.run import Run
from nli_spark.commands.train import train, trainable
from nli_spark.corpus.loading import Corpus
from nli_spark.errors import InputError
from nli_spark.feedback import progress
from nli_spark.models.recipe import Recipe
from nli_spark.registry.candidate import Candidate, Verdict
from nli_spark.registry.fingerprint import run_key
from nli_spark.registry.state import Decision, LastRun, State, Version
from nli_spark.registry.store import Registry, now
from nli_spark.storage.names import new_name

HELD_OUT = 0.15


@dataclass(frozen=True)
class Retrained:
    state: State
    last: LastRun
    verdict: Verdict | None  # None if the last decision is repeated

    @property
    def decision(self) -> str:
        is_undone = self.last.is_promoted and self.last.version != self.state.serving
        return "rolled-back" if is_undone else self.last.decision


def retrain(run: Run, registry: Registry) -> Retrained:
    registry.check_place()
    attempt = _Attempt(run, registry)
    try:
        return attempt.decide(trainable(run, run.corpus(labelled=True)))
    except BaseException as error:
        with suppress(Exception):  # the disk may be full
            attempt.remove_unused_version()
            if registry.exists():
                cause = str(error).strip().partition("\n")[0] or type(error).__name__
                registry.update(lambda state: state, attempt.record(None, "failed") | {"reasons": [cause]})
        raise


class _Attempt:
    def __init__(self, run: Run, registry: Registry) -> None:
        self.run, self.registry = run, registry
        self.name = new_name()
        self._started = now()
        self._clock = monotonic()
        self._settled: list[Recipe] = []
        self._rest: Corpus | None = None
        self._training_seconds = 0.0

    def _candidate(self, name: str, corpus: Corpus) -> Candidate:
        return Candidate(self.registry, name, corpus, self.run.annotation, self.run.study.read, self.run.journal)

    def decide(self, corpus: Corpus) -> Retrained:
        """Goes round again if another run records something first."""
        run = self.run
        self._settled = run.settled_recipes(corpus)
        (recipe,) = self._settled
        key = run_key(corpus, recipe, run.study.seed, run.annotation, run.study.fitting)
        new = self._candidate(self.name, corpus)
        while True:
            state = self.registry.state()
            share = self._share(state)
            same = state.last if state.last and state.last.key == key else None
            if same and same.version in state.names and not self._is_whole(same.version):
                same = None
            if same and not self._is_reopened(state, same):
                done = Retrained(state, same, None)
                record = self.record(corpus, done.decision)
            else:
                if same and same.version in state.names:
                    candidate = self._candidate(same.version, corpus)
                else:
                    candidate = self._trained(new, recipe, share, state)
                done, record = self._judge(corpus, candidate, state, key, share)
            progress.stage("Recording the decision")
            about = {"version": done.last.version, "reasons": done.last.reasons, "repeated": not done.verdict}
            if self.registry.append(done.state, record | about):
                self.remove_unused_version()
                return done

    def _share(self, state: State) -> float:
        given = self.run.study.retrain.held_out
        if state.last and given not in (None, state.last.held_out):
            raise InputError(
                f"This registry holds out {state.last.held_out:g} of the authors, and another share would test its "
                "models on texts that they have seen. Leave --held-out out, or start a new registry."
            )
        return state.last.held_out if state.last else given or HELD_OUT

    def _is_reopened(self, state: State, last: LastRun) -> bool:
        """By --force, another margin, the end of a hold, or the chance that what was damaged has been restored."""
        wanted = self.run.study.retrain
        is_asked = (wanted.force or last.decision == "held") and not state.hold
        can_differ = not last.is_promoted and (wanted.margin != last.margin or not last.was_compared)
        return (is_asked or can_differ) and last.version != state.serving

    def _is_whole(self, version: str) -> bool:
        try:
            self.registry.check_version(version)
        except InputError as error:
            self.run.journal.warn(f"The last run's version is trained again. {error}")
            return False
        return True

    def _trained(self, new: Candidate, recipe: Recipe, share: float, state: State) -> Candidate:
        started = monotonic()
        self._rest = self._rest or new.hold_out(share)
        new.train(self._rest, state, partial(train, self.run, recipe=recipe))
        self._training_seconds += monotonic() - started
        return new

    def _judge(
        self, corpus: Corpus, candidate: Candidate, state: State, key: str, share: float
    ) -> tuple[Retrained, dict[str, Any]]:
        margin = self.run.study.retrain.margin
        verdict = candidate.judge(state, share, margin)
        name, recipe = candidate.name, self.run.recipe
        decision: Decision = "promoted"
        if verdict.reasons:
            decision = "forced" if self.run.study.retrain.force and not state.hold else "rejected"
        elif state.hold:
            decision = "held"
        last = LastRun(
            key=key,
            version=name,
            decision=decision,
            reasons=verdict.reasons,
            recipe=recipe,
            held_out=share,
            margin=margin,
            was_compared=verdict.was_compared,
        )
        trained = candidate.model(name).record
        version = Version(
            name=name,
            created=trained["created"],
            recipe=recipe.name,
            documents=trained["data"]["documents"],
            macro_f1=verdict.macro_f1,
            decision=decision,
        )
        state = state.but(versions=[*(kept for kept in state.versions if kept.name != name), version], last=last)
        if last.is_promoted:
            # The benchmark stays until it is equalled, so that small losses cannot add up.
            has_lost = any(found.loss > 0 for found in verdict.comparisons if found.version == state.benchmark)
            benchmark = state.benchmark if has_lost and decision == "promoted" else name
            state = state.but(
                served=[*(served for served in state.served if served != name), name], benchmark=benchmark
            )
        return Retrained(state, last, verdict), self.record(corpus, decision) | {
            "trained_on": {key: trained["data"][key] for key in ("documents", "tokens", "labels")},
            "macro_f1": verdict.macro_f1,
            "comparisons": list(map(asdict, verdict.comparisons)),
            "drift": verdict.drift,
        }

    def record(self, corpus: Corpus | None, decision: str) -> dict[str, Any]:
        seconds = {"in_all": round(monotonic() - self._clock, 1), "training": round(self._training_seconds, 1)}
        return {"decision": decision, "started": self._started, "seconds": seconds} | self.run.record(
            corpus, recipes=self._settled
        )

    def remove_unused_version(self) -> None:
        if self.name not in self.registry.state().names:
            self.registry.version(self.name).remove()
