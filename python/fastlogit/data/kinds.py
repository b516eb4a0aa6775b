"""What a column held at the fit, so that it means the same in whichever type it comes later."""

import re
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from fastlogit.common import listing
from fastlogit.data.columns import Column, Declared, Scattered
from fastlogit.data.libraries import undeclared, with_gaps

TEXT, CODES = "text", "codes"  # Levels with text among them, and levels that are all numbers.
NARROW = ("f2", "f4")
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?")


class Kind(NamedTuple):
    type: str  # TEXT, CODES or NumPy's code, such as "f4" or "M8[s]".
    zone: Any = None
    sparse: bool = False
    declared: Declared = Declared.NOTHING
    levels: tuple[Any, ...] | None = None  # The declared ones, where an expression needs them.
    python_dates: bool = False

    @classmethod
    def of(cls, column: Column | Scattered, with_levels: bool = False) -> Kind:
        if isinstance(column, Scattered):
            return cls(column.values.dtype.str[1:], sparse=True)
        if column.levels is None:
            dtype = column.values.dtype if column.origin is None else column.origin
            if column.zone or column.python_dates:
                return cls(dtype.str[1:], column.zone, python_dates=column.python_dates)
            return _plain(dtype)
        levels = tuple(column.levels) if with_levels and column.declared else None
        return cls(TEXT if holds_text(column) else CODES, None, False, column.declared, levels)

    def conform(self, column: Column | Scattered) -> Column | Scattered:
        """Converts where that has one meaning, and refuses otherwise."""
        if isinstance(column, Scattered):
            if self.sparse:
                return column
            column = column.dense()
        if self.type == TEXT:
            return self._text(column)
        if self.type[0] in "mM":
            return self._times(column)
        if self.type == CODES and column.levels is not None and not holds_text(column):
            return column
        column = self._numbers(column)
        if self.type == "b1" and column.values.dtype != bool:
            # A share, as in a prediction at the mean, has a meaning. A code such as 2 has none.
            numbers = column.numbers()
            if (beyond := (numbers < 0) | (numbers > 1)).any():
                raise self._other(column.take(beyond), "booleans")
        if self.sparse:
            return Scattered.of(column)
        if self.type in NARROW and column.values.itemsize > int(self.type[1]):
            return column._replace(origin=np.dtype(self.type))
        return column

    def _text(self, column: Column) -> Column:
        if holds_text(column) or (column.levels is not None and self.declared):
            return column
        if is_empty(column):
            return Column(column.name, np.full(column.rows, -1), [])
        raise self._other(column, "text")

    def _numbers(self, column: Column) -> Column:
        if column.is_time:
            raise self._other(column, "numbers")
        if column.levels is None:
            return column
        column = column.recoded(column.used())
        try:
            levels = [_parsed(level) for level in column.levels or ()]
        except TypeError, ValueError:
            raise self._other(column, "booleans" if self.type == "b1" else "numbers") from None
        return undeclared(column._replace(levels=levels))

    def _times(self, column: Column) -> Column:
        if not column.is_time and is_empty(column):
            return Column(column.name, np.full(column.rows, "NaT", self.type), zone=self.zone)
        if column.levels is not None:
            text = column.recoded(column.used())
            if all(isinstance(v, str) and _ISO_TIME.fullmatch(v) for v in text.levels or ()):
                times = np.array(text.levels, "M8")[text.values]
                column = with_gaps(Column(column.name, times), text.absent())
        if column.values.dtype.kind != self.type[0]:
            raise self._other(column, "durations" if self.type[0] == "m" else "dates or times")
        if (column.zone is None) != (self.zone is None):
            then, now = (
                f"the time zone {z}" if z else "no time zone" for z in (self.zone, column.zone)
            )
            raise ValueError(
                f"{column.name} had {then} at the fit, and now has {now}. Give it as it was"
            )
        fitted = column.values.astype(self.type)  # As levels, times are text in their unit.
        exact = np.array_equal(fitted, column.values, equal_nan=True)
        return Column(column.name, fitted if exact else column.values, zone=self.zone)

    def _other(self, column: Column, fitted: str) -> ValueError:
        found = column.used() if column.levels is not None else column.values[:3].astype(str)
        shown = listing(found, 3) if column.levels is not None else ", ".join(found)
        return ValueError(
            f"{column.name} held {fitted} at the fit, and now holds {shown}. Convert it to {fitted}"
        )


def holds_text(column: Column) -> bool:
    """Or labels of any other type but numbers."""
    return any(not isinstance(level, (int, float)) for level in column.levels or ())


@cache
def _plain(dtype: np.dtype[Any]) -> Kind:
    return Kind(dtype.str[1:])


def is_empty(column: Column | Scattered) -> bool:
    """Without a value, a column has whichever type its library picked."""
    return not column.rows or ((absent := column.absent()) is not None and bool(absent.all()))


def _parsed(level: Any) -> Any:
    if not isinstance(level, str):
        return level if isinstance(level, int) else float(level)
    return int(level) if level.strip().lstrip("+-").isdecimal() else float(level)
