"""A feature table that is too large for one task, and so stays in shards on the runner. Fits run sequentially."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from nli_spark.errors import InputError, join_with_and
from nli_spark.features.encoding import Encoder, encode
from nli_spark.feedback import progress
from nli_spark.models.fits import Classifier, FitRequest, FitResult
from nli_spark.models.learners import LEARNERS
from nli_spark.models.learners.sharded import ShardedExamples, ShardFunction
from nli_spark.models.learners.solution import constant_solution
from nli_spark.models.table import ColumnSetFunction, FeatureTable, column_sets
from nli_spark.runners.columns import deserialize, serialize
from nli_spark.runners.interface import Result, Rows, Runner

_PIECES_SCHEMA = pa.schema([("set", pa.int32()), ("serialized", pa.binary())])
_SERIALIZED_SCHEMA = pa.schema([("serialized", pa.binary())])


@dataclass(frozen=True)
class ShardedFeatureTable(FeatureTable):
    """A feature table whose rows stay on the executors, in serialized shards."""

    shards: Rows

    is_sharded = True

    def fit(self, fits: Sequence[FitRequest], runner: Runner, seed: int) -> list[FitResult]:
        if unsupported := sorted(fit.learner.kind for fit in fits if not fit.learner.can_fit_shards):
            supported = [kind for kind, learner in LEARNERS.items() if learner.can_fit_shards]
            raise InputError(
                f"Spark ML cannot fit a {unsupported[0]}. Only {join_with_and(supported)} run on the executors. "
                "Use a recipe such as bykh2012 or best, or pass --engine liblinear."
            )
        results = []
        for index, fit in enumerate(fits):
            progress.stage(f"Fitting on the executors: {index:,} of {len(fits):,}")
            encoding = self.fit_encoding(fit, self.sufficient_stats({block.source for block in fit.blocks}, fit.train))
            encoders = encoding.encoders
            width = sum(encoder.width for encoder in encoders)
            targets = self.training_targets(fit)
            if fit.learner.can_learn(targets, width):
                map_rows = partial(self._map_encoded, fit.train, encoders)
                examples = ShardedExamples(runner, map_rows, width, targets, fit.groups)
                solution = fit.learner.fit_shards(examples, seed)
            else:
                solution = constant_solution(width, targets)
            results.append(self.build_result(fit, encoding, solution))
        return results

    def counts(self, source: str, rows: np.ndarray, columns: np.ndarray) -> sparse.csr_array:
        pieces, order = self._collect(rows, {source}, lambda by_source: by_source[source].counts[:, columns])
        return sparse.vstack(pieces, format="csr")[order]

    def map_column_batches(
        self, source: str, rows: np.ndarray, groups: np.ndarray, columns: range, function: ColumnSetFunction[Result]
    ) -> list[Result]:
        sets = column_sets(columns, int(self.sufficient_stats({source}, rows)[source].sum()))
        group_by_row = np.zeros(len(self.targets), np.int32)
        group_by_row[rows] = groups
        n_groups = groups.max() + 1
        pieces = self.shards.map(
            partial(_split_by_column_set, self._row_mask(rows), source, group_by_row, sets),
            _PIECES_SCHEMA,
            batch_size=1,
        )
        results = pieces.map_ranges(
            "set", len(sets), partial(_apply_to_column_sets, function, n_groups, sets), _SERIALIZED_SCHEMA, len(sets)
        )
        return list(deserialize(results.collect()["serialized"]))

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
        sources = {encoder.source for encoder in classifier.encoders}
        with self.shards.broadcast(classifier) as broadcast:
            pieces, order = self._collect(rows, sources, lambda by_source: broadcast().scores(by_source))
        return np.concatenate(pieces)[order]

    def _row_mask(self, rows: np.ndarray) -> np.ndarray:
        return np.bincount(rows, minlength=len(self.targets)) > 0

    def _collect(
        self, rows: np.ndarray, sources: set[str], function: Callable[[Any], Any]
    ) -> tuple[Sequence[Any], np.ndarray]:
        """Apply `function` to the requested rows of each shard, and collect the results.

        Also return the indices that put the concatenated results in the order of `rows`.
        """
        is_selected = self._row_mask(rows)

        def serialized_results(shards: pa.RecordBatch) -> pa.RecordBatch:
            selected = _selected_rows(is_selected, sources, shards)
            return pa.record_batch(
                [[serialize((docs, function(values))) for docs, values in selected]], _SERIALIZED_SCHEMA
            )

        by_shard, pieces = zip(
            *deserialize(self.shards.map(serialized_results, _SERIALIZED_SCHEMA, batch_size=1).collect()["serialized"]),
            strict=True,
        )
        docs = np.concatenate(by_shard)
        order = np.argsort(docs)
        return pieces, order[docs[order].searchsorted(rows)]

    def _map_encoded(
        self, rows: np.ndarray, encoders: list[Encoder], function: ShardFunction, schema: pa.Schema
    ) -> Rows:
        is_selected, sources = self._row_mask(rows), {encoder.source for encoder in encoders}

        def apply(shards: pa.RecordBatch) -> pa.RecordBatch:
            batches = [
                function(rows.searchsorted(docs), encode(encoders, by_source).tocsr())
                for docs, by_source in _selected_rows(is_selected, sources, shards)
            ]
            return pa.concat_batches(batches) if batches else pa.RecordBatch.from_pylist([], schema)

        return self.shards.map(apply, schema, batch_size=1)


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
    function: ColumnSetFunction[Any], n_groups: int, sets: list[range], pieces: pa.Table
) -> Iterator[pa.RecordBatch]:
    set_ids = pieces["set"].to_numpy()
    for set_id in np.unique(set_ids):
        counts, rows, positions = map(
            np.concatenate, zip(*deserialize(pieces["serialized"].filter(set_ids == set_id)), strict=True)
        )
        summed = sparse.csr_array((counts.astype(float), (rows, positions)), (n_groups, len(sets[set_id])))
        yield pa.record_batch([[serialize(function(np.array(sets[set_id], int), summed))]], _SERIALIZED_SCHEMA)
