"""Training of whole recipes: plans the fits that they need, runs each once, and learns the calibration or ensemble."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from nli_spark.corpus.catalog import factorize
from nli_spark.features.blocks.custom import CustomBlock
from nli_spark.features.encoding import StandardizingEncoder
from nli_spark.features.matrix import Matrix
from nli_spark.features.values import Measures
from nli_spark.models.calibration import Calibration, fit_calibration
from nli_spark.models.fits import FitRequest, FitResult
from nli_spark.models.folds import combine_fold_scores, stratified_group_folds
from nli_spark.models.heads import Head, SingleHead, StackingHead, VotingHead, concatenate_probabilities
from nli_spark.models.held_out_predictions import HeldOutPredictions
from nli_spark.models.learners.learner import Learner
from nli_spark.models.learners.solution import Examples
from nli_spark.models.recipe import Component, Recipe
from nli_spark.models.scorers import Scorer
from nli_spark.models.table import FeatureTable

_HELD_OUT = "held-out"


@dataclass(frozen=True, eq=False)
class Target:
    """Unlabelled texts to adapt to. They are the last rows of the feature table."""

    rows: np.ndarray
    groups: np.ndarray
    lengths: np.ndarray

    NAME: ClassVar = "target"  # as a test set


@dataclass(frozen=True, eq=False)
class TrainTestSplit:
    """A set of training rows and the test sets to score. `groups` and `is_dev` have one entry per training row."""

    train: np.ndarray
    groups: np.ndarray
    is_dev: np.ndarray
    tests: dict[str, np.ndarray] = field(default_factory=dict)
    full_length: float = 0  # as in `LengthDiscount`
    target: Target | None = None

    def without_adaptation(self) -> TrainTestSplit:
        """Return the split with its target as one more test set."""
        assert self.target
        return replace(self, tests=self.tests | {Target.NAME: self.target.rows}, target=None)


@dataclass(frozen=True)
class RecipeResult:
    """The result of training one recipe on one split. The last axis of its scores runs over `classes`."""

    components: list[FitResult]
    head: Head
    shares: np.ndarray
    held_out: HeldOutPredictions | None  # only if there are calibrated probabilities
    full_length: float

    @property
    def classes(self) -> np.ndarray:
        return self.components[0].classes

    def scores(self, test_set: str) -> np.ndarray:
        return self.head.scores([component.scores[test_set] for component in self.components])


@dataclass(frozen=True)
class _Plan:
    """The keys of one component's fits."""

    full_fit: Hashable  # on all the training rows
    inner: list[Hashable]  # one per inner fold, if the held-out scores come from cross-validation


@dataclass
class FitPlanner:
    """Plans and runs the distinct fits that a set of recipes needs, and assembles each recipe's result."""

    table: FeatureTable
    seed: int
    _fits: dict[Hashable, FitRequest] = field(default_factory=dict)
    _results: dict[Hashable, FitResult] = field(default_factory=dict)
    _folds: dict[Hashable, list[np.ndarray]] = field(default_factory=dict)

    def train(
        self,
        recipes: Sequence[Recipe],
        splits: Sequence[TrainTestSplit],
        run_fits: Callable[[list[FitRequest]], list[FitResult]],
    ) -> list[list[RecipeResult]]:
        """Train each recipe on each split, and return the results by recipe and then by split.

        Recipes that share a component share its fits.
        """
        plans = {
            (recipe.name, split): [self._plan(recipe, component, split) for component in recipe.components]
            for recipe in recipes
            for split in splits
        }
        self._results = dict(zip(self._fits, run_fits(list(self._fits.values())), strict=True))
        return [[self._assemble(recipe, split, plans[recipe.name, split]) for split in splits] for recipe in recipes]

    def _plan(self, recipe: Recipe, component: Component, split: TrainTestSplit) -> _Plan:
        blocks = tuple(recipe.features[name] for name in component.features)
        # Recipes that differ only in calibration share the fit.
        learner = component.learner.model_copy(update={"probabilities": False})
        # Calibration needs held-out scores for only some of the rows, but an ensemble needs them for all.
        held_out_extent = learner.held_out_extent(len(split.train), is_sharded=self.table.is_sharded)
        holds_out_all = bool(recipe.ensemble) and held_out_extent == "all"
        plan = _Plan((split, blocks, learner, holds_out_all), [])
        self._fits[plan.full_fit] = FitRequest(blocks, learner, split.train, split.tests, split.groups, holds_out_all)
        ensemble_needs_folds = recipe.ensemble and held_out_extent != "all"
        calibration_needs_folds = component.learner.probabilities and held_out_extent == "none"
        if ensemble_needs_folds or calibration_needs_folds:
            for fold, rows in enumerate(self._inner_folds(recipe, split)):
                key = plan.full_fit, recipe.inner_folds, fold
                train, groups = np.delete(split.train, rows), np.delete(split.groups, rows)
                self._fits[key] = FitRequest(blocks, learner, train, {_HELD_OUT: split.train[rows]}, groups)
                plan.inner.append(key)
        return plan

    def _inner_folds(self, recipe: Recipe, split: TrainTestSplit) -> list[np.ndarray]:
        key = split, recipe.inner_folds
        if key not in self._folds:
            self._folds[key] = stratified_group_folds(
                self.table.targets[split.train], split.groups, recipe.inner_folds, self.seed
            )
        return self._folds[key]

    def _assemble(self, recipe: Recipe, split: TrainTestSplit, plans: list[_Plan]) -> RecipeResult:
        targets = factorize(self.table.targets[split.train])
        scores = [self._held_out_scores(recipe, split, plan) for plan in plans]
        head: Head
        logits = None  # the whole recipe's logits for held-out rows
        held_out_rows = None  # the indices of those rows, or None for all rows
        if not recipe.ensemble:
            held_out_rows = self._results[plans[0].full_fit].held_out_rows
            head = SingleHead(
                _fit_calibration(recipe.learner, scores[0], targets, held_out_rows)
                if recipe.gives_probabilities
                else None
            )
            has_held_out_scores = len(scores[0]) > 0
            if head.calibration and has_held_out_scores:
                logits = head.scores(scores)
        elif recipe.ensemble.method == "vote":
            validation_rows = split.is_dev if split.is_dev.any() else slice(None)
            errors = [(held_out.argmax(axis=1) != targets)[validation_rows].sum() for held_out in scores]
            head = VotingHead(np.argsort(np.argsort(errors, kind="stable")))
        else:
            head, logits = self._fit_stack(recipe, split, scores, targets)
        rows = np.arange(len(targets))[slice(None) if held_out_rows is None else held_out_rows]
        predictions = (
            None if logits is None else HeldOutPredictions.from_logits(logits, targets[rows], split.groups[rows], rows)
        )
        components = [self._results[plan.full_fit] for plan in plans]
        reads_the_text = not all(
            block.needed_fields or (isinstance(block, CustomBlock) and block.columns) for block in recipe.blocks
        )
        return RecipeResult(
            components,
            head,
            np.bincount(targets) / len(targets),
            predictions,
            split.full_length if reads_the_text else 0,
        )

    def _held_out_scores(self, recipe: Recipe, split: TrainTestSplit, plan: _Plan) -> np.ndarray:
        """Return one component's held-out scores for the training rows, or an empty array if there are none."""
        full_fit = self._results[plan.full_fit]
        if not plan.inner:
            return np.zeros(0) if full_fit.held_out_scores is None else full_fit.held_out_scores
        inner_fits = [self._results[key] for key in plan.inner]
        fold_scores = [(full_fit.classes.searchsorted(fit.classes), fit.scores[_HELD_OUT]) for fit in inner_fits]
        return combine_fold_scores(self._inner_folds(recipe, split), fold_scores, len(full_fit.classes))

    def _fit_stack(
        self, recipe: Recipe, split: TrainTestSplit, scores: list[np.ndarray], targets: np.ndarray
    ) -> tuple[StackingHead, np.ndarray]:
        """Fit a stacker on the components' held-out scores, and return it with its own out-of-fold logits."""
        pairs = zip(recipe.components, scores, strict=True)
        calibrations = [_fit_calibration(component.learner, held_out, targets) for component, held_out in pairs]
        probabilities = Measures(concatenate_probabilities(calibrations, scores))
        scaling = StandardizingEncoder.fit("probabilities", probabilities.numbers)

        def encode_rows(rows: np.ndarray) -> Matrix:
            return Matrix([scaling.encode(probabilities.take(rows))])

        def fit_on(rows: np.ndarray) -> Scorer:
            codes = factorize(targets[rows])
            return recipe.learner.fit_or_constant(
                Examples(encode_rows(rows), codes, split.groups[rows]), self.seed
            ).scorer

        all_rows = np.arange(len(targets))
        folds = self._inner_folds(recipe, split)
        fold_scores = []
        for rows in folds:
            train_rows = np.delete(all_rows, rows)
            fold_scores.append((np.unique(targets[train_rows]), fit_on(train_rows).scores(encode_rows(rows))))
        held_out = combine_fold_scores(folds, fold_scores, targets.max() + 1)
        calibration = fit_calibration(held_out, targets)
        return StackingHead(calibrations, scaling, fit_on(all_rows), calibration), calibration.logits(held_out)


def _fit_calibration(
    learner: Learner, held_out: np.ndarray, targets: np.ndarray, rows: np.ndarray | None = None
) -> Calibration:
    return learner.builtin_calibration(targets) or fit_calibration(held_out, targets, rows)
