"""Named columns, from a pandas, polars or Arrow table or from a mapping."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
lazy import narwhals as nw

from fastlogit.common import Array, listing, repeated
from fastlogit.data.arrays import as_numbers, one_per_row
from fastlogit.data.columns import (
    Categories,
    Column,
    as_series,
    library_of,
    missing_values,
    read_column,
    take_rows,
)

# With fewer rows, pandas takes far longer to hand over a column than to copy it.
_SHORT = 2000


def is_table(value: Any) -> bool:
    if type(value) is np.ndarray:
        return False
    return isinstance(value, (Mapping, Table)) or library_of(value) is not None


class Table:
    """Columns are converted when first asked for, and numeric ones are not copied. `matrix` holds
    them all, if they are floats that can be had in one piece."""

    def __init__(self, source: Any, rows: int | None = None) -> None:
        self._source, self.matrix = source, _pandas_matrix(source)
        self._series: dict[str, Any] = {}
        self._columns: dict[str, Column] = {}
        if isinstance(source, Mapping):
            self._series = {str(k): _at_least_1d(v, str(k)) for k, v in source.items()}
            keys = list(source)
            self.rows = len(next(iter(self._series.values()), ())) if rows is None else rows
        elif self.matrix is None:
            keys, self.rows = self._frame.columns, len(self._frame)
        else:
            keys, self.rows = source.columns.tolist(), len(self.matrix)
        self._keys = dict(zip(map(str, keys), keys, strict=True))
        if len(self._keys) < len(keys):
            shared = listing(repeated(map(str, keys)))
            raise ValueError(f"column names must be unique, but {shared} is repeated")

    @cached_property
    def _frame(self) -> Any:
        return _as_frame(self._source)

    @classmethod
    def of_matrix(cls, matrix: Array, names: Iterable[str]) -> Table:
        table = cls(dict(zip(names, matrix.T, strict=True)), len(matrix))
        table.matrix = matrix
        return table

    @classmethod
    def of(cls, source: Any) -> Table:
        return source if isinstance(source, cls) else cls(source)

    @property
    def names(self) -> list[str]:
        return list(self._keys)

    def __contains__(self, name: str) -> bool:
        return name in self._keys

    def series(self, name: str) -> Any:
        if name not in self._keys:
            raise ValueError(f"the data has no column {name!r}. It has {listing(self._keys, 20)}")
        if name not in self._series:
            self._series[name] = self._frame.get_column(self._keys[name])
        return self._series[name]

    def column(self, name: str) -> Column:
        if self.matrix is not None and not self._columns:
            self._columns = dict(zip(self._keys, self.matrix.T, strict=True))
        if name not in self._columns:
            self._columns[name] = per_row(self.series(name), f"column {name!r}", self.rows)
        return self._columns[name]

    def numbers(self, name: str) -> Array:
        return numbers_of(self.column(name), f"column {name!r}")

    def incomplete_rows(self, names: Iterable[str]) -> Array:
        found = np.zeros(self.rows, bool)
        for name in names:
            found |= missing_values(self.column(name))
        return found

    def select(self, names: Iterable[str], rows: Array | slice) -> Table:
        taken = {name: take_rows(self.series(name), self.column(name), rows) for name in names}
        return Table(taken, len(range(self.rows)[rows] if isinstance(rows, slice) else rows))


def per_row(series: Any, name: str, rows: int) -> Column:
    column = read_column(series, name)
    if isinstance(column, Categories):
        one_per_row(column.codes, name, rows)
        return column
    return one_per_row(column, name, rows)


def numbers_of(column: Column, name: str) -> Array:
    if isinstance(column, Categories):
        column = column.decoded()
    if column.dtype.kind in "mM":
        raise ValueError(
            f"{name} holds dates or durations. Convert them to numbers, such as days since a "
            "start, or leave the column out"
        )
    return as_numbers(column, name)


def require_same_index(arguments: Mapping[str, Any]) -> None:
    """Rows are matched by position, which pandas users expect only of equal indexes."""
    indexed = [(k, v.index) for k, v in arguments.items() if hasattr(v, "iloc")]
    for name, index in indexed[1:]:
        first, expected = indexed[0]
        if len(index) == len(expected) and not index.equals(expected):
            raise ValueError(
                f"the indexes of {first} and {name} disagree, so their rows may be misaligned. "
                f"Align them, or pass {name} as an array to match rows by position"
            )


def _pandas_matrix(source: Any) -> Array | None:
    if not hasattr(source, "iloc") or source.ndim != 2:
        return None
    kinds = set(source.dtypes.tolist())
    if len(kinds) != 1 or not kinds <= {np.dtype(np.float64), np.dtype(np.float32)}:
        return None
    cheap = len(source) <= _SHORT or _converts_in_place(source)
    return as_numbers(source.to_numpy(), "X") if cheap else None


def _converts_in_place(frame: Any) -> bool:
    """Two requests for a row share their memory only if neither was a copy."""
    return np.may_share_memory(frame.iloc[:1].to_numpy(), frame.iloc[:1].to_numpy())


def _at_least_1d(values: Any, name: str) -> Any:
    series = as_series(values, name)
    return np.atleast_1d(series) if isinstance(series, np.ndarray) else series


def _as_frame(source: Any) -> Any:
    if library_of(source) == "pyarrow" and isinstance(
        source, nw.dependencies.get_pyarrow().RecordBatch
    ):
        source = nw.dependencies.get_pyarrow().Table.from_batches([source])
    frame = nw.from_native(source, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise ValueError(
            "X is a lazy frame: collect it first, or read it through fastlogit.Batches"
        )
    if isinstance(frame, nw.DataFrame):
        return frame
    series = as_series(source, "X")
    return (series if series.name else series.alias("x0")).to_frame()
