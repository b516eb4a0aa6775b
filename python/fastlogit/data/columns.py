"""One column from any library, as an array or as category codes."""

import numbers
from typing import Any, NamedTuple

import numpy as np
lazy import narwhals as nw

from fastlogit.common import Array, listing, plain
from fastlogit.data.arrays import as_array, as_numbers, is_missing


class Categories(NamedTuple):
    codes: Array  # Positions in `levels`, or -1 for a missing value.
    levels: list[Any]  # Perhaps unused, and in no order unless `ordered`.
    declared: bool = False  # Whether the user gave the column a categorical type.
    ordered: bool = False  # Whether that type lists its levels in an order of the user's.

    def used(self) -> Array:
        """Which levels occur. There must be no missing value."""
        found = np.zeros(len(self.levels), bool)
        for start in range(0, len(self.codes), 2**15):
            found[self.codes[start : start + 2**15]] = True
            if found.all():
                break
        return found

    def decoded(self) -> Array:
        return np.array([*self.levels, None], object)[self.codes]

    def sorted_levels(self, name: str) -> list[Any]:
        """Those that occur, in the declared order or else sorted."""
        used = [level for level, found in zip(self.levels, self.used(), strict=True) if found]
        return used if self.ordered else sort_labels(used, name)


Column = Array | Categories


def library_of(value: Any) -> str | None:
    """The data frame library that a value belongs to, found without importing any."""
    for kind in type(value).__mro__:
        if (root := kind.__module__.partition(".")[0]) in (
            "pandas",
            "polars",
            "pyarrow",
            "narwhals",
        ):
            return root
    return None


def as_series(values: Any, name: str) -> Any:
    """A narwhals series for a column of a data frame library, and an array for anything else."""
    if isinstance(values, Categories):
        return values
    if type(values) is np.ndarray or (library := library_of(values)) is None:
        return as_array(values, name)
    if library == "pandas" and not hasattr(values, "iloc"):  # An index or an extension array.
        values = nw.dependencies.get_pandas().Series(values, copy=False)
    elif library == "pyarrow" and isinstance(values, nw.dependencies.get_pyarrow().Array):
        values = nw.dependencies.get_pyarrow().chunked_array([values])
    found = nw.from_native(values, allow_series=True, eager_only=True)
    if isinstance(found, nw.Series):
        return found
    if found.shape[1] != 1:
        raise ValueError(f"{name} must be a single column, not {listing(found.columns)}")
    return found[:, 0]


def read_column(series: Any, name: str) -> Column:
    """Of what `as_series` gives. Numbers stay in place where they can; missing ones become NaN."""
    if isinstance(series, (np.ndarray, Categories)):
        return series
    native = series.to_native()
    if isinstance(native.dtype if hasattr(native, "iloc") else None, np.dtype):
        values = native.to_numpy()
        if values.dtype != object or not isinstance(_first_present(values), str):
            return values
        return _encode(series, declared=False)
    kind = series.dtype
    if kind in (nw.String, nw.Categorical, nw.Enum):
        return _encode(series, declared=kind != nw.String)
    if kind.is_decimal() or ((kind.is_numeric() or kind == nw.Boolean) and series.null_count()):
        series = series.cast(nw.Float64)
    return np.asarray(series.to_numpy())


def _encode(series: Any, declared: bool) -> Categories:
    """narwhals has no call for the codes of a column, so each library is asked in its own way."""
    native, library = series.to_native(), series.implementation
    if library.is_polars():
        # Of its categorical types, only an Enum has an order of its own.
        ordered = series.dtype == nw.Enum
        text = nw.to_native(series.cast(nw.String))
        if not ordered:
            native = text.cast(
                library.to_native_namespace().Enum(text.drop_nulls().unique().sort())
            )
        levels = native.dtype.categories.to_list()
        codes = nw.from_native(native.to_physical(), series_only=True)
        codes = (codes.cast(nw.Int32).fill_null(-1) if codes.null_count() else codes).to_numpy()
    elif library.is_pyarrow():
        encoded = (native if declared else native.dictionary_encode()).combine_chunks()
        indices = (
            encoded.indices.cast("int32").fill_null(-1) if encoded.null_count else encoded.indices
        )
        levels, codes = encoded.dictionary.to_pylist(), indices.to_numpy()
        ordered = encoded.type.ordered  # Otherwise the order is merely that of first appearance.
    elif native.dtype == "category":
        levels = native.array.categories.tolist()
        codes = native.array.codes
        ordered = True
    else:
        codes, distinct = native.factorize()
        levels, ordered = distinct.tolist(), False
        codes = codes.astype(np.min_scalar_type(-len(levels) - 1))
    return Categories(codes, [_simple(level) for level in levels], declared, ordered)


def as_categories(column: Column, name: str) -> Categories:
    """Each distinct value as a level. There must be no missing value."""
    if isinstance(column, Categories):
        return column
    if column.dtype.kind in "iu" and len(column) and column.min() >= 0 and column.max() < 4096:
        return Categories(as_numbers(column, name), list(range(int(column.max()) + 1)))
    if column.dtype.kind == "O":
        position: dict[Any, int] = {}
        codes = np.array([position.setdefault(value, len(position)) for value in column], np.int32)
        return Categories(codes, [_simple(level) for level in position])
    distinct = np.unique(column)
    levels = distinct.astype(str) if column.dtype.kind in "mM" else distinct
    return Categories(np.searchsorted(distinct, column), [_simple(v) for v in levels.tolist()])


def take_rows(series: Any, column: Column, rows: Array | slice) -> Any:
    """Numbers are taken from the series, so that whole ones are whole again without their nulls."""
    return (
        column._replace(codes=column.codes[rows])
        if isinstance(column, Categories)
        else series[rows]
    )


def is_text(column: Column) -> bool:
    if isinstance(column, Categories):
        return True
    kind = column.dtype.kind
    return kind in "UST" or (kind == "O" and isinstance(_first_present(column), str))


def missing_values(column: Column) -> Array:
    if isinstance(column, Categories):
        return column.codes < 0
    try:
        absent = column != column
        return np.asarray(absent | np.equal(column, None) if column.dtype == object else absent)  # type: ignore[call-overload]
    except TypeError:
        return np.array([is_missing(value) for value in column], bool)


def require_complete(column: Column, name: str) -> None:
    if (absent := missing_values(column)).any():
        raise ValueError(
            f"{name} has a missing value in row {absent.argmax()}. Fill it in, or fit with "
            "missing='drop'"
        )


def sort_labels(labels: list[Any], name: str) -> list[Any]:
    try:
        return sorted(labels, key=lambda label: label.strip() if isinstance(label, str) else label)
    except TypeError:
        raise ValueError(f"{name} mixes values of different types: {listing(labels)}") from None


def _first_present(values: Array) -> Any:
    return next((value for value in values if not is_missing(value)), None)


def _simple(level: Any) -> Any:
    """An interval or a date stands for itself as text, so that any level can be stored."""
    level = plain(level)
    return level if isinstance(level, (str, numbers.Real)) else str(level)
