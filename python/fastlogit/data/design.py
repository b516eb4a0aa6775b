"""Borrowed views of the predictors.

Kernels order their coefficients by storage: a slot for the intercept (always there, held at zero
when the model has none), the matrix, the columns, then the sparse terms.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from fastlogit.common import Array
from fastlogit.data.arrays import IF_MISSING, BadRow

# The Hessian of this many terms takes 0.8 GB, and a fit holds several.
MOST_TERMS = 10_000
_SCAN_ROWS = 2**14


class Factor(NamedTuple):
    """For each k, a row has `values[code, k] * multiplier` in the sparse term `terms[code, k]`."""

    codes: Array
    terms: Array  # int32
    values: Array  # float64
    multiplier: Array | None = None

    def table(self, width: int) -> Any:
        """Codes by sparse terms, as SciPy's."""
        codes, k = np.nonzero(self.values)
        entries = self.values[codes, k], (codes, self.terms[codes, k])
        return csr_array(entries, (len(self.terms), width))

    def matrix(self, width: int) -> Any:
        """Rows by sparse terms."""
        picked = self.table(width)[self.codes.astype(np.intp)]
        return picked if self.multiplier is None else picked.multiply(self.multiplier[:, None])


class Csr(NamedTuple):
    starts: Array  # int64
    terms: Array  # int32
    values: Array  # float64

    @classmethod
    def of(cls, matrix: Any) -> Csr:
        terms = np.require(matrix.indices, np.int32, ["C", "A"])
        values = np.require(matrix.data, np.float64, ["C", "A"])
        return cls(matrix.indptr.astype(np.int64), terms, values)

    def matrix(self, width: int) -> Any:
        """As SciPy's, sharing the entries."""
        entries = slice(self.starts[0], self.starts[-1])
        starts = self.starts - self.starts[0]
        starts = starts.astype(np.int32) if starts[-1] < 2**31 else starts
        return csr_array(
            (self.values[entries], self.terms[entries], starts), (len(starts) - 1, width)
        )


class Design(NamedTuple):
    rows: int
    intercept: bool = True
    matrix: Array | None = None
    columns: tuple[Array, ...] = ()
    sparse_terms: int = 0
    factors: tuple[Factor, ...] = ()
    csr: Csr | None = None
    # The slot of each term of the model, where the two orders differ.
    order: Array | None = None

    @property
    def dense_size(self) -> int:
        return 1 + len(self.columns) + (0 if self.matrix is None else self.matrix.shape[1])

    @property
    def size(self) -> int:
        return self.dense_size + self.sparse_terms

    @property
    def is_dense(self) -> Array:
        """For each slot."""
        return np.arange(self.size) < self.dense_size

    @property
    def entries(self) -> int:
        """How many values a pass reads."""
        stored = 0 if self.csr is None else int(self.csr.starts[-1] - self.csr.starts[0])
        return self.rows * (self.dense_size + len(self.factors)) + stored

    @property
    def slots(self) -> Array | slice:
        """Picks the model's terms, in their order, from a vector in the kernels' order."""
        return slice(0 if self.intercept else 1, None) if self.order is None else self.order

    def in_slots(self, by_term: Array) -> Array:
        """The reverse of `slots`, along the first axis."""
        placed = np.zeros((self.size, *by_term.shape[1:]))
        placed[self.slots] = by_term
        return placed

    def dense_columns(self) -> list[Array]:
        return [*(() if self.matrix is None else self.matrix.T), *self.columns]

    def sparse_part(self) -> Any:
        """Rows by sparse terms, as SciPy's."""
        if self.csr:
            return self.csr.matrix(self.sparse_terms)
        matrices = (factor.matrix(self.sparse_terms) for factor in self.factors)
        return sum(matrices, csr_array((self.rows, self.sparse_terms)))

    def take(self, rows: slice | Array) -> Design:
        """Some of the rows. A slice copies nothing dense."""
        return self._replace(
            rows=len(range(self.rows)[rows] if isinstance(rows, slice) else rows),
            matrix=take(self.matrix, rows),
            columns=tuple(take(column, rows) for column in self.columns),
            factors=tuple(
                f._replace(codes=f.codes[rows], multiplier=take(f.multiplier, rows))
                for f in self.factors
            ),
            csr=None if self.csr is None else _take_csr(self.csr, rows),
        )

    def select(self, slots: Array) -> Design:
        """The terms that a mask over the slots picks, in slot order. The intercept stays."""
        dense = np.flatnonzero(slots[1 : self.dense_size])
        sparse = slots[self.dense_size :]
        width = self.dense_size - 1 - len(self.columns)
        columns = [self.matrix[:, j] if j < width else self.columns[j - width] for j in dense]  # type: ignore[index]
        matrix = None
        if (
            self.matrix is not None
            and not self.columns
            and self.matrix.strides[0] > self.matrix.strides[1]
        ):
            matrix, columns = self.matrix.take(dense, axis=1), []  # Columns across rows are slow.
        place = np.maximum(np.cumsum(sparse) - 1, 0).astype(np.int32)
        narrow = Design(self.rows, self.intercept, matrix, tuple(columns), int(sparse.sum()))
        if not narrow.sparse_terms:
            return narrow
        factors = [
            f._replace(terms=place[f.terms], values=f.values * sparse[f.terms])
            for f in self.factors
        ]
        csr = self.csr and Csr.of(self.csr.matrix(self.sparse_terms)[:, np.flatnonzero(sparse)])
        return narrow._replace(factors=tuple(factors), csr=csr)

    def incomplete_rows(self) -> Array:
        """Which rows hold a NaN."""
        found = np.zeros(self.rows, bool)
        for start in range(0, self.rows, _SCAN_ROWS):
            rows, _, values = self.take(slice(start, start + _SCAN_ROWS))._non_finite()
            found[start + rows[np.isnan(values)]] = True
        return found

    def require_finite(self, terms: Sequence[str]) -> None:
        """Names the first value that is not finite. Passes notice one; this finds it."""
        term_in = dict(zip(np.arange(self.size)[self.slots], terms, strict=True))
        for start in range(0, self.rows, _SCAN_ROWS):
            rows, slots, values = self.take(slice(start, start + _SCAN_ROWS))._non_finite()
            if len(rows):
                first = rows.argmin()
                kind = "a missing value (NaN)" if np.isnan(values[first]) else "an infinite value"
                fault = f"X has {kind} in column {term_in[slots[first]]!r},"
                raise BadRow(fault, start + rows[first], IF_MISSING * bool(np.isnan(values[first])))

    def _non_finite(self) -> tuple[Array, Array, Array]:
        """The row, slot and value of each such entry."""
        found = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
        for slot, column in enumerate(self.dense_columns(), start=1):
            rows = np.flatnonzero(~np.isfinite(column))
            found.append((rows, np.full(len(rows), slot), column[rows]))
        for factor in self.factors:
            if factor.multiplier is not None:
                rows = np.flatnonzero(~np.isfinite(factor.multiplier))
                slots = self.dense_size + factor.terms[factor.codes[rows], 0]
                found.append((rows, slots, factor.multiplier[rows]))
        if self.csr is not None:
            starts, terms, values = self.csr
            at = starts[0] + np.flatnonzero(~np.isfinite(values[starts[0] : starts[-1]]))
            rows = np.searchsorted(starts, at, side="right") - 1
            found.append((rows, self.dense_size + terms[at], values[at]))
        rows, slots, values = map(np.concatenate, zip(*found, strict=True))
        return rows, slots, values


def require_room_for_hessian(terms: int) -> None:
    if terms > MOST_TERMS:
        raise ValueError(
            f"{terms:,} terms need a Hessian of {8e-9 * terms**2:,.1f} GB, and the limit is "
            f"{MOST_TERMS:,} terms. With l2 or l1, the default solver needs no Hessian"
        )


def take(values: Array | None, rows: slice | Array) -> Any:
    if values is None:
        return None
    # NumPy's own is quicker, but would first copy an array that is not contiguous.
    is_quick = values.flags.c_contiguous and not isinstance(rows, slice) and rows.dtype.kind == "i"
    return values.take(rows, axis=0) if is_quick else values[rows]  # type: ignore[arg-type]


def _take_csr(csr: Csr, rows: slice | Array) -> Csr:
    if isinstance(rows, slice) and rows.step is None:
        first, last, _ = rows.indices(len(csr.starts) - 1)
        return csr._replace(starts=csr.starts[first : last + 1])
    begins = csr.starts[:-1][rows]
    lengths = csr.starts[1:][rows] - begins
    starts = np.concatenate([[0], np.cumsum(lengths)])
    entries = np.arange(starts[-1]) + np.repeat(begins - starts[:-1], lengths)
    return Csr(starts, csr.terms[entries], csr.values[entries])
