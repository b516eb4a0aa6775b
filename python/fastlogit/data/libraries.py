"""Reading one column from NumPy, pandas, polars, Arrow or a list. Numbers stay where they are."""

import datetime
import decimal
import numbers
import sys
from typing import Any

import numpy as np

from fastlogit.common import Array, listing, plain
from fastlogit.data.arrays import as_array, if_any, is_missing, one_per_row
from fastlogit.data.columns import Column, Declared, Scattered, common_order, storable


def library_of(value: Any) -> str | None:
    """The data frame library that a value belongs to, found without importing any."""
    for kind in type(value).__mro__:
        if (root := kind.__module__.partition(".")[0]) in _READERS:
            return root
    return None


def read_column(values: Any, name: str, rows: int) -> Column:
    """With blank text as missing."""
    found = read_as_stored(values, name, rows)
    return found.dense() if isinstance(found, Scattered) else without_blanks(found)


def read_as_stored(values: Any, name: str, rows: int) -> Column | Scattered:
    found: Column | Scattered
    if isinstance(values, (Column, Scattered)):
        return values
    if type(values) is np.ndarray or (library := library_of(values)) is None:
        return _from_array(one_per_row(np.atleast_1d(as_array(values, name)), name, rows), name)
    if hasattr(type(values), "columns"):
        if len(names := column_names(values)) != 1:
            raise ValueError(f"{name} must be a single column, not {listing(names)}")
        values = values[names[0]]
    if (found := _READERS[library](values, name)).rows != rows:
        raise ValueError(f"{name} has length {found.rows}, but there are {rows} rows")
    return found


def column_names(frame: Any) -> list[Any]:
    if library_of(frame) == "pyarrow":
        return list(frame.column_names)
    return list(frame.columns.tolist() if hasattr(frame, "iloc") else frame.columns)


def without_blanks(column: Column) -> Column:
    if column.levels is None:
        return column
    kept = [level for level in column.levels if not isinstance(level, str) or level.strip()]
    return column if len(kept) == len(column.levels) else column.recoded(kept)


def _from_array(values: Array, name: str) -> Column:
    kind = values.dtype.kind
    if kind in "biufmM":
        if not (values.dtype.isnative and values.flags.aligned):
            values = values.astype(values.dtype.newbyteorder("="))
        return Column(name, values)
    if kind in "US":
        return _from_text(values, name)
    if kind not in "OT":
        raise ValueError(f"{name} must hold real numbers or labels, not {values.dtype}")
    items = values.tolist()
    if items and type(items[0]) is float and set(map(type, items)) == {float}:
        return Column(name, np.array(items))
    try:
        position = {level: k for k, level in enumerate(dict.fromkeys(items))}
    except TypeError:
        raise _nested(name) from None
    codes = np.fromiter(map(position.__getitem__, items), np.int32, len(items))
    return undeclared(_coded(name, codes, list(position)))


def _from_text(values: Array, name: str) -> Column:
    """A response has two labels, and two comparisons are much quicker than a sort."""
    if len(values) > 1000 and len(levels := np.unique(values[:: len(values) // 500])) == 2:
        is_second = values == levels[1]
        if (is_second | (values == levels[0])).all():
            return Column(name, is_second.view(np.int8), levels.tolist())
    levels = np.unique(values)
    return Column(name, np.searchsorted(levels, values), levels.tolist())


def _coded(
    name: str, codes: Array, levels: list[Any], declared: Declared = Declared.NOTHING
) -> Column:
    """Arrow allows a null, or the same value twice, among the levels."""
    if set(map(type, levels)) != {str}:
        simple = storable if declared else _unwrapped
        levels = [None if is_missing(level) else simple(level) for level in levels]
    column, distinct = Column(name, codes, levels, declared), dict.fromkeys(levels)
    distinct.pop(None, None)
    return column if len(distinct) == len(levels) else column.recoded(list(distinct))


def _unwrapped(level: Any) -> Any:
    """NumPy would turn a time in nanoseconds into an integer."""
    return level if isinstance(level, (np.datetime64, np.timedelta64)) else plain(level)


def undeclared(column: Column) -> Column:
    """Levels that are all numbers, or all times, as the plain column that they make."""
    levels: Any = column.levels

    def all_are(*kinds: type) -> bool:
        return all(isinstance(level, kinds) for level in levels)

    zone = None
    if not levels:
        return Column(column.name, np.full(column.rows, np.nan))
    if all_are(datetime.timedelta, np.timedelta64):
        values = np.array([getattr(level, "asm8", level) for level in levels], "m8")
    elif all_are(numbers.Real, decimal.Decimal):
        values = np.array(levels)
        values = values.astype(float) if values.dtype == object else values
        if _are_too_long(values) and len(set(values)) < len(set(levels)):  # Identifiers.
            exact = [int(v) if 2**53 < abs(v) < np.inf else float(v) for v in levels]
            return column._replace(levels=exact, declared=Declared.NOTHING)
    elif all_are(datetime.date, np.datetime64):
        if len({getattr(level, "tzinfo", None) is None for level in levels}) > 1:
            raise ValueError(f"{column.name} mixes times with and without a time zone")
        if zone := _zone(getattr(levels[0], "tzinfo", None)):
            levels = [level.astimezone(datetime.UTC).replace(tzinfo=None) for level in levels]
        values = np.array([getattr(level, "asm8", level) for level in levels], "M8")
    else:
        return column._replace(declared=Declared.NOTHING)
    dates = type(levels[0]) is datetime.date and values.dtype == "M8[D]"
    found = Column(column.name, values[column.values], zone=zone, python_dates=dates)
    return with_gaps(found, column.absent())


def _are_too_long(values: Array) -> bool:
    """Whether they are floats that may have lost the last digits of whole numbers."""
    return values.dtype.kind == "f" and bool((np.abs(values) > 2**53).any())


def with_gaps(column: Column, absent: Array | None) -> Column:
    """With these rows missing, whatever they hold."""
    values = column.values
    if absent is None:
        return column
    if column.levels is not None:
        return column._replace(values=np.where(absent, -1, values.astype(np.int32)))
    if values.dtype.kind in "biu":
        return column._replace(gaps=absent)
    blank = np.array("NaT" if column.is_time else "NaN", values.dtype)
    return column._replace(values=np.where(absent, blank, values))


def _zone(zone: Any) -> Any:
    """By name where it has one, so that it can be stored."""
    return str(zone) if isinstance(zone, datetime.timezone) else getattr(zone, "key", zone)


def _nested(name: str) -> ValueError:
    return ValueError(f"{name} holds lists or records. Give each of their entries a column")


def _from_pandas(series: Any, name: str) -> Column | Scattered:
    pd = sys.modules["pandas"]
    if not isinstance(series, pd.Series):  # An index or an extension array.
        series = pd.Series(series, copy=False)
    if isinstance(dtype := series.dtype, np.dtype):
        values = series.to_numpy()
        if dtype.kind != "O" or not len(values) or not isinstance(values[0], str):
            return _from_array(values, name)
    array = series.array
    if isinstance(dtype, pd.CategoricalDtype):
        declared = Declared.ORDERED if dtype.ordered else Declared.LISTED
        return _coded(name, array.codes, dtype.categories.tolist(), declared)
    if isinstance(dtype, pd.ArrowDtype):
        return _from_arrow(array.__arrow_array__(), name)
    if isinstance(dtype, pd.SparseDtype):
        fill = dtype.fill_value
        if dtype.subtype.kind in "biuf" and not is_missing(fill) and fill == 0:
            return Scattered(name, len(array), array.sp_index.indices, array.sp_values)
        return _from_array(np.asarray(array), name)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return Column(name, np.asarray(array.tz_convert(None)), zone=_zone(dtype.tz))
    if dtype.kind in "biuf":  # The nullable types.
        filled = array.to_numpy(dtype.numpy_dtype, na_value=0)
        return with_gaps(Column(name, filled), if_any(array.isna()))
    try:
        codes, distinct = series.factorize()
    except TypeError:
        raise _nested(name) from None
    return _coded(name, codes.astype(np.min_scalar_type(-len(distinct) - 1)), distinct.tolist())


def _from_polars(series: Any, name: str) -> Column:
    pl, dtype = sys.modules["polars"], series.dtype
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        declared = Declared.ORDERED  # Of its categorical types, only an Enum has an order.
        if dtype != pl.Enum:
            declared = Declared.NOTHING if dtype == pl.String else Declared.CATEGORICAL
            text = series.cast(pl.String)
            series = text.cast(pl.Enum(text.drop_nulls().unique()))
        codes = series.to_physical()
        codes = codes.cast(pl.Int32).fill_null(-1) if codes.has_nulls() else codes
        return Column(name, codes.to_numpy(), series.dtype.categories.to_list(), declared)
    if dtype.is_nested():
        raise _nested(name)
    if dtype.is_decimal() or dtype in (pl.Int128, pl.UInt128):
        exact, series = series, series.cast(pl.Float64)
        if _are_too_long(series.to_numpy()):
            return _from_array(np.array(exact.to_list(), object), name)
    elif series.has_nulls() and (dtype.is_integer() or dtype == pl.Boolean):
        filled = series.fill_null(strategy="zero").to_numpy()
        return Column(name, filled, gaps=series.is_null().to_numpy())
    column = _from_array(series.to_numpy(), name)
    return column._replace(zone=dtype.time_zone) if dtype == pl.Datetime else column


def _from_arrow(array: Any, name: str) -> Column:
    pa, kind = sys.modules["pyarrow"], array.type
    is_a, chunks = pa.types, getattr(array, "chunks", [array])
    if is_a.is_dictionary(kind):
        return _from_dictionaries(chunks, name, kind.ordered)
    if is_a.is_string(kind) or is_a.is_large_string(kind) or is_a.is_string_view(kind):
        encoded = pa.chunked_array(chunks, kind).dictionary_encode().combine_chunks()
        return _coded(name, _indices(encoded), encoded.dictionary.to_pylist())
    if isinstance(kind, pa.OpaqueType):
        raise ValueError(f"{name} has the type {kind.type_name!r}. Cast it to numbers or to text")
    if is_a.is_nested(kind):
        raise _nested(name)
    if is_a.is_decimal(kind):
        exact, array = array, array.cast("float64")
        if _are_too_long(np.asarray(array)):
            return _from_array(np.array(exact.to_pylist(), object), name)
    elif array.null_count and (is_a.is_integer(kind) or is_a.is_boolean(kind)):
        filled = array.fill_null(pa.scalar(0).cast(kind))
        return Column(name, np.asarray(filled), gaps=np.asarray(array.is_null()))
    column = _from_array(np.asarray(array), name)
    return column._replace(zone=kind.tz) if is_a.is_timestamp(kind) else column


def _from_dictionaries(chunks: list[Any], name: str, ordered: bool) -> Column:
    """Each chunk has a dictionary of its own."""
    declared = Declared.ORDERED if ordered else Declared.CATEGORICAL
    pieces = [_coded(name, _indices(c), c.dictionary.to_pylist(), declared) for c in chunks]
    if len(pieces) == 1:
        return pieces[0]
    levels = common_order({tuple(piece.levels or ()) for piece in pieces}, declared, name)
    codes = [np.zeros(0, np.int8), *(piece.recoded(levels).values for piece in pieces)]
    return Column(name, np.concatenate(codes), levels, declared)


def _indices(encoded: Any) -> Array:
    indices = encoded.indices
    return np.asarray(indices.cast("int32").fill_null(-1) if indices.null_count else indices)


def _from_narwhals(series: Any, name: str) -> Column | Scattered:
    return read_as_stored(series.to_native(), name, len(series))


_READERS = {
    "pandas": _from_pandas,
    "polars": _from_polars,
    "pyarrow": _from_arrow,
    "narwhals": _from_narwhals,
}
