"""Inner products of sparse rows."""

import numpy as np
from scipy import sparse

# A sparse product costs the square of a column's frequency, and a dense one far less for each pair of rows.
DENSE_SHARE = 0.04
_CELLS_AT_ONCE = 2**24


def products(left: sparse.csr_array, right: sparse.csr_array) -> np.ndarray:
    """`left @ right.T` as a dense array. Frequent columns go through BLAS."""
    is_dense = np.bincount(right.indices, minlength=right.shape[1]) > DENSE_SHARE * right.shape[0]
    result = np.zeros((left.shape[0], right.shape[0]), np.result_type(left.dtype, right.dtype))
    step = max(1, _CELLS_AT_ONCE // max(*result.shape, 1))

    frequent_right = right[:, is_dense].tocsc()
    frequent_left = frequent_right if left is right else left[:, is_dense].tocsc()
    for start in range(0, frequent_right.shape[1], step):
        block = frequent_right[:, start : start + step].toarray()
        result += (block if left is right else frequent_left[:, start : start + step].toarray()) @ block.T
    del frequent_left, frequent_right

    rare_right = right[:, ~is_dense]
    rare_left, transposed = rare_right if left is right else left[:, ~is_dense], rare_right.T.tocsr()
    for start in range(0, len(result), step):
        result[start : start + step] += (rare_left[start : start + step] @ transposed).toarray()
    return result
