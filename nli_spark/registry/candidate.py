"""Trains a candidate version for `retrain`, and compares it with the serving and benchmark versions."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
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
from nli_spark.registry.delivery import drift, relabelled_texts, require_column, require_same_authors, shrunken_l1s
from nli_spark.registry.gate import (
    FEWEST_TO_JUDGE,
    LEVEL,
    LEVEL_OF_A_SECOND_OPINION,
    WEAK_MARGIN,
    AnswerKey,
    Comparison,
)
from nli_spark.registry.held_out import FrozenHeldOutSet, HoldOut, duplicates_held_out_texts, freeze
from nli_spark.registry.state import State
from nli_spark.registry.store import Registry
from nli_spark.registry.training_sample import TrainingSample
from nli_spark.runners.interface import Rows
from nli_spark.settings.study import Reading
from nli_spark.storage.publish import publish_folder

_FEWEST_PAIRED_AUTHORS = 20


@dataclass(frozen=True)
class Verdict:
    """A candidate's held-out score, its comparisons with earlier versions, and any reasons to reject it."""

    macro_f1: float
    comparisons: list[Comparison]
    reasons: list[str]  # reasons not to promote the candidate
    drift: dict[str, Any] | None
    was_compared: bool = True


class Candidate:
    """A model version that is being considered for promotion."""

    def __init__(
        self,
        registry: Registry,
        name: str,
        corpus: Corpus,
        annotation: Annotation,
        reading: Reading,
        read_again: Callable[[Reading], dict[str, Rows]],
    ) -> None:
        """Set up the candidate. `read_again` returns the rows of each source under different read settings."""
        self.registry, self.name, self.journal = registry, name, registry.journal
        self._corpus, self._annotation, self._reading, self._read_again = corpus, annotation, reading, read_again
        self._frozen = cache(
            lambda version: FrozenHeldOutSet.read(
                corpus.runner, registry.version(version), reading, corpus.cleaning.boilerplate
            )
        )
        self.model = cache(lambda version: read_model(registry.model(version)))
        self._answers = cache(lambda version, texts: self._frozen(texts).answers(self._predictor(version)))
        self._left_out: np.ndarray | None = None

    def require_same_authors(self, serving: str, rule: HoldOut) -> None:
        """Reject a corpus whose author ids differ from those used to hold out the serving version's texts."""
        try:
            frozen, record = self._frozen(serving).catalog, self.model(serving).record
        except InputError:  # `judge` reports the damaged files
            return
        catalog = self._corpus.catalog
        if record["format_version"] >= 4:
            by_source = [source["columns"].get("author", []) for source in record["data"]["sources"]]
            names = sorted(set().union(*by_source)) if all(by_source) else []
        else:
            names = ["author"] if (frozen["author"] != "").all() else []
        if names:
            require_column(
                self._corpus.sources,
                "author",
                f"author column such as the serving version's {listing(names)}",
                self.journal,
            )
        require_same_authors(frozen, catalog, rule.mask(catalog, _hold_out_column(record)))

    def hold_out(self, rule: HoldOut) -> Corpus:
        """Save a frozen copy of this run's held-out texts, and return the rest of the corpus."""
        corpus = self._corpus
        held = rule.mask(corpus.catalog)
        if not held.any() or held.all():
            raise InputError(
                f"A share of {rule.share:g} holds out {'all' if held.any() else 'none'} of these few authors. "
                "Add essays, or change --held-out."
            )
        progress.stage(f"Holding out {held.sum():,} of {plural(len(held), 'document')}")
        self.registry.create()
        freeze(corpus.only(corpus.catalog.take(held)), self.registry.version(self.name))
        return corpus.only(corpus.catalog.drop(held, "held out", self.journal))

    def train(self, rest: Corpus, state: State, train: Callable[[Corpus], Model]) -> None:
        """Train and save the model on `rest`, leaving out copies and near-duplicates of held-out texts.

        This is called again if another run changes the registry's state. It then retrains only if more texts have to be
        left out, which is rare.
        """
        progress.stage("Looking for copies of held-out texts")
        sets = [self._frozen(self.name)]
        for name in _reference_versions(state):
            with suppress(InputError):  # `judge` reports the damaged files and skips the comparisons
                sets.append(self._frozen(name))
        copies = duplicates_held_out_texts(rest, sets)
        if self._left_out is not None and not (copies & ~self._left_out).any():
            return
        self._left_out = copies
        reason = "copy or near copy of a held-out text"
        self.journal.dropped.pop(reason, None)
        catalog = rest.catalog.drop(copies, reason, self.journal)
        model = train(rest.only(catalog))
        progress.stage(f"Saving version {self.name}")
        with publish_folder(self.registry.model(self.name), MARKER, overwrite=True) as draft:
            write_model(model, draft)
        TrainingSample.of(model, catalog).write(self.registry.version(self.name))
        # Clear the caches so that the gate judges the model as loaded from its saved files.
        self.model.cache_clear()
        self._answers.cache_clear()

    def judge(self, state: State, rule: HoldOut, least_margin: float) -> Verdict:
        """Score the candidate on its held-out texts, and compare it with the serving and benchmark versions."""
        progress.stage("Scoring the held-out texts")
        score = AnswerKey.of(self._frozen(self.name).catalog).macro_f1(self._answers(self.name, self.name))
        self._warn_of_uncovered_l1s()
        if not state.serving:
            return Verdict(score, [], [], None)
        try:
            serving: Model = self.model(state.serving)
            comparisons = [
                comparison
                for version, role in _reference_versions(state).items()
                for comparison in self._comparisons(role, version, rule, least_margin)
            ]
            known = TrainingSample.read(self.registry.version(state.serving)).table
        except InputError as error:
            reason = f"It cannot be compared with the versions that served. {error} Or pass --force to promote it."
            return Verdict(score, [], [reason], None, was_compared=False)
        narrowest = min(comparison.margin for comparison in comparisons)
        if narrowest > max(least_margin, WEAK_MARGIN):
            self.journal.warn(
                f"The gate is weak: with so few authors, a loss of up to {100 * narrowest:.1f} points passes as "
                "chance. Check the new version yourself, or add essays."
            )
        reasons = [
            *shrunken_l1s(serving, self.model(self.name)),
            *relabelled_texts(known, self._corpus.catalog, least_margin),
        ]
        reasons += [str(comparison) for comparison in comparisons if comparison.fails]
        return Verdict(score, comparisons, reasons, drift(serving, self.model(self.name)))

    def _predictor(self, version: str) -> Predictor:
        return Predictor(self.model(version), Journal(), self._annotation)

    def _comparisons(self, role: str, version: str, rule: HoldOut, least_margin: float) -> Iterator[Comparison]:
        earlier, later = (TrainingSample.read(self.registry.version(name)) for name in (version, self.name))
        paired = earlier.paired_with(later)
        is_paired = paired["group"].nunique() >= _FEWEST_PAIRED_AUTHORS

        def compare(texts: str, key: AnswerKey, ours: np.ndarray, theirs: np.ndarray) -> Comparison:
            if not key.can_tell_chance:
                self.journal.warn(
                    "The gate is weak: under five authors are held out, too few to tell a loss from chance. So "
                    "--margin alone decides, and may reject a version that is no worse. Add essays."
                )
            level = LEVEL_OF_A_SECOND_OPINION if is_paired and texts != "cross-validated" else LEVEL
            margin = key.margin(ours, theirs, least_margin, level)
            return Comparison(role, version, texts, len(ours), key.macro_f1(theirs), key.macro_f1(ours), margin)

        if today := self._current_held_out_for(version, rule):
            ours = self._answers(self.name, self.name)
            yield compare("today", AnswerKey.of(today.catalog), ours, today.answers(self._predictor(version)))
        key = AnswerKey.of(self._frozen(version).catalog)
        yield compare("frozen", key, self._answers(self.name, version), self._answers(version, version))
        if is_paired:
            key = AnswerKey(paired["l1"].tolist(), paired["group"].to_numpy())
            yield compare("cross-validated", key, paired["other_answer"].to_numpy(), paired["answer"].to_numpy())

    def _current_held_out_for(self, version: str, rule: HoldOut) -> FrozenHeldOutSet | None:
        """Return this run's held-out texts cleaned as `version` expects, or None if it cannot be scored on them."""
        corpus, model = self._corpus, self.model(version)
        held = rule.mask(corpus.catalog)
        if (held & ~rule.mask(corpus.catalog, _hold_out_column(model.record))).any():
            self.journal.note(f"Version {version} may have seen today's held-out texts, so it is not scored on them.")
            return None
        # Text that the user now removes is not valid evidence, so it is removed for every version.
        remove = tuple(dict.fromkeys([*corpus.cleaning.remove, *model.cleaning.remove]))
        wanted = replace(
            corpus.cleaning, markup=model.cleaning.markup, word_breaks=model.cleaning.word_breaks, remove=remove
        )
        if wanted == corpus.cleaning:
            return self._frozen(self.name)
        if corpus.cleaning.chunk_words:
            self.journal.note(
                f"Version {version} read its texts in another way, so it is not scored on today's chunks."
            )
            return None
        remove = tuple(dict.fromkeys([*self._reading.remove, *model.cleaning.remove]))
        changes = {"markup": wanted.markup, "word_breaks": wanted.word_breaks, "remove": list(remove)}
        rows = self._read_again(self._reading.model_copy(update=changes))
        return self._frozen(self.name).with_texts_of(replace(corpus, catalog=corpus.catalog.take(held), rows=rows))

    def _warn_of_uncovered_l1s(self) -> None:
        held = self._frozen(self.name).catalog.counts("l1")
        trained = self.model(self.name).labels
        if untrained := [label for label in held if label not in trained]:
            self.journal.warn(
                f"Every author of the L1 {listing(untrained)} is held out, so this version never gives that answer. "
                "Add essays by more of its authors."
            )
        if scarce := [label for label in trained if held.get(label, 0) < FEWEST_TO_JUDGE]:
            self.journal.warn(
                f"The gate is weak for the L1 {listing(scarce)}: under {FEWEST_TO_JUDGE} texts of it are held out."
            )


def _hold_out_column(record: dict[str, Any]) -> str:
    """Return the catalog column by which a model's texts were held out.

    Before model format 4 this was the author as typed, even where that value identifies nobody.
    """
    return "author_id" if record["format_version"] >= 4 else "author"


def _reference_versions(state: State) -> dict[str, str]:
    """Map each version that a candidate is compared with to its role, "serving" or "benchmark"."""
    roles = {state.serving: "serving"} if state.serving else {}
    if state.serving and state.benchmark:
        roles.setdefault(state.benchmark, "benchmark")
    return roles
