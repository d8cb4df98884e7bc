"""A table that is too large for one task, and so is left where the runner keeps it. Fits run one after another."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from nli_spark.errors import InputError, in_words
from nli_spark.features.encoding import Encoder, encode
from nli_spark.features.values import Values
from nli_spark.feedback import progress
from nli_spark.models.fits import Classifier, Fit, FitResult
from nli_spark.models.learners import LEARNERS
from nli_spark.models.learners.sharded import OfSomeRows, ShardedExamples
from nli_spark.models.learners.solution import constant
from nli_spark.models.table import FeatureTable, TooManyCounts
from nli_spark.runners.columns import opened, parcel
from nli_spark.runners.interface import Rows, Runner

# As many entries as `fitting.broadcast_mb` allows by default.
MOST_COLLECTED = 160_000_000
_PARCELS = pa.schema([("parcel", pa.binary())])


@dataclass(frozen=True)
class ShardedTable(FeatureTable):
    shards: Rows

    is_sharded = True

    def fit(self, fits: Sequence[Fit], runner: Runner, seed: int) -> list[FitResult]:
        if unable := sorted(fit.learner.kind for fit in fits if not fit.learner.fits_shards):
            able = [kind for kind, learner in LEARNERS.items() if learner.fits_shards]
            raise InputError(
                f"Spark ML cannot fit a {unable[0]}. Only {in_words(able)} run on the executors. Use a recipe such as "
                "bykh2012 or best, or pass --engine liblinear."
            )
        results = []
        for number, fit in enumerate(fits):
            progress.stage(f"Fitting on the executors: {number:,} of {len(fits):,}")
            encoders = self.learn(fit.blocks, fit.train)
            width = sum(encoder.width for encoder in encoders)
            targets = self.targets_of(fit)
            if fit.learner.can_learn(targets, width):
                over_rows = partial(self._map_encoded, fit.train, encoders)
                examples = ShardedExamples(runner, over_rows, width, self.entries, targets, fit.groups)
                solution = fit.learner.fit_shards(examples, seed)
            else:
                solution = constant(width, targets)
            results.append(self.result(fit, encoders, solution))
        return results

    def counts(self, source: str, rows: np.ndarray) -> sparse.csr_array:
        if self.tallies({source}, rows)[source].sum() > MOST_COLLECTED:
            raise TooManyCounts(
                "The counts are too many for one process. Run `evidence` with a higher evidence.min_authors or "
                "fitting.broadcast_mb, a lower --max-n, or a sample, as in --set filter.sample=N."
            )
        pieces, order = self._collect(rows, lambda by_source: by_source[source].counts)
        return sparse.vstack(pieces, format="csr")[order]

    def tallies(self, sources: set[str], rows: np.ndarray) -> dict[str, Any]:
        def tally(shards: pa.RecordBatch) -> _Tallies:
            taken = (by_source for _, by_source in _among(rows, shards))
            return sum((_Tallies({name: values[name].tally() for name in sources}) for values in taken), _Tallies())

        return self.shards.total(tally)

    def scores(self, classifier: Classifier, rows: np.ndarray) -> np.ndarray:
        pieces, order = self._collect(rows, classifier.scores)
        return np.concatenate(pieces)[order]

    def _collect(self, rows: np.ndarray, function: Callable[[Any], Any]) -> tuple[Sequence[Any], np.ndarray]:
        """What it gives for each shard's share of the rows, and where each row stands among all those."""

        def parcels(shards: pa.RecordBatch) -> pa.RecordBatch:
            return pa.record_batch(
                [[parcel((docs, function(values))) for docs, values in _among(rows, shards)]], _PARCELS
            )

        by_shard, pieces = zip(*opened(self.shards.map(parcels, _PARCELS).collect()["parcel"]), strict=True)
        docs = np.concatenate(by_shard)
        order = np.argsort(docs)
        return pieces, order[docs[order].searchsorted(rows)]

    def _map_encoded(self, rows: np.ndarray, encoders: list[Encoder], function: OfSomeRows, schema: pa.Schema) -> Rows:
        def apply(shards: pa.RecordBatch) -> pa.RecordBatch:
            batches = [
                function(rows.searchsorted(docs), encode(encoders, by_source).tocsr())
                for docs, by_source in _among(rows, shards)
            ]
            return pa.concat_batches(batches) if batches else pa.RecordBatch.from_pylist([], schema)

        return self.shards.map(apply, schema)


class _Tallies(dict[str, Any]):
    """By source. The 0 that a sum starts from adds nothing."""

    def __add__(self, other: Any) -> "_Tallies":
        if not (self and other):
            return self or other
        return _Tallies({source: tally + other[source] for source, tally in self.items()})

    __radd__ = __add__


def _among(rows: np.ndarray, shards: pa.RecordBatch) -> Iterator[tuple[np.ndarray, dict[str, Values]]]:
    for docs, by_source in opened(shards["shard"]):
        wanted = np.flatnonzero(np.isin(docs, rows))
        if len(wanted) == len(docs):
            yield docs, by_source
        elif len(wanted):
            yield docs[wanted], {source: values.take(wanted) for source, values in by_source.items()}
