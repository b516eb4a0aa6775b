"""SciPy's sparse matrices as a design."""

import sys
from typing import Any

import numpy as np

from fastlogit.data.arrays import as_numbers
from fastlogit.data.design import Csr, Design


def is_sparse(X: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(X)


def sparse_design(X: Any, intercept: bool) -> Design:
    """CSR with 32-bit indices and float64 values is read in place, sorted or not."""
    X = (X.reshape(-1, 1) if X.ndim == 1 else X).tocsr()
    rows, width = X.shape
    if width >= 2**31:
        raise ValueError(f"X has {width:,} columns, and the limit is {2**31 - 1:,}")
    starts, terms = X.indptr, X.indices[: X.nnz]
    # SciPy does not check these, and the kernels trust them.
    in_range = X.nnz == 0 or terms.view(f"u{terms.itemsize}").max() < width
    if not in_range or starts[0] != 0 or (np.diff(starts) < 0).any():
        raise ValueError("X is a damaged sparse matrix: its indices are out of range")
    if 3 * X.nnz >= 2 * rows * width:  # No larger as an array, and much faster.
        return Design(rows, intercept, as_numbers(X.toarray(order="C"), "X"))
    as_numbers(X.data[:1], "X")  # Refuses complex numbers.
    return Design(rows, intercept, sparse_terms=width, csr=Csr.of(X))
