"""The many columns of a scan, or the many outcomes, read a few at a time."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastlogit.common import Array, listing, repeated
from fastlogit.data.arrays import IF_MISSING, BadRow, as_array, as_numbers
from fastlogit.data.columns import Column, Scattered
from fastlogit.data.libraries import read_as_stored
from fastlogit.data.sparse import is_sparse
from fastlogit.data.table import Table, is_table


def as_names(given: Any) -> list[str] | None:
    """If it is a column's name, or a sequence of them."""
    if isinstance(given, str):
        return [given]
    is_sequence = isinstance(given, (list, tuple)) or getattr(given, "ndim", 0) == 1
    return list(given) if is_sequence and all(isinstance(name, str) for name in given) else None


class ManyColumns:
    def __init__(self, option: str, given: Any, data: Any) -> None:
        """`data` has the other columns of the fit, and these too if they are given by name."""
        self.option, self.names = option, as_names(given)
        self._table: Table | None = None
        self.keys: tuple[Any, ...]
        if self.names is not None:
            if self.names and not is_table(data):
                raise ValueError(f"{option} names columns, but X is not a data frame")
            if shared := repeated(self.names):
                raise ValueError(f"{option} names {listing(shared)} twice")
            self._table, self.keys = Table.of(data if self.names else {}), tuple(self.names)
            for name in self.names:
                self._table.require(name)
        elif is_table(given):
            self._table = Table.of(given)
            self.keys = tuple(self._table.keys)
        else:
            matrix = (
                given.tocsc()
                if is_sparse(given)
                else given
                if hasattr(given, "dask")
                else as_array(given, option)
            )
            if matrix.ndim not in (1, 2):
                raise ValueError(
                    f"{option} must be a table of rows and columns, not of shape {matrix.shape}"
                )
            self.matrix: Any = matrix if matrix.ndim == 2 else matrix[:, None]
            if np.isnan(self.matrix.shape).any():
                raise ValueError(f"{option} has chunks of unknown size: call compute_chunk_sizes()")
            self.keys = tuple(range(self.matrix.shape[1]))
        if not self.keys:
            raise ValueError(f"{option} has no columns")
        self.rows = self._table.rows if self._table else self.matrix.shape[0]

    @property
    def bytes_each(self) -> int:
        return int(self.rows * (8 if self._table else self.matrix.dtype.itemsize))

    @property
    def is_labelled(self) -> bool:
        """Whether its values may be other than numbers."""
        return bool(self._table) or self.matrix.dtype.kind not in "biuf"

    def require_rows(self, rows: int) -> None:
        if self.rows != rows:
            raise ValueError(f"{self.option} has {self.rows:,} rows, but the data have {rows:,}")

    def name(self, k: int) -> str:
        return f"column {self.keys[k]!r} of {self.option}"

    def column(self, k: int) -> Column:
        if self._table:
            found = self._table.read(str(self.keys[k]))._replace(name=self.name(k))
        else:
            values = self.matrix[:, [k]].toarray() if is_sparse(self.matrix) else self.matrix[:, k]
            found = read_as_stored(values, self.name(k), self.rows)
        return found.dense() if isinstance(found, Scattered) else found

    def numbers(self, span: slice) -> Array:
        """Rows by columns, with NaN where missing."""
        if self._table:
            return np.array([self._numbers(k) for k in range(len(self.keys))[span]]).T
        tile = self.matrix[:, span]
        return as_numbers(tile.toarray(order="F") if is_sparse(tile) else tile, self.option)

    def require_usable(self, values: Array, k: int, drops: bool, kept: Array | None) -> None:
        bad = np.isinf(values) if drops else ~np.isfinite(values)
        if bad.any():
            is_gap = bool(np.isnan(values[row := bad.argmax()]))
            fault = f"{self.name(k)} has {'a missing' if is_gap else 'an infinite'} value in"
            raise BadRow(fault, int(row), IF_MISSING * is_gap).among(kept)

    def _numbers(self, k: int) -> Array:
        if (column := self.column(k)).levels is not None:
            raise ValueError(
                f"{column.name} holds labels, and a scanned column is one term: give it as numbers"
            )
        return column.numbers()


def spans(count: int, length: int) -> list[slice]:
    return [slice(first, min(first + length, count)) for first in range(0, count, length)]


def is_matrix(value: Any) -> bool:
    if isinstance(value, Mapping) or hasattr(type(value), "columns"):
        return True
    return is_sparse(value) or (
        not isinstance(value, str) and not is_table(value) and np.ndim(value) == 2
    )
