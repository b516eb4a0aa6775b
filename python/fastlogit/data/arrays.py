"""Array-likes as numeric arrays, copied only when the kernels cannot read them in place."""

from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np

from fastlogit.common import Array, plain

IF_MISSING = ". Fill it in, or leave the row out, as fastlogit.fit does with missing='drop'"
READ_ONCE = (
    "A fit reads its rows several times, so give it a query or a dataset, or fastlogit.Batches "
    "with a function that starts the reading again"
)
READABLE = frozenset(np.dtype(code) for code in "?bBhHiIlLqQfd")


class NoRows(ValueError):
    """Nothing is left to fit: an error for a data set, though not for one part of it."""

    dropped = 0  # How many rows had a missing value.
    learned_again = False  # As its `Selection` has it.


class OneClass(ValueError):
    """The response lacks a class."""


class TooFewRows(ValueError):
    """They cannot determine so many terms."""


class NoCovariance(ValueError):
    """There are too few rows or clusters for the covariance that was asked for."""


class BadRow(ValueError):
    """A fault in one row. Whoever left rows out, or split them into parts, corrects its number."""

    def __init__(self, before: str, row: int, after: str = "") -> None:
        super().__init__(before, int(row), after)
        self.before, self.row, self.after = self.args

    def __str__(self) -> str:
        return f"{self.before} row {self.row}{self.after}"

    def __repr__(self) -> str:
        return f"ValueError({str(self)!r})"

    def among(self, kept: Array | None) -> BadRow:
        """`kept` holds the earlier number of each row."""
        return self if kept is None else BadRow(self.before, kept[self.row], self.after)


def as_array(values: Any, name: str) -> Array:
    """Any values. Masked entries become missing ones, and lists keep each item's type."""
    if type(values) is np.ndarray:
        return values
    if isinstance(values, np.ndarray) and np.any(getattr(values, "mask", False)):
        wide = values.astype(float if values.dtype.kind in "biuf" else object)
        return np.asarray(np.ma.filled(wide, np.nan))
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} has rows of different lengths") from error
    is_text_list = array.dtype.kind == "U" and isinstance(values, (list, tuple))
    return np.asarray(values, dtype=object) if is_text_list else array


def as_numbers(values: Any, name: str) -> Array:
    """In a type and layout that the kernels can read."""
    array = as_array(values, name)
    if array.dtype in READABLE and array.flags.aligned:
        return array
    if array.dtype.kind not in "biufOUST":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    try:
        return array.astype(np.float32 if array.dtype.char in "ef" else np.float64)
    except TypeError, ValueError:
        if array.dtype == object:  # pandas' NA does not convert by itself.
            with suppress(TypeError, ValueError):
                return np.vectorize(_number, otypes=[float])(array)
        where = next(index for index, value in np.ndenumerate(array) if not _is_number(value))
        fault = f"{name} must hold numbers: found {plain(array[where])!r}"
        if not where:
            raise ValueError(fault) from None
        raise BadRow(f"{fault},", where[0], "".join(f", column {j}" for j in where[1:2])) from None


def is_missing(value: Any) -> bool:
    """pandas' NA compares as neither true nor false."""
    return value is None or plain(value == value) is not True


def _number(value: Any) -> float:
    return np.nan if is_missing(value) else float(value)


def _is_number(value: Any) -> bool:
    try:
        return _number(value) is not None
    except TypeError, ValueError:
        return False


def as_matrix(values: Any, name: str = "X") -> Array:
    """Rows by columns. A vector is one column."""
    array = as_numbers(values, name)
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must be a table of rows and columns, not of shape {array.shape}")
    return array if array.ndim == 2 else array[:, None]


def one_per_row(array: Array, name: str, rows: int) -> Array:
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} must have one value for each row, not shape {array.shape}")
    if len(array) != rows:
        raise ValueError(f"{name} has length {len(array)}, but there are {rows} rows")
    return array


def as_coefficients(values: Any, name: str, terms: int) -> Array:
    coef = as_numbers(values, name)
    if coef.shape != (terms,) or not np.isfinite(coef).all():
        raise ValueError(f"{name} must hold {terms} finite coefficients, any intercept first")
    return coef


def require_finite(array: Array, name: str) -> None:
    if array.dtype.kind == "f":
        require(np.isfinite(array), array, name, "has a missing or infinite value")


def require(good: Array, array: Array, name: str, fault: str) -> None:
    """Names the first row that is not good."""
    if not good.all():
        row = int(good.argmin())
        raise BadRow(f"{name} {fault}: {plain(array[row])!r} in", row)


def either(*masks: Array | None) -> Array | None:
    """The union of masks, where None stands for one that picks no row."""
    found = [mask for mask in masks if mask is not None]
    return reduce(np.logical_or, found) if found else None


def if_any(mask: Array) -> Array | None:
    return mask if mask.any() else None
