"""A version that `retrain` trains, and measures against those that have served."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from nli_spark.annotation.annotating import Annotation
from nli_spark.corpus.loading import Corpus
from nli_spark.errors import InputError, listing, plural
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.models.model import Model
from nli_spark.models.model_files import MARKER, read_model, write_model
from nli_spark.models.predictor import Predictor
from nli_spark.registry.drift import drift
from nli_spark.registry.gate import FEWEST_TO_JUDGE, WEAK_MARGIN, AnswerKey, Comparison
from nli_spark.registry.held_out import Frozen, freeze, is_held_out, resembles
from nli_spark.registry.state import State
from nli_spark.registry.store import Registry
from nli_spark.settings.study import Reading
from nli_spark.storage.publish import publish_folder


@dataclass(frozen=True)
class Verdict:
    macro_f1: float
    comparisons: list[Comparison]
    reasons: list[str]  # not to promote it
    drift: dict[str, Any] | None
    was_compared: bool = True


class Candidate:
    def __init__(
        self, registry: Registry, name: str, corpus: Corpus, annotation: Annotation, reading: Reading, journal: Journal
    ) -> None:
        self.registry, self.name, self.journal = registry, name, journal
        self._corpus, boilerplate = corpus, corpus.cleaning.boilerplate
        self._frozen = cache(
            lambda version: Frozen.read(corpus.runner, registry.version(version), reading, boilerplate)
        )
        self.model = cache(lambda version: read_model(registry.model(version)))
        self._answers = cache(
            lambda version, texts: self._frozen(texts).answers(Predictor(self.model(version), journal, annotation))
        )
        self._left_out: np.ndarray | None = None

    def hold_out(self, share: float) -> Corpus:
        """Freezes today's held-out texts, and gives the rest."""
        corpus = self._corpus
        held = is_held_out(corpus.catalog, share)
        if not held.any() or held.all():
            raise InputError(
                f"A share of {share:g} holds out {'all' if held.any() else 'none'} of these few authors. "
                "Add essays, or change --held-out."
            )
        progress.stage(f"Holding out {held.sum():,} of {plural(len(held), 'document')}")
        self.registry.create()
        freeze(corpus.only(corpus.catalog.take(held)), self.registry.version(self.name))
        return corpus.only(corpus.catalog.drop(held, "held out", self.journal))

    def train(self, rest: Corpus, state: State, train: Callable[[Corpus], Model]) -> None:
        """Called again if another run has changed the state. That seldom changes what may be trained on."""
        progress.stage("Looking for copies of held-out texts")
        sets = [self._frozen(self.name)]
        for name in _references(state):
            with suppress(InputError):  # `judge` names the damage, and compares nothing
                sets.append(self._frozen(name))
        copies = resembles(rest, sets)
        if self._left_out is not None and not (copies & ~self._left_out).any():
            return
        self._left_out = copies
        reason = "copy or near copy of a held-out text"
        self.journal.dropped.pop(reason, None)
        model = train(rest.only(rest.catalog.drop(copies, reason, self.journal)))
        progress.stage(f"Saving version {self.name}")
        with publish_folder(self.registry.model(self.name), MARKER, overwrite=True) as draft:
            write_model(model, draft)
        # From here on the model is the saved one, so that it is its files that are judged.
        self.model.cache_clear()
        self._answers.cache_clear()

    def judge(self, state: State, share: float, least_margin: float) -> Verdict:
        progress.stage("Scoring the held-out texts")
        score = AnswerKey(self._frozen(self.name).catalog).macro_f1(self._answers(self.name, self.name))
        self._warn_of_blind_spots()
        if not state.serving:
            return Verdict(score, [], [], None)
        try:
            serving: Model = self.model(state.serving)
            comparisons = [
                self._compare(role, version, texts, least_margin)
                for version, role in _references(state).items()
                for texts in (self.name, version)
                if texts == version or not self._may_have_seen_todays_texts(version, share)
            ]
        except InputError as error:
            reason = f"It cannot be compared with the versions that served. {error} Or pass --force to promote it."
            return Verdict(score, [], [reason], None, was_compared=False)
        widest = max(comparison.margin for comparison in comparisons)
        if widest > max(least_margin, WEAK_MARGIN):
            self.journal.warn(
                f"The gate is weak: with so few held-out authors, a loss of up to {100 * widest:.1f} points passes as "
                "chance. Check the new version yourself, or add essays."
            )
        drifted = drift(serving, self.model(self.name))
        lost = [f"It has lost the L1 {listing(drifted['labels']['lost'])}."] if drifted["labels"]["lost"] else []
        failed = [str(comparison) for comparison in comparisons if comparison.fails]
        return Verdict(score, comparisons, [*lost, *failed], drifted)

    def _may_have_seen_todays_texts(self, version: str, share: float) -> bool:
        """Before model format 4, texts were held out by the author as typed, even where that names nobody."""
        catalog = self._corpus.catalog
        is_older = self.model(version).record["format_version"] < 4
        if is_older and (is_held_out(catalog, share) & ~is_held_out(catalog, share, "author")).any():
            self.journal.note(f"Version {version} may have seen today's held-out texts, so only its own are compared.")
            return True
        return False

    def _warn_of_blind_spots(self) -> None:
        held = self._frozen(self.name).catalog.counts("l1")
        taught = self.model(self.name).labels
        if untaught := [label for label in held if label not in taught]:
            self.journal.warn(
                f"Every author of the L1 {listing(untaught)} is held out, so this version never gives that answer. "
                "Add essays by more of its authors."
            )
        if unseen := [label for label in taught if held.get(label, 0) < FEWEST_TO_JUDGE]:
            self.journal.warn(
                f"The gate is weak for the L1 {listing(unseen)}: under {FEWEST_TO_JUDGE} texts of it are held out."
            )

    def _compare(self, role: str, version: str, texts: str, least_margin: float) -> Comparison:
        key = AnswerKey(self._frozen(texts).catalog)
        ours, theirs = self._answers(self.name, texts), self._answers(version, texts)
        margin = key.margin(ours, theirs, least_margin)
        if not key.can_tell_chance:
            self.journal.warn(
                "The gate is weak: under five authors are held out, too few to tell a loss from chance. So --margin "
                "alone decides, and may reject a version that is no worse. Add essays."
            )
        kind = "today" if texts == self.name else "frozen"
        return Comparison(role, version, kind, len(ours), key.macro_f1(theirs), key.macro_f1(ours), margin)


def _references(state: State) -> dict[str, str]:
    """By version, its role."""
    roles = {state.serving: "serving"} if state.serving else {}
    if state.serving and state.benchmark:
        roles.setdefault(state.benchmark, "benchmark")
    return roles
