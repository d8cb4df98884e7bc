"""Trains a candidate version for `retrain`, and compares it with the serving and benchmark versions."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from nli_spark.annotation.annotating import AnnotationService
from nli_spark.corpus.loading import Corpus
from nli_spark.errors import InputError, plural, quote_list
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.models.model import Model
from nli_spark.models.model_files import MARKER, read_model, write_model
from nli_spark.models.predictor import Predictor
from nli_spark.registry.delivery import (
    l1_loss_reasons,
    relabelling_reasons,
    require_column,
    require_same_authors,
    summarise_drift,
)
from nli_spark.registry.gate import (
    ALPHA,
    MIN_HELD_OUT_PER_L1,
    SECONDARY_ALPHA,
    WEAK_MARGIN,
    Comparison,
    GroundTruth,
)
from nli_spark.registry.held_out import FrozenHeldOutSet, HoldOutRule, held_out_duplicate_mask, save_held_out_set
from nli_spark.registry.state import RegistryState
from nli_spark.registry.store import Registry
from nli_spark.registry.training_sample import TrainingSample
from nli_spark.runners.interface import Rows
from nli_spark.settings.study import ReadSettings
from nli_spark.storage.publish import publish_folder

_MIN_PAIRED_AUTHORS = 20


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
        annotation: AnnotationService,
        reading: ReadSettings,
        reread: Callable[[ReadSettings], dict[str, Rows]],
    ) -> None:
        """Set up the candidate. `reread` returns the rows of each source under different read settings."""
        self.registry, self.name, self.journal = registry, name, registry.journal
        self._corpus, self._annotation, self._reading, self._reread = corpus, annotation, reading, reread
        self._frozen_set = cache(
            lambda version: FrozenHeldOutSet.read(
                corpus.runner, registry.version_folder(version), reading, corpus.cleaning.boilerplate
            )
        )
        self.model = cache(lambda version: read_model(registry.model_folder(version)))
        self._predictions = cache(
            lambda version, texts_version: self._frozen_set(texts_version).predict(self._predictor(version))
        )
        self._excluded_mask: np.ndarray | None = None

    def require_same_authors(self, serving: str, rule: HoldOutRule) -> None:
        """Reject a corpus whose author ids differ from those used to hold out the serving version's texts."""
        try:
            frozen, record = self._frozen_set(serving).catalog, self.model(serving).record
        except InputError:  # `evaluate` reports the damaged files
            return
        catalog = self._corpus.catalog
        if record["format_version"] >= 4:
            by_source = [source["columns"].get("author", []) for source in record["data"]["sources"]]
            author_columns = sorted(set().union(*by_source)) if all(by_source) else []
        else:
            author_columns = ["author"] if (frozen["author"] != "").all() else []
        if author_columns:
            require_column(
                self._corpus.sources,
                "author",
                f"author column such as the serving version's {quote_list(author_columns)}",
                self.journal,
            )
        require_same_authors(frozen, catalog, rule.mask(catalog, _hold_out_column(record)))

    def hold_out(self, rule: HoldOutRule) -> Corpus:
        """Save a frozen copy of this run's held-out texts, and return the rest of the corpus."""
        corpus = self._corpus
        is_held_out = rule.mask(corpus.catalog)
        if not is_held_out.any() or is_held_out.all():
            raise InputError(
                f"There are so few authors that --held-out {rule.share:g} holds out "
                f"{'all' if is_held_out.any() else 'none'} of them for testing. Add essays by more authors, or change "
                "--held-out."
            )
        progress.stage(f"Holding out {is_held_out.sum():,} of {plural(len(is_held_out), 'document')}")
        self.registry.create()
        save_held_out_set(
            corpus.with_catalog(corpus.catalog.take(is_held_out)), self.registry.version_folder(self.name)
        )
        return corpus.with_catalog(corpus.catalog.drop(is_held_out, "held out", self.journal))

    def train(self, training_corpus: Corpus, state: RegistryState, fit_model: Callable[[Corpus], Model]) -> None:
        """Train and save the model on `training_corpus`, leaving out copies and near-duplicates of held-out texts.

        This is called again if another run changes the registry's state. It then retrains only if more texts have to be
        left out, which is rare.
        """
        progress.stage("Looking for copies of held-out texts")
        held_out_sets = [self._frozen_set(self.name)]
        for name in _reference_versions(state):
            with suppress(InputError):  # `evaluate` reports the damaged files and skips the comparisons
                held_out_sets.append(self._frozen_set(name))
        is_duplicate = held_out_duplicate_mask(training_corpus, held_out_sets)
        if self._excluded_mask is not None and not (is_duplicate & ~self._excluded_mask).any():
            return
        self._excluded_mask = is_duplicate
        reason = "copy or near copy of a held-out text"
        self.journal.dropped.pop(reason, None)
        catalog = training_corpus.catalog.drop(is_duplicate, reason, self.journal)
        model = fit_model(training_corpus.with_catalog(catalog))
        progress.stage(f"Saving version {self.name}")
        with publish_folder(self.registry.model_folder(self.name), MARKER, overwrite=True) as draft:
            write_model(model, draft)
        TrainingSample.from_model(model, catalog).write(self.registry.version_folder(self.name))
        # Clear the caches so that the gate judges the model as loaded from its saved files.
        self.model.cache_clear()
        self._predictions.cache_clear()

    def evaluate(self, state: RegistryState, rule: HoldOutRule, min_margin: float) -> Verdict:
        """Score the candidate on its held-out texts, and compare it with the serving and benchmark versions."""
        progress.stage("Scoring the held-out texts")
        score = GroundTruth.from_catalog(self._frozen_set(self.name).catalog).macro_f1(
            self._predictions(self.name, self.name)
        )
        self._warn_about_scarce_l1s()
        if not state.serving:
            return Verdict(score, [], [], None)
        try:
            serving: Model = self.model(state.serving)
            comparisons = [
                comparison
                for version, role in _reference_versions(state).items()
                for comparison in self._comparisons(role, version, rule, min_margin)
            ]
            serving_sample = TrainingSample.read(self.registry.version_folder(state.serving)).table
        except InputError as error:
            reason = (
                f"It cannot be compared with the earlier versions. {error} To promote it without a comparison, pass "
                "--force."
            )
            return Verdict(score, [], [reason], None, was_compared=False)
        smallest_margin = min(comparison.margin for comparison in comparisons)
        if smallest_margin > max(min_margin, WEAK_MARGIN):
            self.journal.warn(
                "The comparison with earlier versions is weak: so few authors are held out that a drop in macro-F1 of "
                f"up to {100 * smallest_margin:.1f} points could be chance, and is accepted. Check the new version "
                "yourself, or add essays by more authors."
            )
        reasons = [
            *l1_loss_reasons(serving, self.model(self.name)),
            *relabelling_reasons(serving_sample, self._corpus.catalog, min_margin),
        ]
        reasons += [str(comparison) for comparison in comparisons if comparison.fails]
        return Verdict(score, comparisons, reasons, summarise_drift(serving, self.model(self.name)))

    def _predictor(self, version: str) -> Predictor:
        return Predictor(self.model(version), Journal(), self._annotation)

    def _comparisons(self, role: str, version: str, rule: HoldOutRule, min_margin: float) -> Iterator[Comparison]:
        reference_sample, candidate_sample = (
            TrainingSample.read(self.registry.version_folder(name)) for name in (version, self.name)
        )
        paired = reference_sample.join(candidate_sample)
        is_paired = paired["group"].nunique() >= _MIN_PAIRED_AUTHORS

        def compare(test_set: str, truth: GroundTruth, predictions: np.ndarray, reference: np.ndarray) -> Comparison:
            if not truth.can_reach_significance:
                self.journal.warn(
                    "The comparison with earlier versions is weak: fewer than five authors are held out, which is too "
                    "few to tell a real drop in macro-F1 from chance. The decision rests on --margin alone, and may "
                    "reject a version that is no worse. Add essays by more authors."
                )
            alpha = SECONDARY_ALPHA if is_paired and test_set != "cross-validated" else ALPHA
            margin = truth.margin(predictions, reference, min_margin, alpha)
            return Comparison(
                role,
                version,
                test_set,
                len(predictions),
                truth.macro_f1(reference),
                truth.macro_f1(predictions),
                margin,
            )

        if current_set := self._current_held_out_for(version, rule):
            predictions = self._predictions(self.name, self.name)
            yield compare(
                "today",
                GroundTruth.from_catalog(current_set.catalog),
                predictions,
                current_set.predict(self._predictor(version)),
            )
        truth = GroundTruth.from_catalog(self._frozen_set(version).catalog)
        yield compare("frozen", truth, self._predictions(self.name, version), self._predictions(version, version))
        if is_paired:
            truth = GroundTruth(paired["l1"].tolist(), paired["group"].to_numpy())
            yield compare("cross-validated", truth, paired["other_answer"].to_numpy(), paired["answer"].to_numpy())

    def _current_held_out_for(self, version: str, rule: HoldOutRule) -> FrozenHeldOutSet | None:
        """Return this run's held-out texts cleaned as `version` expects, or None if it cannot be scored on them."""
        corpus, model = self._corpus, self.model(version)
        is_held_out = rule.mask(corpus.catalog)
        if (is_held_out & ~rule.mask(corpus.catalog, _hold_out_column(model.record))).any():
            self.journal.note(
                f"Version {version} may have been trained on the texts that this run holds out, so it was not scored "
                "on them."
            )
            return None
        # Text that the user now removes is not valid evidence, so it is removed for every version.
        remove = tuple(dict.fromkeys([*corpus.cleaning.remove, *model.cleaning.remove]))
        cleaning = replace(
            corpus.cleaning, markup=model.cleaning.markup, word_breaks=model.cleaning.word_breaks, remove=remove
        )
        if cleaning == corpus.cleaning:
            return self._frozen_set(self.name)
        if corpus.cleaning.chunk_words:
            self.journal.note(
                f"Version {version} was trained on texts that were cleaned differently, so it was not scored on the "
                "chunks that this run holds out."
            )
            return None
        remove = tuple(dict.fromkeys([*self._reading.remove, *model.cleaning.remove]))
        changes = {"markup": cleaning.markup, "word_breaks": cleaning.word_breaks, "remove": list(remove)}
        rows = self._reread(self._reading.model_copy(update=changes))
        return self._frozen_set(self.name).with_texts_from(
            replace(corpus, catalog=corpus.catalog.take(is_held_out), rows=rows)
        )

    def _warn_about_scarce_l1s(self) -> None:
        held_out_counts = self._frozen_set(self.name).catalog.counts("l1")
        trained_labels = self.model(self.name).labels
        if untrained := [label for label in held_out_counts if label not in trained_labels]:
            self.journal.warn(
                f"Every author of the L1 {quote_list(untrained)} is held out for testing, so this version was not "
                "trained on their texts and never gives that answer. Add essays by more authors."
            )
        if scarce := [label for label in trained_labels if held_out_counts.get(label, 0) < MIN_HELD_OUT_PER_L1]:
            self.journal.warn(
                f"Fewer than {MIN_HELD_OUT_PER_L1} texts are held out for the L1 {quote_list(scarce)}, so a drop in "
                "accuracy there could go unnoticed. Add essays by more authors."
            )


def _hold_out_column(record: dict[str, Any]) -> str:
    """Return the catalog column by which a model's texts were held out.

    Before model format 4 this was the author as typed, even where that value identifies nobody.
    """
    return "author_id" if record["format_version"] >= 4 else "author"


def _reference_versions(state: RegistryState) -> dict[str, str]:
    """Map each version that a candidate is compared with to its role, "serving" or "benchmark"."""
    roles = {state.serving: "serving"} if state.serving else {}
    if state.serving and state.benchmark:
        roles.setdefault(state.benchmark, "benchmark")
    return roles
