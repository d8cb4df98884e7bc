"""The interface of a classifier. A subclass implements `fit` and declares its capabilities in class variables."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import ClassVar, Literal, Self

import numpy as np

from nli_spark.errors import join_with_and
from nli_spark.models.calibration import Calibration
from nli_spark.models.learners.sharded import ShardedExamples
from nli_spark.models.learners.solution import Examples, Solution, constant_solution
from nli_spark.settings.learner import ClassifierSettings


class Learner(ClassifierSettings):
    """The base class of the classifiers. An instance holds settings only, and `fit` returns the learned state."""

    own_keys: ClassVar[
        set[str]
    ]  # the settings keys that it uses; a user who sets another is told that it has no effect
    scorers: ClassVar[Mapping[str, type]] = {}  # its own scorer dataclasses, by their name in a stored model
    solver_module: ClassVar[str] = "sklearn.svm"  # a module that is slow to import, which workers load early
    has_probabilities: ClassVar[bool] = False  # whether the softmax of its scores needs no calibration
    needs_two_classes: ClassVar[bool] = True  # and at least one feature; otherwise its scores are constant
    avoids_csr_copy: ClassVar[bool] = False  # whether it works on a matrix's parts, without `Matrix.tocsr`
    tunes_block_weights: ClassVar[bool] = False  # whether it can choose from a block's `weight_factors`
    obeys_weight_limit: ClassVar[bool] = False  # unlike the papers' classifiers, which keep every feature
    can_fit_per_class: ClassVar[bool] = False  # whether it has `per_class_fitter`
    can_fit_shards: ClassVar[bool] = False  # whether it has `fit_shards` or `fit_shards_together`

    @abstractmethod
    def fit(self, examples: Examples, seed: int) -> Solution:
        """Fit the classifier, and return a solution that scores every class."""

    def per_class_fitter(self, examples: Examples, seed: int) -> Callable[[int], Solution]:
        """Return a function that fits one class against the rest, so that a fit can be spread over cores."""
        raise NotImplementedError

    def fit_shards(self, examples: ShardedExamples, seed: int) -> Solution:
        """Fit the classifier on feature vectors that stay on the executors."""
        raise NotImplementedError

    @classmethod
    def fit_shards_together(cls, fits: Sequence[tuple[Self, ShardedExamples]], seed: int) -> list[Solution]:
        """Fit several classifiers of this kind. A solver that can share its passes among them overrides this."""
        return [learner.fit_shards(examples, seed) for learner, examples in fits]

    def held_out_extent(self, n_rows: int, *, is_sharded: bool) -> Literal["all", "some", "none"]:
        """Return which rows a fit on this many training rows can give held-out scores for."""
        return "none"

    def kernel_rows(
        self, n_rows: int, n_entries: float, n_classes: int, factors: Iterable[Sequence[float]] = ()
    ) -> int:
        """Return the number of rows in the kernel matrix that a fit of this size holds, or 0 if it holds none.

        `factors` are the candidate weight factors of the feature blocks.
        """
        return 0

    def display_name(self, solvers: str) -> str:
        """Return the classifier's name for a methods section. `solvers` names the solvers that actually ran."""
        return self.kind

    @property
    def c_grid(self) -> list[float]:
        """Return the values of C to try."""
        return [self.C]

    @property
    def iterative_c_grid(self) -> list[float]:
        """Return the values of C for the iterative solver, adding a lower one that suits many short texts.

        A single value is the user's own choice, and is left unchanged.
        """
        return [min(self.c_grid) / 16, *self.c_grid] if len(self.c_grid) > 1 else self.c_grid

    @property
    def calibrates_on_folds(self) -> bool:
        return self.probabilities and self.held_out_extent(0, is_sharded=False) == "none"

    @property
    def used_keys(self) -> set[str]:
        return self.own_keys | {"kind", "probabilities"}

    @property
    def is_balanced(self) -> bool:
        return self.balanced and "balanced" in self.own_keys

    def can_learn(self, targets: np.ndarray, width: int) -> bool:
        return bool(targets.any() and width) or not self.needs_two_classes

    def fit_or_constant(self, examples: Examples, seed: int) -> Solution:
        """Fit the classifier, or return constant scores if it cannot learn from these examples."""
        width = examples.matrix.width
        return (
            self.fit(examples, seed)
            if self.can_learn(examples.targets, width)
            else constant_solution(width, examples.targets)
        )

    def class_weights(self, targets: np.ndarray) -> np.ndarray:
        sizes = np.bincount(targets)
        return sizes.mean() / sizes if self.is_balanced else np.ones(len(sizes))

    def builtin_calibration(self, targets: np.ndarray) -> Calibration | None:
        """Return a calibration that only undoes the class weights, or None if one has to be learned.

        It applies when the classifier gives probabilities itself and is not asked to calibrate them.
        """
        is_self_calibrated = self.has_probabilities and not self.probabilities
        return Calibration(1.0, -np.log(self.class_weights(targets))) if is_self_calibrated else None

    def describe(self, solvers: str) -> str:
        """Describe the classifier and its settings for a methods section."""
        if "C" not in self.own_keys:
            return self.display_name(solvers)
        c_grid = self.iterative_c_grid if "iterative" in solvers else self.c_grid
        values = join_with_and([f"{C:g}" for C in c_grid])
        setting = f"C chosen from {values} on held-out training authors" if c_grid[1:] else f"C = {values}"
        weighting = " and classes weighted equally" if self.is_balanced else ""
        return f"{self.display_name(solvers)} with {setting}{weighting}"
