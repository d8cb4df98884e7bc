"""Training rows that stay on the executors, as Spark ML vectors or as row blocks."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from scipy import sparse

from nli_spark.models.learners.row_blocks import ROW_BLOCKS_SCHEMA, serialize_row_block
from nli_spark.runners.columns import ML_EXAMPLES_SCHEMA, ml_vectors
from nli_spark.runners.interface import Rows, Runner

if TYPE_CHECKING:
    from nli_spark.runners.spark.rows import SparkRows

# A function of some documents' numbers, and of their features.
ShardFunction = Callable[[np.ndarray, sparse.csr_array], pa.RecordBatch]


@dataclass(frozen=True)
class ShardedExamples:
    """The training data for one fit, with the features left on the executors."""

    runner: Runner
    map: Callable[[ShardFunction, pa.Schema], Rows]  # applies a function to the encoded training rows of each shard
    width: int
    docs: np.ndarray  # the training rows' numbers in the corpus, in ascending order
    targets: np.ndarray
    groups: np.ndarray

    def to_spark_ml(self) -> "SparkRows":
        return self.runner.require_spark("Spark ML").distribute(
            self.map(partial(_to_ml_examples, self._by_doc(self.targets)), ML_EXAMPLES_SCHEMA)
        )

    def persist_row_blocks(self, fit: int, is_held_out: np.ndarray, exit_stack: ExitStack) -> Rows:
        """Store the rows as serialized row blocks of this fit on the executors, until `exit_stack` is closed."""
        to_row_block = partial(_to_row_block, fit, self._by_doc(2 * self.targets + is_held_out))
        return self.map(to_row_block, ROW_BLOCKS_SCHEMA).persist_serialized(exit_stack)

    def _by_doc(self, values: np.ndarray) -> np.ndarray:
        """Index the training rows' values by document, in the smallest type, since every executor gets them."""
        by_doc = np.zeros(self.docs[-1] + 1, np.min_scalar_type(values.max()))
        by_doc[self.docs] = values
        return by_doc


def _to_row_block(fit: int, roles: np.ndarray, docs: np.ndarray, features: sparse.csr_array) -> pa.RecordBatch:
    targets, is_held_out = np.divmod(roles[docs], 2)
    return serialize_row_block(fit, docs, targets, is_held_out.astype(bool), features)


def _to_ml_examples(targets: np.ndarray, docs: np.ndarray, features: sparse.csr_array) -> pa.RecordBatch:
    features.sort_indices()
    return pa.record_batch([targets[docs].astype(float), ml_vectors(features)], ML_EXAMPLES_SCHEMA)
