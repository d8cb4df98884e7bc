"""Training rows that stay on the executors, as Spark ML vectors or as row blocks."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from scipy import sparse

from nli_spark.models.learners.row_blocks import ROW_BLOCKS, DistributedRowBlocks, serialize_row_block
from nli_spark.runners.columns import ML_EXAMPLES, ml_vectors
from nli_spark.runners.interface import Rows, Runner

if TYPE_CHECKING:
    from nli_spark.runners.spark.rows import SparkRows

# A function of some rows' indices among all training rows, and of their features.
OfSomeRows = Callable[[np.ndarray, sparse.csr_array], pa.RecordBatch]


@dataclass(frozen=True)
class ShardedExamples:
    runner: Runner
    map: Callable[[OfSomeRows, pa.Schema], Rows]
    width: int
    targets: np.ndarray
    groups: np.ndarray

    def for_spark_ml(self) -> "SparkRows":
        return self.runner.spark("Spark ML").spread(self.map(partial(_labelled, self.targets), ML_EXAMPLES))

    def in_row_blocks(self, is_held: np.ndarray, until: ExitStack) -> DistributedRowBlocks:
        """Store the rows as serialized row blocks on the executors, until the stack `until` is closed."""
        compact_targets = self.targets.astype(np.min_scalar_type(self.targets.max()))  # it is sent to every task
        return DistributedRowBlocks(
            self.map(partial(serialize_row_block, compact_targets, is_held), ROW_BLOCKS).keep_serialized(until),
            self.width,
        )


def _labelled(targets: np.ndarray, places: np.ndarray, features: sparse.csr_array) -> pa.RecordBatch:
    features.sort_indices()
    return pa.record_batch([targets[places].astype(float), ml_vectors(features)], ML_EXAMPLES)
