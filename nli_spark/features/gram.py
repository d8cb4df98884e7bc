"""Inner products between the rows of sparse matrices, as needed for Gram matrices."""

from itertools import pairwise

import numpy as np
from scipy import sparse

from nli_spark.runners.interface import fixed_size_slices

# Columns present in more than this share of the rows are multiplied densely. A sparse product is quadratic in a
# column's frequency, and a dense one costs far less per pair of rows.
MIN_DENSE_SHARE = 0.06
_CELLS_PER_BATCH = 2**24
# A batch this small uses few of the rare columns, so it is faster to multiply as a dense block than as a sparse one.
_ROWS_PER_BATCH = 16
_N_BANDS = 4


def row_inner_products(left: sparse.csr_array, right: sparse.csr_array) -> np.ndarray:
    """Return `left @ right.T` as a dense array. Frequent columns are multiplied densely, with BLAS."""
    is_dense = np.bincount(right.indices, minlength=right.shape[1]) > MIN_DENSE_SHARE * right.shape[0]
    result = np.zeros((left.shape[0], right.shape[0]), np.result_type(left.dtype, right.dtype))
    rare_right = right[:, ~is_dense]
    if left is right:  # the result is symmetric, so compute the lower triangle in bands of rows and mirror it
        band_edges = np.linspace(0, len(result), _N_BANDS + 1).astype(int)
        for start, end in pairwise(band_edges):
            _fill_products(result[start:end, :end], rare_right[start:end], rare_right[:end])
            result[:start, start:end] = result[start:end, :start].T
    else:
        _fill_products(result, left[:, ~is_dense], rare_right)
    del rare_right

    columns_per_batch = max(1, _CELLS_PER_BATCH // max(*result.shape, 1))
    frequent_right = right[:, is_dense].tocsc()
    frequent_left = frequent_right if left is right else left[:, is_dense].tocsc()
    for column_slice in fixed_size_slices(frequent_right.shape[1], columns_per_batch):
        block = frequent_right[:, column_slice].toarray()
        result += (block if left is right else frequent_left[:, column_slice].toarray()) @ block.T
    return result


def _fill_products(result: np.ndarray, left: sparse.csr_array, right: sparse.csr_array) -> None:
    right_csc = right.tocsc()
    for row_slice in fixed_size_slices(left.shape[0], _ROWS_PER_BATCH):
        rows = left[row_slice]
        columns, codes = np.unique(rows.indices, return_inverse=True)
        block = sparse.csr_array((rows.data, codes, rows.indptr), (rows.shape[0], len(columns))).T.toarray(order="C")
        result[row_slice] = (right_csc[:, columns] @ block).T
