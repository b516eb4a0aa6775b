"""Where parts come from. Each source runs a function over its chunks and combines the results."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from fastlogit.common import optional
from fastlogit.data.arrays import BadRow
from fastlogit.data.columns import Column
from fastlogit.data.dataset import is_in_parts
from fastlogit.data.groups import regrouped
from fastlogit.data.libraries import read_column
from fastlogit.data.options import Options
from fastlogit.data.table import Table, is_table
from fastlogit.parts.lazy import Needs, opened, tables_of
from fastlogit.parts.pairing import paired_partitions
from fastlogit.progress import Progress

_FAN_IN = 16


class Place(NamedTuple):
    """Where a chunk lies, for a message."""

    number: int = 0  # From 0.
    first_row: int = -1  # Where that is known.

    def locate(self, error: ValueError) -> ValueError:
        name = f"batch {self.number + 1}" if self.first_row >= 0 else f"partition {self.number}"
        if not isinstance(error, BadRow):
            return ValueError(f"in {name}: {error}")
        if self.first_row < 0:
            return ValueError(f"{error.before} row {error.row} of {name}{error.after}")
        row = f"row {self.first_row + error.row} (row {error.row} of {name})"
        return ValueError(f"{error.before} {row}{error.after}")


class Chunk(NamedTuple):
    X: Any
    beside: dict[str, Any]  # The response, weights and so on: values, or column names.
    place: Place = Place()

    @property
    def rows(self) -> int:
        X = self.X
        return X.shape[0] if hasattr(X, "shape") else Table.of(X).rows if is_table(X) else len(X)

    def column(self, name: str) -> Column:
        """One of those beside X."""
        if isinstance(value := self.beside[name], str):
            return Table.of(self.X).column(value)
        return read_column(value, name, self.rows)

    def arguments(self, formula: str | None, options: Options) -> tuple[Any, Any, Options]:
        """As a fit of this chunk alone would take them."""
        beside = dict(self.beside)
        if (y := beside.pop("y", None)) is None and not formula and options._has_response:
            raise ValueError("give y as a column name, or let the batches be (X, y) pairs")
        if y is not None and formula:
            raise ValueError("a formula names the response, so a batch must be a frame, not a pair")
        X, y = (formula, self.X) if formula else (self.X, y)
        given = {"_by" if name == "by" else name: own for name, own in regrouped(beside).items()}
        return X, y, replace(options, **given)


def _located[T](function: Callable[[Chunk], T], chunk: Chunk) -> T:
    try:
        return function(chunk)
    except ValueError as error:
        raise chunk.place.locate(error) from None


class Batches:
    """Rows that are read again on each pass. Every call of `make_iterator` must yield the same
    rows, as data frames or as `(X, y)` pairs."""

    def __init__(self, make_iterator: Callable[[], Iterable[Any]]) -> None:
        if not callable(make_iterator):
            raise ValueError("Batches needs a function that makes a new iterator for each pass")
        self._make_iterator = make_iterator

    def make_iterator(self) -> Iterable[Any]:
        """The rows, for one pass."""
        return self._make_iterator()


class BatchSource:
    count = None  # Of chunks, where it is known beforehand.

    def __init__(self, batches: Batches, beside: dict[str, Any], bar: Progress) -> None:
        if given := [name for name, value in beside.items() if not isinstance(value, str)]:
            raise ValueError(
                f"the rows come in batches, so {given[0]} must be the name of a column"
            )
        self._batches, self._beside = batches, beside
        self._bar, self._passes = bar, 0

    def chunks(self) -> Iterator[Chunk]:
        self._passes += 1
        first_row = 0
        for number, batch in enumerate(self._batches.make_iterator()):
            self._bar.note(f"pass {self._passes}, batch {number + 1}")
            if isinstance(batch, tuple) and len(batch) == 2:
                if "y" in self._beside:
                    raise ValueError("y is given twice: as a column name, and in each (X, y) pair")
                X, beside = batch[0], self._beside | {"y": batch[1]}
            elif is_table(batch):
                X, beside = batch, self._beside
            else:
                raise ValueError(f"a batch must be a frame or an (X, y) pair, not {type(batch)}")
            yield (chunk := Chunk(X, beside, Place(number, first_row)))
            first_row += chunk.rows

    def each[T](self, function: Callable[[Chunk], T]) -> Iterator[T]:
        return (_located(function, chunk) for chunk in self.chunks())

    def total[T](self, function: Callable[[Chunk], T], combine: Callable[[T, T], T]) -> T | None:
        return _combined(combine, self.each(function))


class DaskSource:
    def __init__(self, X: Any, beside: dict[str, Any], bar: Progress) -> None:
        self._bar, self._passes = bar, 0
        self._dask = optional("dask", "dask")
        self._names, self._chunks, self.sizes = paired_partitions(X, beside)
        self.count = len(self._chunks)

    def each(self, function: Callable[[Chunk], Any]) -> list[Any]:
        names = self._names

        def fastlogit(number: int, first: Any, *others: Any) -> Any:
            """Dask names the task after this. It is slow to find collections within a dict."""
            X, *beside = (first if isinstance(first, tuple) else (first,)) + others
            chunk = Chunk(X, dict(zip(names, beside, strict=True)), Place(number))
            return _located(function, chunk)

        task = self._dask.delayed(fastlogit, pure=False)
        return [task(number, *chunk) for number, chunk in enumerate(self._chunks)]

    def total[T](self, function: Callable[[Chunk], T], combine: Callable[[T, T], T]) -> T | None:
        """In a tree, so that no one process receives every part's sums."""
        self._passes += 1
        self._bar.note(f"pass {self._passes} over {self.count} partitions")
        level = self.each(function)
        merge = self._dask.delayed(lambda *found: _in_halves(combine, found), pure=False)
        while len(level) > _FAN_IN:
            level = [merge(*level[k : k + _FAN_IN]) for k in range(0, len(level), _FAN_IN)]
        return _in_halves(combine, self._dask.compute(*level))


Source = BatchSource | DaskSource


def source_of(X: Any, beside: dict[str, Any], needs: Needs, bar: Progress) -> Source:
    beside = {name: value for name, value in beside.items() if value is not None}
    if hasattr(type(X), "__dask_graph__"):
        return DaskSource(X, beside, bar)
    return BatchSource(X if isinstance(X, Batches) else Batches(tables_of(X, needs)), beside, bar)


def column_names(X: Any) -> list[str]:
    """Of a table, or of rows in parts. `Batches` shows them in its first batch."""
    if isinstance(X, Batches):
        X = next(iter(X.make_iterator()), {})
    elif hasattr(type(X), "__dask_graph__"):
        return list(map(str, getattr(X, "columns", ())))
    elif is_in_parts(X):
        return opened(X)[0]
    return Table.of(X).names if is_table(X) else []


def _combined[T](combine: Callable[[T, T], T], found: Iterable[T | None]) -> T | None:
    """An empty chunk gives None."""
    present = (value for value in found if value is not None)
    first = next(present, None)
    return None if first is None else reduce(combine, present, first)


def _in_halves[T](combine: Callable[[T, T], T], found: tuple[T | None, ...]) -> T | None:
    """One after another, joining samples would copy the first ones again and again."""
    if len(found) > 2:
        half = len(found) // 2
        found = _in_halves(combine, found[:half]), _in_halves(combine, found[half:])
    return _combined(combine, found)


def map_rows(
    X: Any,
    offset: Any,
    columns: list[str] | None,
    compute: Callable[[Any, Any], Any],
    dtype: Any,
    tail: tuple[int, ...],
) -> Any:
    """One output a row: lazily for Dask, and batch by batch otherwise."""
    needed = None if columns is None else columns + [offset] * isinstance(offset, str)
    source = source_of(
        X,
        {"offset": offset},
        lambda schema: needed and [name for name in needed if name in schema],
        Progress(False),
    )

    def on_chunk(chunk: Chunk) -> Any:
        return compute(chunk.X, chunk.beside.get("offset")).astype(dtype, copy=False)

    if isinstance(source, BatchSource):
        return np.concatenate([np.empty((0, *tail), dtype), *source.each(on_chunk)])
    array = optional("dask.array", "dask")
    lengths = zip(source.each(on_chunk), source.sizes or [np.nan] * source.count, strict=True)
    blocks = [array.from_delayed(task, (length, *tail), dtype) for task, length in lengths]
    return array.concatenate(blocks, allow_unknown_chunksizes=True)
