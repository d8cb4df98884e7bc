"""Training rows that stay on the executors, as Spark ML vectors or as row blocks."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from scipy import sparse

from nli_spark.models.learners.row_blocks import ROW_BLOCKS_SCHEMA, DistributedRowBlocks, serialize_row_block
from nli_spark.runners.columns import ML_EXAMPLES_SCHEMA, ml_vectors
from nli_spark.runners.interface import Rows, Runner

if TYPE_CHECKING:
    from nli_spark.runners.spark.rows import SparkRows

# A function of some rows' indices among all training rows, and of their features.
ShardFunction = Callable[[np.ndarray, sparse.csr_array], pa.RecordBatch]


@dataclass(frozen=True)
class ShardedExamples:
    """The training data for one fit, with the features left on the executors."""

    runner: Runner
    map: Callable[[ShardFunction, pa.Schema], Rows]  # applies a function to the encoded training rows of each shard
    width: int
    targets: np.ndarray
    groups: np.ndarray

    def to_spark_ml(self) -> "SparkRows":
        return self.runner.require_spark("Spark ML").distribute(
            self.map(partial(_to_ml_examples, self.targets), ML_EXAMPLES_SCHEMA)
        )

    def persist_row_blocks(self, is_held_out: np.ndarray, exit_stack: ExitStack) -> DistributedRowBlocks:
        """Store the rows as serialized row blocks on the executors, until `exit_stack` is closed."""
        compact_targets = self.targets.astype(np.min_scalar_type(self.targets.max()))  # it is sent to every task
        return DistributedRowBlocks(
            self.map(partial(serialize_row_block, compact_targets, is_held_out), ROW_BLOCKS_SCHEMA).persist_serialized(
                exit_stack
            ),
            self.width,
        )


def _to_ml_examples(targets: np.ndarray, row_indices: np.ndarray, features: sparse.csr_array) -> pa.RecordBatch:
    features.sort_indices()
    return pa.record_batch([targets[row_indices].astype(float), ml_vectors(features)], ML_EXAMPLES_SCHEMA)
