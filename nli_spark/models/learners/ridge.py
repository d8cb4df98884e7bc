"""Ridge regression, solved exactly or iteratively, whichever suits the size."""

import math
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import ClassVar, Literal, Self

from nli_spark.models.learners.exact_ridge import fit_exactly
from nli_spark.models.learners.iterative_ridge import choose_held_out_mask, fit_iteratively
from nli_spark.models.learners.learner import Learner
from nli_spark.models.learners.mixing import apply_mixing, has_enough_authors
from nli_spark.models.learners.row_blocks import DistributedRowBlocks, LocalRowBlocks, RowBlock, solve_together
from nli_spark.models.learners.sharded import ShardedExamples
from nli_spark.models.learners.solution import Examples, Solution
from nli_spark.settings.study import field_omitted_if_empty

# Estimated costs on one core. They are constants, so that every machine chooses the same solver.
_SECONDS_PER_ROW_CUBED, _SECONDS_PER_ENTRY_AND_CLASS = 1e-11, 4e-8
_CLASSES_OF_OVERHEAD = 7
_NEGLIGIBLE_SECONDS = 2


class Ridge(Learner):
    """Ridge regression with the penalty 1 / (2C).

    It chooses the C whose held-out scores, once calibrated, have the lowest log loss.
    """

    #: With `ridge`, learn a linear mixing of the scores, so that a high score for one L1 can support a related L1
    mixing: bool = field_omitted_if_empty(False)

    own_keys: ClassVar = {"C", "C_factors", "ridge_rows", "max_iter", "balanced", "mixing"}
    solver_module = "scipy.optimize"
    needs_two_classes = False
    avoids_csr_copy = True
    tunes_block_weights = True
    obeys_weight_limit = True
    can_fit_shards = True

    @property
    def c_grid(self) -> list[float]:
        return [self.C * factor for factor in self.C_factors]

    def kernel_rows(
        self, n_rows: int, n_entries: float, n_classes: int, factors: Iterable[Sequence[float]] = ()
    ) -> int:
        """Return `n_rows` if the exact solver is to be used, and 0 for the iterative one.

        The exact solver calibrates on every author, so up to `ridge_rows` it is preferred unless it is both slow and
        much slower than the iterative one.
        """
        n_trials = len(self.c_grid) + sum(factor != 1 for grid in factors for factor in grid)
        exact_seconds = _SECONDS_PER_ROW_CUBED * n_rows**3 * n_trials
        iterative_seconds = _SECONDS_PER_ENTRY_AND_CLASS * n_entries * (n_classes + _CLASSES_OF_OVERHEAD)
        return (
            n_rows
            if n_rows <= self.ridge_rows and exact_seconds <= max(2 * iterative_seconds, _NEGLIGIBLE_SECONDS)
            else 0
        )

    def held_out_extent(self, n_rows: int, *, is_sharded: bool) -> Literal["all", "some"]:
        return "some" if is_sharded or n_rows > self.ridge_rows else "all"

    def fit(self, examples: Examples, seed: int) -> Solution:
        matrix, targets, groups = examples.matrix, examples.targets, examples.groups
        n_entries = math.inf if examples.needs_out_of_fold_scores else matrix.entries
        if self.kernel_rows(len(targets), n_entries, targets.max() + 1, examples.factor_grids.values()):
            solution = fit_exactly(
                examples, self, correct_imbalance=self.mixing and has_enough_authors(targets, groups)
            )
        else:
            is_held_out = choose_held_out_mask(targets, groups, seed)
            row_blocks = LocalRowBlocks(RowBlock(matrix.to_column_major(), targets, is_held_out))
            (solution,) = solve_together([fit_iteratively(matrix.width, targets, is_held_out, self)], row_blocks)
        return apply_mixing(solution, targets, groups) if self.mixing else solution

    @classmethod
    def fit_shards_together(cls, fits: Sequence[tuple[Self, ShardedExamples]], seed: int) -> list[Solution]:
        solvers, by_fit = [], []
        with ExitStack() as exit_stack:
            for index, (learner, examples) in enumerate(fits):
                is_held_out = choose_held_out_mask(examples.targets, examples.groups, seed)
                by_fit.append(examples.persist_row_blocks(index, is_held_out, exit_stack))
                solvers.append(fit_iteratively(examples.width, examples.targets, is_held_out, learner))
            solutions = solve_together(solvers, DistributedRowBlocks(by_fit))
        return [
            apply_mixing(solution, examples.targets, examples.groups) if learner.mixing else solution
            for (learner, examples), solution in zip(fits, solutions, strict=True)
        ]

    def display_name(self, solvers: str) -> str:
        name = "one-against-the-rest ridge regression"
        return f"{name}, solved iteratively," if "iterative" in solvers else name

    def describe(self, solvers: str) -> str:
        mixing = ", and a linear mixing of the L1s' scores where that helped on held-out training authors"
        return super().describe(solvers) + (mixing if self.mixing else "")
