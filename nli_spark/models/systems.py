"""Training of whole recipes: plans the fits that they need, runs each once, and learns the calibration or ensemble."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from nli_spark.corpus.catalog import numbered
from nli_spark.features.blocks.own import OwnBlock
from nli_spark.features.encoding import Scaled
from nli_spark.features.matrix import Matrix
from nli_spark.features.values import Measures
from nli_spark.models.calibration import Calibration, learn_calibration
from nli_spark.models.fits import Fit, FitResult
from nli_spark.models.folds import gather, stratified_group_folds
from nli_spark.models.heads import Head, Single, Stack, Vote, side_by_side
from nli_spark.models.held_out_predictions import HeldOutAnswers
from nli_spark.models.learners.learner import Learner
from nli_spark.models.learners.solution import Examples
from nli_spark.models.recipe import Component, Recipe
from nli_spark.models.scorers import Scorer
from nli_spark.models.table import FeatureTable

_HELD_OUT = "held-out"


@dataclass(frozen=True, eq=False)
class Problem:
    """A set of training rows and the test sets to score. `groups` and `is_dev` have one entry per training row."""

    train: np.ndarray
    groups: np.ndarray
    is_dev: np.ndarray
    tests: dict[str, np.ndarray] = field(default_factory=dict)
    full_length: float = 0  # as in `LengthDiscount`


@dataclass(frozen=True)
class RecipeResult:
    """The result of training one recipe on one problem. The last axis of its scores runs over `classes`."""

    components: list[FitResult]
    head: Head
    shares: np.ndarray
    held_out: HeldOutAnswers | None  # only if there are calibrated probabilities
    full_length: float

    @property
    def classes(self) -> np.ndarray:
        return self.components[0].classes

    def scores(self, test_set: str) -> np.ndarray:
        return self.head.scores([component.scores[test_set] for component in self.components])


@dataclass(frozen=True)
class _Plan:
    """The keys of one component's fits."""

    whole: Hashable  # on all the training rows
    inner: list[Hashable]  # one per inner fold, if the held-out scores come from cross-validation


@dataclass
class Planner:
    """Plans and runs the distinct fits that a set of recipes needs, and assembles each recipe's result."""

    table: FeatureTable
    seed: int
    _fits: dict[Hashable, Fit] = field(default_factory=dict)
    _fitted: dict[Hashable, FitResult] = field(default_factory=dict)
    _folds: dict[Hashable, list[np.ndarray]] = field(default_factory=dict)

    def train(
        self, recipes: Sequence[Recipe], problems: Sequence[Problem], run_fits: Callable[[list[Fit]], list[FitResult]]
    ) -> list[list[RecipeResult]]:
        """Train each recipe on each problem, and return the results by recipe and then by problem.

        Recipes that share a component share its fits.
        """
        plans = {
            (recipe.name, problem): [self._plan(recipe, component, problem) for component in recipe.components]
            for recipe in recipes
            for problem in problems
        }
        self._fitted = dict(zip(self._fits, run_fits(list(self._fits.values())), strict=True))
        return [
            [self._assemble(recipe, problem, plans[recipe.name, problem]) for problem in problems] for recipe in recipes
        ]

    def _plan(self, recipe: Recipe, component: Component, problem: Problem) -> _Plan:
        blocks = tuple(recipe.features[name] for name in component.features)
        # Recipes that differ only in calibration share the fit.
        learner = component.learner.model_copy(update={"probabilities": False})
        # Calibration needs held-out scores for only some of the rows, but an ensemble needs them for all.
        holds_out = learner.holds_out(len(problem.train), is_sharded=self.table.is_sharded)
        holds_out_all = bool(recipe.ensemble) and holds_out == "all"
        plan = _Plan((problem, blocks, learner, holds_out_all), [])
        self._fits[plan.whole] = Fit(blocks, learner, problem.train, problem.tests, problem.groups, holds_out_all)
        combines_without_all = recipe.ensemble and holds_out != "all"
        calibrates_without_any = component.learner.probabilities and holds_out == "none"
        if combines_without_all or calibrates_without_any:
            for number, rows in enumerate(self._inner_folds(recipe, problem)):
                key = plan.whole, recipe.inner_folds, number
                train, groups = np.delete(problem.train, rows), np.delete(problem.groups, rows)
                self._fits[key] = Fit(blocks, learner, train, {_HELD_OUT: problem.train[rows]}, groups)
                plan.inner.append(key)
        return plan

    def _inner_folds(self, recipe: Recipe, problem: Problem) -> list[np.ndarray]:
        key = problem, recipe.inner_folds
        if key not in self._folds:
            self._folds[key] = stratified_group_folds(
                self.table.targets[problem.train], problem.groups, recipe.inner_folds, self.seed
            )
        return self._folds[key]

    def _assemble(self, recipe: Recipe, problem: Problem, plans: list[_Plan]) -> RecipeResult:
        targets = numbered(self.table.targets[problem.train])
        scores = [self._held_out_scores(recipe, problem, plan) for plan in plans]
        head: Head
        logits = None  # the whole recipe's logits for held-out rows
        held = None  # the indices of those rows, or None for all rows
        if not recipe.ensemble:
            held = self._fitted[plans[0].whole].held_rows
            head = Single(
                _calibration(recipe.learner, scores[0], targets, held) if recipe.gives_probabilities else None
            )
            has_held_out_scores = len(scores[0]) > 0
            if head.calibration and has_held_out_scores:
                logits = head.scores(scores)
        elif recipe.ensemble.method == "vote":
            validation_rows = problem.is_dev if problem.is_dev.any() else slice(None)
            errors = [(held_out.argmax(axis=1) != targets)[validation_rows].sum() for held_out in scores]
            head = Vote(np.argsort(np.argsort(errors, kind="stable")))
        else:
            head, logits = self._stack(recipe, problem, scores, targets)
        rows = np.arange(len(targets))[slice(None) if held is None else held]
        answers = None if logits is None else HeldOutAnswers.of(logits, targets[rows], problem.groups[rows], rows)
        components = [self._fitted[plan.whole] for plan in plans]
        reads_the_text = not all(
            block.needed_fields or (isinstance(block, OwnBlock) and block.columns) for block in recipe.blocks
        )
        return RecipeResult(
            components, head, np.bincount(targets) / len(targets), answers, problem.full_length if reads_the_text else 0
        )

    def _held_out_scores(self, recipe: Recipe, problem: Problem, plan: _Plan) -> np.ndarray:
        """Return one component's held-out scores for the training rows, or an empty array if there are none."""
        whole = self._fitted[plan.whole]
        if not plan.inner:
            return np.zeros(0) if whole.held_out is None else whole.held_out
        inner = [self._fitted[key] for key in plan.inner]
        scored = [(whole.classes.searchsorted(fit.classes), fit.scores[_HELD_OUT]) for fit in inner]
        return gather(self._inner_folds(recipe, problem), scored, len(whole.classes))

    def _stack(
        self, recipe: Recipe, problem: Problem, scores: list[np.ndarray], targets: np.ndarray
    ) -> tuple[Stack, np.ndarray]:
        """Fit a stacker on the components' held-out scores, and return it with its own out-of-fold logits."""
        pairs = zip(recipe.components, scores, strict=True)
        calibrations = [_calibration(component.learner, held_out, targets) for component, held_out in pairs]
        probabilities = Measures(side_by_side(calibrations, scores))
        scaling = Scaled.learn("probabilities", probabilities.numbers)

        def matrix_of(rows: np.ndarray) -> Matrix:
            return Matrix([scaling.encode(probabilities.take(rows))])

        def fit_on(rows: np.ndarray) -> Scorer:
            numbers = numbered(targets[rows])
            return recipe.learner.solve(Examples(matrix_of(rows), numbers, problem.groups[rows]), self.seed).scorer

        every_row = np.arange(len(targets))
        folds = self._inner_folds(recipe, problem)
        scored = []
        for rows in folds:
            others = np.delete(every_row, rows)
            scored.append((np.unique(targets[others]), fit_on(others).scores(matrix_of(rows))))
        held_out = gather(folds, scored, targets.max() + 1)
        calibration = learn_calibration(held_out, targets)
        return Stack(calibrations, scaling, fit_on(every_row), calibration), calibration.logits(held_out)


def _calibration(
    learner: Learner, held_out: np.ndarray, targets: np.ndarray, rows: np.ndarray | None = None
) -> Calibration:
    return learner.own_calibration(targets) or learn_calibration(held_out, targets, rows)
