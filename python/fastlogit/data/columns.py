"""A column in the one form that the rest of the package knows, whichever library it came from."""

import graphlib
import itertools
import numbers
from collections.abc import Collection, Iterable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from fastlogit.common import Array, listing, plain
from fastlogit.data.arrays import IF_MISSING, BadRow, as_numbers, if_any


class Declared(IntEnum):
    """How much the column's type says about its levels."""

    NOTHING = 0  # Plain text.
    CATEGORICAL = 1  # They are categories, in no particular order.
    LISTED = 2  # The first is the reference, as in any pandas categorical.
    ORDERED = 3  # They run from low to high.


class Column(NamedTuple):
    name: str  # As a message should call it.
    # Numbers, booleans or times in UTC. With `levels`, positions in them, and -1 where missing.
    values: Array
    levels: list[Any] | None = None  # Some may be unused.
    declared: Declared = Declared.NOTHING
    gaps: Array | None = None  # The missing rows of integers or booleans, which have no NaN.
    zone: Any = None  # Of times.
    # The narrower type that float64 values stand for: int64 if computed from integers, say.
    origin: Any = None
    python_dates: bool = False  # Whether the times came as such, which pandas compares otherwise.

    @property
    def rows(self) -> int:
        return len(self.values)

    @property
    def is_time(self) -> bool:
        """Or a duration."""
        return self.values.dtype.kind in "mM"

    def absent(self) -> Array | None:
        """Which rows are missing, if any is."""
        if self.levels is not None:
            return self.values < 0 if self.values.min(initial=0) < 0 else None
        return if_any(np.isnan(self.values)) if self.values.dtype.kind in "fmM" else self.gaps

    def require_complete(self) -> None:
        if (absent := self.absent()) is not None:
            raise BadRow(f"{self.name} has a missing value in", int(absent.argmax()), IF_MISSING)

    def take(self, rows: Array | slice) -> Column:
        gaps = None if self.gaps is None else if_any(self.gaps[rows])
        return Column(self.name, self.values[rows], self.levels, self.declared, gaps, *self[5:])

    def numbers(self) -> Array:
        """As the kernels read them, with NaN where missing."""
        if self.is_time:
            raise ValueError(
                f"{self.name} holds dates or durations. Convert them to numbers, such as days "
                "since a start, or leave the column out"
            )
        values = as_numbers(self.labels(), self.name)
        return values if self.gaps is None else np.where(self.gaps, np.nan, values)

    def labels(self) -> Array:
        """Each row's own value in place of its code."""
        if self.levels is None:
            return self.values
        return np.fromiter([*self.levels, None], object)[self.values]

    def narrowed(self) -> Column:
        """In the type that the values stand for. There must be no missing one."""
        if self.origin is None:
            return self
        if self.origin.kind == "i" and not np.abs(self.values).max(initial=0) < 2**53:
            return self
        with np.errstate(over="ignore"):
            return self._replace(values=self.values.astype(self.origin), origin=None)

    def coded(self) -> Column:
        """With each distinct value as a level, and times as text. There must be no missing one."""
        if self.levels is not None:
            return self
        values = self.narrowed().values
        if values.dtype.kind in "iu" and len(values) and values.min() >= 0 and values.max() < 4096:
            return Column(self.name, values, list(range(int(values.max()) + 1)))
        distinct = np.unique(values)
        levels = np.array(list(map(str, distinct))) if self.is_time else distinct
        return Column(self.name, np.searchsorted(distinct, values), levels.tolist())

    def recoded(self, levels: Sequence[Any]) -> Column:
        """With these levels in this order. Any other becomes missing."""
        position = {level: k for k, level in enumerate(levels)}
        moved = [position.get(level, -1) for level in self.levels or ()]
        codes = np.array([*moved, -1], np.min_scalar_type(-len(levels) - 1))[self.values]
        return self._replace(values=codes, levels=list(levels))

    def used(self) -> list[Any]:
        """The levels that occur, as listed."""
        levels = self.levels or []
        found = np.zeros(len(levels) + 1, bool)  # The last place is that of code -1.
        for start in range(0, self.rows, 2**15):
            found[self.values[start : start + 2**15]] = True
            if found[:-1].all():
                break
        return list(itertools.compress(levels, found))

    def require_among(self, known: Collection[Any]) -> None:
        if unseen := [level for level in self.used() if level not in known]:
            raise ValueError(
                f"{self.name} has a level that the model does not know: {listing(unseen)}. It "
                f"knows {listing(known)}"
            )

    def sorted_levels(self) -> list[Any]:
        """Those that occur, in the declared order or else sorted."""
        used = self.used()
        return used if self.declared >= Declared.LISTED else sort_labels(used, self.name)


class Scattered(NamedTuple):
    """A column of numbers that are zero except in the rows `at`, which rise."""

    name: str
    rows: int
    at: Array
    values: Array

    @classmethod
    def of(cls, column: Column) -> Scattered:
        at = np.flatnonzero(values := column.numbers())
        return cls(column.name, column.rows, at, values[at])

    def dense(self) -> Column:
        values = np.zeros(self.rows, self.values.dtype)
        values[self.at] = self.values
        return Column(self.name, values)

    def absent(self) -> Array | None:
        return self.dense().absent() if np.isnan(self.values).any() else None

    def take(self, rows: Array | slice) -> Scattered:
        """`rows` must rise."""
        if isinstance(rows, slice):
            first, last, _ = rows.indices(self.rows)
            own = slice(*self.at.searchsorted([first, last]))
            return Scattered(self.name, last - first, self.at[own] - first, self.values[own])
        places = np.searchsorted(rows, self.at)
        found = rows.take(places, mode="clip") == self.at if len(rows) else places < 0
        return Scattered(self.name, len(rows), places[found], self.values[found])


def sort_labels(labels: Iterable[Any], name: str) -> list[Any]:
    """Any text comes last."""

    def key(label: Any) -> tuple[Any, ...]:
        return (True, label.strip(), label) if isinstance(label, str) else (False, label)

    try:
        return sorted(labels, key=key)
    except TypeError:
        raise ValueError(f"{name} has values that cannot be sorted: {listing(labels)}") from None


def storable(level: Any) -> Any:
    """An interval or a date stands for itself as text, so that any level can be stored."""
    level = plain(level)
    return level if isinstance(level, (str, numbers.Real)) else str(level)


def common_order(orders: Iterable[Sequence[Any]], declared: Declared, name: str) -> list[Any]:
    """The levels of a column whose pieces each list some of them, in an order that suits all."""
    orders = list(orders)
    graph = graphlib.TopologicalSorter[Any]({level: () for order in orders for level in order})
    levels = list(dict.fromkeys(level for order in orders for level in order))
    for order in orders:
        for lower, higher in itertools.pairwise(order):
            graph.add(higher, lower)
    try:
        merged = list(graph.static_order())
    except graphlib.CycleError:
        merged = []
    neighbours = {pair for order in orders for pair in itertools.pairwise(order)}
    if len(merged) == len(levels) and neighbours.issuperset(itertools.pairwise(merged)):
        return merged
    if declared == Declared.ORDERED:
        raise ValueError(
            f"the parts of {name} do not settle one order for its categories, {listing(levels)}. "
            "Give every part the same categories"
        )
    return sort_labels(levels, name)
