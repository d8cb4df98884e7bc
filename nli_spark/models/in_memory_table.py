"""A feature table held in memory. Each worker receives it once, and independent fits run as parallel tasks."""

import gc
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from nli_spark.features.encoding import encode
from nli_spark.features.values import Occurrences, Values
from nli_spark.inference.means import group_sum_matrix
from nli_spark.models.fits import Classifier, FitRequest, FitResult
from nli_spark.models.learners.solution import Examples, Solution, classes_to_fit, combine_binary_solutions
from nli_spark.models.table import ColumnSetFunction, Encoding, FeatureTable, column_sets
from nli_spark.runners.columns import SERIALIZED_SCHEMA, deserialize, serialize
from nli_spark.runners.interface import Rows, Runner
from nli_spark.runners.local.rows import LocalRows


class _Task(NamedTuple):
    """One unit of parallel work: a whole fit, or one class of it."""

    number: int  # of the fit
    fit: FitRequest
    target: int | None  # the class to fit against the rest, or None to fit all classes in this task


@dataclass(frozen=True)
class InMemoryFeatureTable(FeatureTable):
    """A feature table that is held in memory, as one set of values for each source."""

    by_source: dict[str, Values]

    is_sharded = False

    def fit(self, fits: Sequence[FitRequest], runner: Runner, seed: int) -> list[FitResult]:
        """Run each fit as a task.

        With fewer fits than cores, a fit that has no test sets is split into one task per class, if its classifier
        supports that.
        """
        tasks: list[_Task] = []
        for index, fit in enumerate(fits):
            is_per_class = fit.learner.can_fit_per_class and not fit.tests and len(fits) < runner.cores
            targets = _classes_largest_first(self.training_targets(fit)) if is_per_class else [None]
            tasks += [_Task(index, fit, target) for target in targets]
        n_entries = self.n_entries * sum(len(task.fit.train) for task in tasks) // len(self.targets)
        by_fit: list[list[tuple[_Task, FitResult]]] = [[] for _ in fits]
        for task, result in zip(tasks, runner.run_tasks("Fitting", _Fitter(self, seed), tasks, n_entries), strict=True):
            by_fit[task.number].append((task, result))
        return list(map(_merge_class_results, by_fit))

    def counts(self, source: str, rows: np.ndarray, columns: np.ndarray) -> sparse.csr_array:
        return self._counts(source)[:, columns][rows]

    def map_column_batches(
        self, source: str, rows: np.ndarray, groups: np.ndarray, columns: range, function: ColumnSetFunction
    ) -> Rows:
        by_group = group_sum_matrix(groups)
        sets = map(np.array, column_sets(columns, self._counts(source).nnz))
        results = (function(indices.astype(int), by_group @ self.counts(source, rows, indices)) for indices in sets)
        cells = (pa.record_batch([[serialize(result)]], SERIALIZED_SCHEMA) for result in results)
        return LocalRows(pa.Table.from_batches(cells))

    def _counts(self, source: str) -> sparse.csr_array:
        values = self.by_source[source]
        assert isinstance(values, Occurrences)
        return values.counts

    def sufficient_stats(self, sources: set[str], rows: np.ndarray) -> dict[str, Any]:
        return {source: values.sufficient_stats() for source, values in self.take(sources, rows).items()}

    def scores(self, classifier: Classifier, rows: np.ndarray) -> np.ndarray:
        return classifier.scores(self.take((encoder.source for encoder in classifier.encoders), rows))

    def take(self, sources: Iterable[str], rows: np.ndarray) -> dict[str, Values]:
        return {source: self.by_source[source].take(rows) for source in set(sources)}


def collect_shards(shards: Rows) -> dict[str, Values]:
    """Collect the shards into one set of values per source, in document order."""
    docs, pieces = zip(*deserialize(shards.collect()["shard"]), strict=True)
    order = np.argsort(np.concatenate(docs))
    by_source = {}
    for source in list(pieces[0]):
        stacked = type(pieces[0][source]).stack([piece.pop(source) for piece in pieces])  # `pop` frees them
        by_source[source] = stacked if (np.diff(order) > 0).all() else stacked.take(order)
    return by_source


@dataclass
class _Fitter:
    """Runs fit tasks. A worker keeps it between tasks, so the classes of one fit share the encoded training data."""

    table: InMemoryFeatureTable
    seed: int
    _current_fit: tuple[int, Encoding, Callable[[int], Solution]] | None = None

    def __call__(self, task: _Task) -> FitResult:
        fit = task.fit
        _import_solver(fit.learner.solver_module)
        if not (self._current_fit and self._current_fit[0] == task.number):
            encoding, examples = self._encode(fit)
            if task.target is None or not fit.learner.can_learn(examples.targets, examples.matrix.width):
                return self.table.build_result(fit, encoding, fit.learner.fit_or_constant(examples, self.seed))
            self._current_fit = task.number, encoding, fit.learner.per_class_fitter(examples, self.seed)
            del examples
        _, encoding, fit_class = self._current_fit
        assert task.target is not None
        return self.table.build_result(fit, encoding, fit_class(task.target))

    def _encode(self, fit: FitRequest) -> tuple[Encoding, Examples]:
        by_source = self.table.take((block.source for block in fit.blocks), fit.train)
        sufficient_stats = {source: values.sufficient_stats() for source, values in by_source.items()}
        encoding = self.table.fit_encoding(fit, sufficient_stats)
        factors = {
            index: block.candidate_weight_factors
            for index, block in enumerate(fit.blocks)
            if block.candidate_weight_factors
        }
        targets = self.table.training_targets(fit)
        return encoding, Examples(
            encode(encoding.encoders, by_source), targets, fit.groups, fit.needs_out_of_fold_scores, factors
        )


@cache
def _import_solver(module: str) -> None:
    """Import a solver's module, and exclude all existing objects from garbage collection.

    A worker collects garbage after each task, and traversing scikit-learn's objects takes longer than a small fit.
    """
    import_module(module)
    gc.freeze()


def _classes_largest_first(targets: np.ndarray) -> list[int]:
    """Order the classes to fit by size, since a large class run last would leave the other cores idle."""
    sizes = np.bincount(targets)
    return sorted(classes_to_fit(targets), key=lambda target: -sizes[target])


def _merge_class_results(task_results: list[tuple[_Task, FitResult]]) -> FitResult:
    task_results = sorted(task_results, key=lambda pair: pair[0].target or 0)
    task, first = task_results[0]
    if task.target is None or not first.learner:  # a constant model has no solver, and already scores every class
        return first
    classifiers = [result.classifier for _, result in task_results if result.classifier]
    scorer = combine_binary_solutions([Solution(classifier.scorer, "") for classifier in classifiers]).scorer
    converged = all(result.converged for _, result in task_results)
    return replace(first, converged=converged, classifier=replace(classifiers[0], scorer=scorer))
