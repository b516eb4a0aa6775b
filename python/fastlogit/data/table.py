"""Named columns, from a pandas, polars or Arrow table or from a mapping."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fastlogit.common import Array, listing, repeated
from fastlogit.data.arrays import READ_ONCE, as_numbers, either
from fastlogit.data.columns import Column, Scattered
from fastlogit.data.libraries import column_names, library_of, read_as_stored, without_blanks
from fastlogit.data.sparse import is_sparse

# With fewer rows, pandas takes far longer to hand over a column than to copy it.
_SHORT = 2000


def is_table(value: Any) -> bool:
    if type(value) is np.ndarray or is_sparse(value):  # A DOK matrix is a dict too.
        return False
    return isinstance(value, (Mapping, Table)) or library_of(value) is not None


class Table:
    """Each column is read and checked once, when it is first asked for. `matrix` holds them all,
    if they are floats that can be had in one piece."""

    def __init__(self, source: Any, rows: int | None = None, keeps_blanks: bool = False) -> None:
        source = source if isinstance(source, Mapping) else _as_frame(source)
        if isinstance(source, Mapping):
            require_same_index({f"column {key!r}": values for key, values in source.items()})
            keys = list(source)
            self.rows = (_length(source[keys[0]]) if keys else 0) if rows is None else rows
        else:
            keys, self.rows = column_names(source), len(source)
        self._keys = dict(zip(map(str, keys), keys, strict=True))
        if len(self._keys) < len(keys):
            shared = listing(repeated(map(str, keys)))
            raise ValueError(f"column names must be unique, but {shared} is repeated")
        self._source, self.matrix = source, _pandas_matrix(source)
        self._keeps_blanks = keeps_blanks
        self._columns: dict[str, Column | Scattered] = {}

    @classmethod
    def of(cls, source: Any, keeps_blanks: bool = False) -> Table:
        return source if isinstance(source, cls) else cls(source, None, keeps_blanks)

    @classmethod
    def of_matrix(cls, matrix: Array, names: Iterable[str]) -> Table:
        table = cls(dict.fromkeys(names), len(matrix))
        table.matrix = matrix
        return table

    @classmethod
    def of_columns(
        cls, names: Iterable[str], columns: dict[str, Column | Scattered], rows: int
    ) -> Table:
        """`names` may have more, which a formula can mention but not read."""
        table = cls({}, rows)
        table._keys = {name: name for name in names}
        table._columns = columns
        return table

    @property
    def names(self) -> list[str]:
        return list(self._keys)

    @property
    def keys(self) -> list[Any]:
        """The names as the source has them."""
        return list(self._keys.values())

    def __contains__(self, name: str) -> bool:
        return name in self._keys

    def require(self, name: str) -> None:
        if name not in self._keys:
            raise ValueError(f"the data has no column {name!r}. It has {listing(self._keys, 20)}")

    def stored(self, name: str) -> Column | Scattered:
        """A sparse column stays so."""
        if self.matrix is not None and not self._columns:
            named = zip(self._keys, self.matrix.T, strict=True)
            self._columns = {key: Column(f"column {key!r}", values) for key, values in named}
        if name not in self._columns:
            self._columns[name] = self.read(name)
        return self._columns[name]

    def read(self, name: str) -> Column | Scattered:
        """From the source, without keeping it."""
        self.require(name)
        found = read_as_stored(self._source[self._keys[name]], f"column {name!r}", self.rows)
        return (
            without_blanks(found) if isinstance(found, Column) and not self._keeps_blanks else found
        )

    def column(self, name: str) -> Column:
        found = self.stored(name)
        return found.dense() if isinstance(found, Scattered) else found

    def absent(self, names: Iterable[str]) -> Array | None:
        """Which rows miss a value in one of these columns, if any does."""
        found = None
        for name in names:
            found = either(found, self.stored(name).absent())
        return found

    def take(self, names: Iterable[str], rows: Array | slice) -> Table:
        """`rows` must rise."""
        taken = {name: self.stored(name).take(rows) for name in names}
        return self.of_columns(
            taken, taken, len(range(self.rows)[rows] if isinstance(rows, slice) else rows)
        )

    def among(self, names: Iterable[str]) -> Table:
        """With more names, which a formula can mention but not read."""
        table = copy.copy(self)
        table._keys = {name: name for name in names}
        return table

    def replaced(self, name: str, column: Column) -> Table:
        """Of the columns read so far."""
        return self.of_columns(self._keys, self._columns | {name: column}, self.rows)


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


def _length(values: Any) -> int:
    """A single value is one row."""
    if isinstance(values, (str, bytes)) or getattr(values, "ndim", 1) == 0:
        return 1
    return len(values) if hasattr(values, "__len__") else 1


def _as_frame(source: Any) -> Any:
    """A lone column becomes a dict of one."""
    if library_of(source) == "narwhals":
        source = source.to_native()
    if not hasattr(source, "__len__"):
        raise ValueError(f"a {type(source).__name__} cannot be used here. {READ_ONCE}")
    if hasattr(type(source), "columns"):
        return source
    return {getattr(source, "name", None) or "x0": source}


def _pandas_matrix(source: Any) -> Array | None:
    if not hasattr(type(source), "iloc"):
        return None
    kinds = set(source.dtypes.tolist())
    if len(kinds) != 1 or not kinds <= {np.dtype(np.float64), np.dtype(np.float32)}:
        return None
    cheap = len(source) <= _SHORT or _converts_in_place(source)
    return as_numbers(source.to_numpy(), "X") if cheap else None


def _converts_in_place(frame: Any) -> bool:
    """Two requests for a row share their memory only if neither was a copy."""
    return np.may_share_memory(frame.iloc[:1].to_numpy(), frame.iloc[:1].to_numpy())
