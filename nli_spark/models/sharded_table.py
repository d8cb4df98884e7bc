"""A feature table that is too large for one task, and so stays in shards on the runner."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from nli_spark.corpus.catalog import as_mask
from nli_spark.errors import InputError, join_with_and
from nli_spark.features.encoding import Encoder, encode
from nli_spark.feedback import progress
from nli_spark.models.fits import Classifier, FitRequest, FitResult
from nli_spark.models.learners import LEARNERS
from nli_spark.models.learners.iterative_ridge import MAX_ARRAY_CELLS
from nli_spark.models.learners.sharded import ShardedExamples, ShardFunction
from nli_spark.models.learners.solution import constant_solution
from nli_spark.models.table import ColumnSetFunction, Encoding, FeatureTable, column_sets
from nli_spark.runners.columns import SERIALIZED_SCHEMA, deserialize, serialize
from nli_spark.runners.interface import Rows, Runner

# Fits that run together each keep a copy of the matrix in scratch space. Past this size, a pass takes so much longer
# than starting it that sharing it would save little.
_MAX_ENTRIES_PER_CORE = 2**27
MAX_COLLECTED_SCORES = 2**20
_PIECES_SCHEMA = pa.schema([("set", pa.int32()), ("serialized", pa.binary())])


@dataclass(frozen=True)
class ShardedFeatureTable(FeatureTable):
    """A feature table whose rows stay on the executors, in serialized shards."""

    shards: Rows

    is_sharded = True

    def fit(self, fits: Sequence[FitRequest], runner: Runner, seed: int) -> list[FitResult]:
        if unsupported := sorted(fit.learner.kind for fit in fits if not fit.learner.can_fit_shards):
            supported = [kind for kind, learner in LEARNERS.items() if learner.can_fit_shards]
            raise InputError(
                f"Spark ML cannot fit a {unsupported[0]} classifier. Only {join_with_and(supported)} can be trained on "
                "Spark's executors. Use a recipe such as bykh2012 or best, or pass --engine liblinear."
            )
        results: list[FitResult] = []
        for batch in self._batches(fits, runner):
            progress.stage(f"Fitting on the executors: {len(results):,} of {len(fits):,}")
            results += self._fit_together(batch, runner, seed)
        return results

    def _batches(self, fits: Sequence[FitRequest], runner: Runner) -> Iterator[list[tuple[FitRequest, Encoding]]]:
        """Yield consecutive fits of one kind, as many as the driver's memory and the scratch space can take at once."""
        max_fits = _MAX_ENTRIES_PER_CORE * runner.cores // max(self.n_entries, 1)
        batch: list[tuple[FitRequest, Encoding]] = []
        n_weights = 0
        for fit in fits:
            encoding = self.fit_encoding(fit, self.sufficient_stats({block.source for block in fit.blocks}, fit.train))
            fit_weights = encoding.width * (int(self.targets.max()) + 1)
            is_full = len(batch) >= max_fits or n_weights + fit_weights > MAX_ARRAY_CELLS
            if batch and (is_full or type(fit.learner) is not type(batch[0][0].learner)):
                yield batch
                batch, n_weights = [], 0
            batch.append((fit, encoding))
            n_weights += fit_weights
        if batch:
            yield batch

    def _fit_together(self, batch: list[tuple[FitRequest, Encoding]], runner: Runner, seed: int) -> list[FitResult]:
        solutions, problems = {}, {}
        for index, (fit, encoding) in enumerate(batch):
            targets = self.training_targets(fit)
            if fit.learner.can_learn(targets, encoding.width):
                map_rows = partial(self._map_encoded, fit.train, encoding.encoders)
                examples = ShardedExamples(runner, map_rows, encoding.width, fit.train, targets, fit.groups)
                problems[index] = fit.learner, examples
            else:
                solutions[index] = constant_solution(encoding.width, targets)
        solutions |= zip(problems, batch[0][0].learner.fit_shards_together([*problems.values()], seed), strict=True)
        return [self.build_result(fit, encoding, solutions.pop(index)) for index, (fit, encoding) in enumerate(batch)]

    def test_scores(self, classifier: Classifier, tests: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
        n_scores = sum(map(len, tests.values())) * (int(self.targets.max()) + 1)
        if n_scores <= MAX_COLLECTED_SCORES:
            return super().test_scores(classifier, tests)
        with self.shards.broadcast(classifier) as broadcast:
            scored = {name: self._map_scores(classifier, broadcast, rows) for name, rows in tests.items()}
            return _RemoteScores({name: rows.persist_serialized() for name, rows in scored.items()}, tests)

    def counts(self, source: str, rows: np.ndarray, columns: np.ndarray) -> sparse.csr_array:
        selected = self._map_rows(rows, {source}, lambda by_source: by_source[source].counts[:, columns])
        pieces, order = _collect_pieces(selected, rows)
        return sparse.vstack(pieces, format="csr")[order]

    def map_column_batches(
        self, source: str, rows: np.ndarray, groups: np.ndarray, columns: range, function: ColumnSetFunction
    ) -> Rows:
        sets = column_sets(columns, int(self.sufficient_stats({source}, rows)[source].sum()))
        group_by_row = np.zeros(len(self.targets), np.int32)
        group_by_row[rows] = groups
        n_groups = groups.max() + 1
        pieces = self.shards.map(
            partial(_split_by_column_set, self._row_mask(rows), source, group_by_row, sets),
            _PIECES_SCHEMA,
            batch_size=1,
        )
        return pieces.map_ranges(
            "set", len(sets), partial(_apply_to_column_sets, function, n_groups, sets), SERIALIZED_SCHEMA, len(sets)
        )

    def sufficient_stats(self, sources: set[str], rows: np.ndarray) -> dict[str, Any]:
        is_selected = self._row_mask(rows)

        def tally(shards: pa.RecordBatch) -> _Tallies:
            selected = (by_source for _, by_source in _selected_rows(is_selected, sources, shards))
            return sum(
                (_Tallies({name: values[name].sufficient_stats() for name in sources}) for values in selected),
                _Tallies(),
            )

        return self.shards.map_sum(tally)

    def scores(self, classifier: Classifier, rows: np.ndarray) -> np.ndarray:
        with self.shards.broadcast(classifier) as broadcast:
            return _collect_scores(self._map_scores(classifier, broadcast, rows), rows)

    def _map_scores(self, classifier: Classifier, broadcast: Callable[[], Classifier], rows: np.ndarray) -> Rows:
        sources = {encoder.source for encoder in classifier.encoders}
        return self._map_rows(rows, sources, lambda by_source: broadcast().scores(by_source))

    def _row_mask(self, rows: np.ndarray) -> np.ndarray:
        return as_mask(rows, len(self.targets))

    def _map_rows(self, rows: np.ndarray, sources: set[str], function: Callable[[Any], Any]) -> Rows:
        """Apply `function` to the requested rows of each shard, and serialize each result with its rows' numbers."""
        is_selected = self._row_mask(rows)

        def serialized_results(shards: pa.RecordBatch) -> pa.RecordBatch:
            selected = _selected_rows(is_selected, sources, shards)
            return pa.record_batch(
                [[serialize((docs, function(values))) for docs, values in selected]], SERIALIZED_SCHEMA
            )

        return self.shards.map(serialized_results, SERIALIZED_SCHEMA, batch_size=1)

    def _map_encoded(
        self, rows: np.ndarray, encoders: list[Encoder], function: ShardFunction, schema: pa.Schema
    ) -> Rows:
        is_selected, sources = self._row_mask(rows), {encoder.source for encoder in encoders}

        def apply(shards: pa.RecordBatch) -> pa.RecordBatch:
            batches = [
                function(docs, encode(encoders, by_source).tocsr())
                for docs, by_source in _selected_rows(is_selected, sources, shards)
            ]
            return pa.concat_batches(batches) if batches else pa.RecordBatch.from_pylist([], schema)

        return self.shards.map(apply, schema, batch_size=1)


@dataclass(frozen=True)
class _RemoteScores(Mapping[str, np.ndarray]):
    """A fit's scores by test set. They stay on the executors, so that the driver holds one fit's at a time."""

    scored: dict[str, Rows]
    tests: Mapping[str, np.ndarray]

    def __getitem__(self, name: str) -> np.ndarray:
        return _collect_scores(self.scored[name], self.tests[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self.scored)

    def __len__(self) -> int:
        return len(self.scored)


def _collect_pieces(results: Rows, rows: np.ndarray) -> tuple[Sequence[Any], np.ndarray]:
    """Collect the results of `_map_rows`, with the indices that put their concatenation in the order of `rows`."""
    by_shard, pieces = zip(*deserialize(results.collect()["serialized"]), strict=True)
    docs = np.concatenate(by_shard)
    order = np.argsort(docs)
    return pieces, order[docs[order].searchsorted(rows)]


def _collect_scores(scored: Rows, rows: np.ndarray) -> np.ndarray:
    pieces, order = _collect_pieces(scored, rows)
    return np.concatenate(pieces)[order]


class _Tallies(dict[str, Any]):
    """Tallies by source that can be summed. Adding 0, the start value of `sum`, changes nothing."""

    def __add__(self, other: Any) -> "_Tallies":
        if not (self and other):
            return self or other
        return _Tallies({source: tally + other[source] for source, tally in self.items()})

    __radd__ = __add__


def _selected_rows(
    is_selected: np.ndarray, sources: set[str], shards: pa.RecordBatch
) -> Iterator[tuple[np.ndarray, dict[str, Any]]]:
    for docs, by_source in deserialize(shards["shard"]):
        positions = np.flatnonzero(is_selected[docs])
        if len(positions) == len(docs):
            yield docs, by_source
        elif len(positions):
            yield docs[positions], {source: by_source[source].take(positions) for source in sources}


def _split_by_column_set(
    is_selected: np.ndarray, source: str, group_by_row: np.ndarray, sets: list[range], shards: pa.RecordBatch
) -> pa.RecordBatch:
    """Split one shard's entries by column set, each serialized as (counts, groups, column positions in the set)."""
    selected = list(_selected_rows(is_selected, {source}, shards))
    if not selected:
        return pa.RecordBatch.from_pylist([], _PIECES_SCHEMA)
    ((docs, by_source),) = selected
    entries = by_source[source].counts[:, sets[0].start : sets[0].stop].tocoo()
    groups = group_by_row[docs][entries.row]
    positions, set_ids = np.divmod(entries.col, len(sets))
    entries_by_set = np.split(np.argsort(set_ids), np.cumsum(np.bincount(set_ids, minlength=len(sets)))[:-1])
    pieces = [serialize((entries.data[indices], groups[indices], positions[indices])) for indices in entries_by_set]
    return pa.record_batch([np.arange(len(sets)), pieces], _PIECES_SCHEMA)


def _apply_to_column_sets(
    function: ColumnSetFunction, n_groups: int, sets: list[range], pieces: pa.Table
) -> Iterator[pa.RecordBatch]:
    set_ids = pieces["set"].to_numpy()
    for set_id in np.unique(set_ids):
        counts, rows, positions = map(
            np.concatenate, zip(*deserialize(pieces["serialized"].filter(set_ids == set_id)), strict=True)
        )
        summed = sparse.csr_array((counts.astype(float), (rows, positions)), (n_groups, len(sets[set_id])))
        yield pa.record_batch([[serialize(function(np.array(sets[set_id], int), summed))]], SERIALIZED_SCHEMA)
