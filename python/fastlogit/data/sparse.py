"""SciPy's sparse matrices as a design."""

import sys
from typing import Any

import numpy as np

from fastlogit.common import Array
from fastlogit.data.arrays import as_numbers
from fastlogit.data.design import Csr, Design

_PROBE_ROWS = 15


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
    # SciPy does not check these, and the kernels trust them. A negative index is huge as unsigned.
    whole = len(starts) == rows + 1 and starts[0] == 0 and len(X.data) >= len(terms) == X.nnz
    in_range = not len(terms) or terms.view(terms.dtype.str.replace("i", "u")).max() < width
    if not (whole and in_range) or (np.diff(starts) < 0).any():
        raise ValueError("X is a damaged sparse matrix: its indices are out of range")
    as_numbers(X.data[:1], "X")  # Refuses complex numbers.
    return Design(rows, intercept, sparse_terms=width, csr=Csr.of(X))


def better_dense(design: Design) -> Array:
    """The columns of a sparse matrix that a fit should hold densely. All, if they are no larger so.
    Otherwise those that are full and far from zero, such as a year, since only dense columns are
    centred."""
    if design.csr is None or design.dense_size > 1:
        return np.zeros(0, int)
    if 3 * design.entries >= 2 * design.rows * design.size:
        return np.arange(design.sparse_terms)
    probe: Any = design.take(np.linspace(0, design.rows - 1, _PROBE_ROWS).astype(int)).csr
    terms, counts = np.unique(probe.terms, return_counts=True)
    if not len(full := terms[counts >= _PROBE_ROWS]):
        return full
    values = probe.matrix(design.sparse_terms)[:, full].toarray()
    with np.errstate(all="ignore"):
        centre = np.median(values, axis=0)
        far = np.abs(centre) > 10 * np.median(np.abs(values - centre), axis=0)
    return full[far & (centre != 1)]


def with_dense(design: Design, columns: Array) -> Design:
    """The same terms, with those columns moved out of the sparse matrix."""
    if design.csr is None or not len(columns):
        return design
    matrix = design.csr.matrix(design.sparse_terms)
    if not len(rest := np.delete(np.arange(design.sparse_terms), columns)):
        return Design(design.rows, design.intercept, matrix.toarray(order="C"))
    return design._replace(
        matrix=matrix[:, columns].toarray(order="C"),
        sparse_terms=len(rest),
        csr=Csr.of(matrix[:, rest]),
        order=np.argsort(np.concatenate([[-1], columns, rest]))[design.slots],
    )
