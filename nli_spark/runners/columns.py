"""Two kinds of column that both runners know: parcels, and Spark ML's vectors."""

import pickle
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

_VECTOR_FIELDS = [
    pa.field("type", pa.int8(), nullable=False),  # 0 means sparse
    pa.field("size", pa.int32()),
    pa.field("indices", pa.list_(pa.field("element", pa.int32(), nullable=False))),
    pa.field("values", pa.list_(pa.field("element", pa.float64(), nullable=False))),
]
ML_VECTOR = pa.struct(_VECTOR_FIELDS)


def parcel(value: Any) -> bytes:
    """Arrays that only Python reads travel as one cell, which the JVM moves far faster than their numbers.

    A parcel lives no longer than its run, and is never part of an output.
    """
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def opened(parcels: pa.Array | pa.ChunkedArray) -> Iterator[Any]:
    return (pickle.loads(cell.as_buffer()) for cell in parcels if cell.is_valid)


def ml_vectors(matrix: sparse.csr_array) -> pa.StructArray:
    rows, starts = matrix.shape[0], matrix.indptr.astype(np.int32)
    cells = matrix.indices.astype(np.int32, copy=False), matrix.data.astype(float, copy=False)
    lists = (
        pa.ListArray.from_arrays(starts, one, type=field.type)
        for one, field in zip(cells, _VECTOR_FIELDS[2:], strict=True)
    )
    arrays = [pa.array(np.zeros(rows, np.int8)), pa.array(np.full(rows, matrix.shape[1], np.int32)), *lists]
    return pa.StructArray.from_arrays(arrays, fields=_VECTOR_FIELDS)
