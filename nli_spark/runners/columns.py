"""Two column types that both runners support: serialized values in binary cells, and Spark ML vectors."""

import pickle
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

_INDICES_TYPE = pa.list_(pa.field("element", pa.int32(), nullable=False))
_VALUES_TYPE = pa.list_(pa.field("element", pa.float64(), nullable=False))
_TYPE_FIELD = pa.field("type", pa.int8(), nullable=False)  # 0 means sparse
ML_VECTOR = pa.struct([_TYPE_FIELD, ("size", pa.int32()), ("indices", _INDICES_TYPE), ("values", _VALUES_TYPE)])
SERIALIZED_SCHEMA = pa.schema([("serialized", pa.binary())])
ML_EXAMPLES_SCHEMA = pa.schema([("label", pa.float64()), ("features", ML_VECTOR)])


def serialize(value: Any) -> bytes:
    """Pickle a value for storage in one binary cell.

    This is for arrays that only Python reads: the JVM moves one cell far faster than their individual numbers. A
    serialized value lives no longer than its run, and is never part of an output.
    """
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def deserialize(serialized: pa.Array | pa.ChunkedArray) -> Iterator[Any]:
    """Yield the unpickled value of each non-null cell."""
    return (pickle.loads(cell.as_buffer()) for cell in serialized if cell.is_valid)


def ml_vectors(matrix: sparse.csr_array) -> pa.StructArray:
    """Convert the rows of a sparse matrix to an Arrow array of Spark ML sparse vectors."""
    n_rows, n_features = matrix.shape
    starts = matrix.indptr.astype(np.int32)
    indices = pa.ListArray.from_arrays(starts, matrix.indices.astype(np.int32, copy=False), type=_INDICES_TYPE)
    values = pa.ListArray.from_arrays(starts, matrix.data.astype(float, copy=False), type=_VALUES_TYPE)
    arrays = [pa.array(np.zeros(n_rows, np.int8)), pa.array(np.full(n_rows, n_features, np.int32)), indices, values]
    return pa.StructArray.from_arrays(arrays, fields=list(ML_VECTOR))
