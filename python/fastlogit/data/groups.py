"""Columns whose values only say which rows belong together: sets, levels, clusters and strata."""

import datetime
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import coo_array

from fastlogit.common import Array, listing
from fastlogit.data.arrays import either
from fastlogit.data.columns import Column, storable
from fastlogit.data.table import Table, is_table
from fastlogit.data.text import require_no_marker

_MOST_NAMES = 8


class Groups(NamedTuple):
    codes: Array  # Each row's position in `labels`.
    labels: Array  # Those that occur, sorted. There may be millions.

    @classmethod
    def of(cls, column: Column) -> Groups:
        require_labels(column)
        if column.is_time:
            times, codes = np.unique(column.values, return_inverse=True)
            return cls(codes.astype(np.int32), _as_objects(times, column.zone))
        if column.levels is None:
            return cls.of_numbers(column.narrowed().values)
        labels = column.sorted_levels()
        codes = column.recoded(labels).values.astype(np.int32, copy=False)
        return cls(codes, np.fromiter(map(storable, labels), object))

    @classmethod
    def of_numbers(cls, values: Array) -> Groups:
        """Whole numbers in a modest range need no sorting."""
        low, high = (values.min().item(), values.max().item()) if len(values) else (0, np.inf)
        if high - low < 4 * len(values) and max(-low, high) < 2**53:
            places = np.subtract(values, low, dtype=np.intp, casting="unsafe")
            if values.dtype.kind != "f" or (values == places + low).all():
                present = np.zeros(int(high - low) + 1, bool)
                present[places] = True
                labels = (np.flatnonzero(present) + low).astype(values.dtype)
                if len(labels) == len(present):
                    return cls(places.astype(np.int32), labels)
                return cls((np.cumsum(present, dtype=np.int32) - 1).take(places), labels)
        labels, codes = np.unique(values, return_inverse=True)
        return cls(codes.astype(np.int32), labels)

    @classmethod
    def crossed(cls, several: list[Groups]) -> Groups:
        """The combinations that occur. Of two or more columns, the labels are tuples."""
        if len(several) == 1:
            return several[0]
        codes = combined([groups.codes for groups in several])
        rows = np.empty(codes.max(initial=-1) + 1, np.intp)
        rows[codes] = np.arange(len(codes))
        columns = (groups.labels[groups.codes[rows]].tolist() for groups in several)
        return cls(codes, np.fromiter(zip(*columns, strict=True), object))

    def take(self, rows: Array | slice) -> Groups:
        return Groups(self.codes[rows], self.labels)

    def arrangement(self) -> tuple[Array | None, Array]:
        """The rows in order of their group, unless they are so already, and where each group
        starts. Compressing a sparse matrix is a stable counting sort."""
        codes, count = self.codes, len(self.labels)
        if (codes[1:] >= codes[:-1]).all():
            return None, np.searchsorted(codes, np.arange(count + 1, dtype=codes.dtype))
        entries = np.ones(len(codes), bool), (codes, np.arange(len(codes), dtype=codes.dtype))
        by_group = coo_array(entries, (count, len(codes))).tocsr()
        return by_group.indices.astype(np.intp), by_group.indptr.astype(np.intp)


def _as_objects(times: Array, zone: Any) -> Array:
    """Python's own, which are equal whatever the unit. It has no nanoseconds, so those are text."""
    coarse = times.astype(f"{times.dtype.kind}8[us]")
    if (coarse != times).any():
        return np.fromiter(map(str, times), object)
    if zone is None:
        return coarse.astype(object)
    return np.fromiter((time.replace(tzinfo=datetime.UTC) for time in coarse.tolist()), object)


def labelled_rows(columns: Sequence[Column]) -> Array:
    """The positions of those that have a value in every column."""
    absent = either(*(column.absent() for column in columns))
    return np.arange(columns[0].rows) if absent is None else np.flatnonzero(~absent)


def require_labels(column: Column) -> None:
    """One in each row, and none that stands for a missing value."""
    column.require_complete()
    if column.levels is not None and not column.declared:
        require_no_marker(column.used(), column.name, can_mark=False)


def combined(codes: list[Array]) -> Array:
    """A number for each combination of codes that occurs, in their order."""
    found = codes[0]
    for more in codes[1:]:
        found = Groups.of_numbers(
            found.astype(np.int64) * (int(more.max(initial=0)) + 1) + more
        ).codes
    return found


class Levels(Mapping[Any, float]):
    """A number for each label, held in two arrays."""

    def __init__(self, labels: Array, numbers: Array) -> None:
        self.labels, self.numbers = labels, numbers

    def __getitem__(self, label: Any) -> float:
        if (place := self.places(np.fromiter([label], object))[0]) < 0:
            raise KeyError(label)
        return float(self.numbers[place])

    def __iter__(self) -> Iterator[Any]:
        return iter(self.labels.tolist())

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        pairs = zip(self.labels[:4].tolist(), self.numbers[:4], strict=True)
        shown = [f"{label!r}: {number:.6g}" for label, number in pairs]
        return f"{{{', '.join(shown + [f'... {len(self):,} levels'] * (len(self) > 4))}}}"

    def places(self, wanted: Array) -> Array:
        """Of these labels among its own, or -1."""
        if wanted.dtype == object and set(map(type, wanted)) <= {int, float, bool}:
            wanted = np.array(wanted.tolist())
        if object in (wanted.dtype, self.labels.dtype):
            return np.array(list(map(self._place, wanted.tolist())), np.intp)
        places = np.searchsorted(self.labels, wanted).clip(max=len(self) - 1)
        return np.where(self.labels[places] == wanted, places, -1)

    def of_rows(self, groups: Groups, name: str, strict: bool = True) -> Array:
        """Each row's place. A label that it lacks is an error, or else -1."""
        if ((places := self.places(groups.labels)) < 0).any() and strict:
            raise ValueError(
                f"{name} has a level that the model does not know: "
                f"{listing(groups.labels[places < 0])}. It knows {listing(self.labels)}"
            )
        return places[groups.codes]

    def _place(self, label: Any) -> int:
        """A time or an interval may be held as text."""
        if (place := self._positions.get(label)) is not None:
            return place
        if type(label) is datetime.date:
            label = datetime.datetime.combine(label, datetime.time())
        return self._positions.get(label, self._positions.get(storable(label), -1))

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {label: k for k, label in enumerate(self.labels.tolist())}


def numbered(option: str, value: Any) -> dict[str, Any]:
    """An option that holds one column or several, as `option`, `option 2` and so on. A short list
    of distinct text names columns: as labels, it would put each row in a group of its own."""
    columns = [value]
    if isinstance(value, (list, tuple)) and len(value) <= _MOST_NAMES:
        names = [item for item in value if isinstance(item, str)]
        if not value:
            raise ValueError(f"{option} is empty: give it a column, or leave it out")
        if len(value) == 2 == len(names) and len(set(names)) == 1:
            raise ValueError(f"{option} names {names[0]!r} twice")
        is_column = (isinstance(item, (str, list, Column)) or np.ndim(item) for item in value)
        columns = list(value) if len(set(names)) == len(names) and all(is_column) else columns
    elif getattr(value, "ndim", 1) == 2 and isinstance(value, np.ndarray):
        columns = list(value.T) if value.shape[1] <= _MOST_NAMES else columns
    elif (hasattr(type(value), "columns") or isinstance(value, Mapping)) and is_table(value):
        keys = value if isinstance(value, Mapping) else Table.of(value).keys
        columns = [value[key] for key in keys]
    return {f"{option} {k + 1}" if k else option: column for k, column in enumerate(columns)}


def regrouped(beside: Mapping[str, Any]) -> dict[str, Any]:
    """The reverse of `numbered`, for any number of options."""
    found: dict[str, list[Any]] = {}
    for name in sorted(beside):
        found.setdefault(name.partition(" ")[0], []).append(beside[name])
    return {option: values[0] if len(values) == 1 else values for option, values in found.items()}


def of_option[T](option: str, beside: Mapping[str, T]) -> list[T]:
    return [beside[name] for name in sorted(beside) if name.partition(" ")[0] == option]
