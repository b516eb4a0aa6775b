"""Where parts come from. Each source runs a function over its chunks and combines the results."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from fastlogit.common import optional
from fastlogit.data.table import is_table
from fastlogit.progress import Progress

_FAN_IN = 16


class Chunk(NamedTuple):
    X: Any
    beside: dict[str, Any]  # The response, weights and so on: values, or column names.


class Batches:
    """Rows that are read again on each pass. Every call of `make_iterator` must yield the same
    rows, as data frames or as `(X, y)` pairs."""

    def __init__(self, make_iterator: Callable[[], Iterable[Any]]) -> None:
        if not callable(make_iterator):
            raise ValueError("Batches needs a function that makes a new iterator for each pass")
        self._make_iterator = make_iterator

    def make_iterator(self) -> Iterable[Any]:
        return self._make_iterator()


class BatchSource:
    count = None  # Of chunks, where it is known beforehand.

    def __init__(self, batches: Batches, beside: dict[str, Any], bar: Progress) -> None:
        if given := [name for name, value in beside.items() if not isinstance(value, str)]:
            raise ValueError(f"with Batches, {given[0]} must be the name of a column of each batch")
        self._batches, self._beside = batches, beside
        self._bar, self._passes = bar, 0

    def chunks(self) -> Iterator[Chunk]:
        self._passes += 1
        for number, batch in enumerate(self._batches.make_iterator(), start=1):
            self._bar.note(f"pass {self._passes}, batch {number}")
            if isinstance(batch, tuple) and len(batch) == 2:
                yield Chunk(batch[0], self._beside | {"y": batch[1]})
            elif is_table(batch):
                yield Chunk(batch, self._beside)
            else:
                raise ValueError(f"a batch must be a frame or an (X, y) pair, not {type(batch)}")

    def total[T](self, function: Callable[[Chunk], T], combine: Callable[[T, T], T]) -> T | None:
        return _combined(combine, map(function, self.chunks()))


class DaskSource:
    def __init__(self, X: Any, beside: dict[str, Any], bar: Progress) -> None:
        self._bar, self._passes = bar, 0
        self._dask = optional("dask", "dask")
        self.sizes = None
        if hasattr(X, "chunks"):
            X = X.rechunk({1: -1}) if X.ndim == 2 else X
            self.sizes = X.chunks[0]
        parts = list(np.ravel(X.to_delayed())) if self.sizes else X.to_delayed()
        self.count = len(parts)
        self._names = list(beside)
        self._chunks = list(
            zip(parts, *map(self._split, beside, beside.values(), strict=True), strict=True)
        )

    def each(self, function: Callable[[Chunk], Any]) -> list[Any]:
        names = self._names

        def fastlogit(X: Any, *beside: Any) -> Any:
            """Dask names the task after this. It is slow to find collections within a dict."""
            return function(Chunk(X, dict(zip(names, beside, strict=True))))

        task = self._dask.delayed(fastlogit, pure=False)
        return [task(*chunk) for chunk in self._chunks]

    def total[T](self, function: Callable[[Chunk], T], combine: Callable[[T, T], T]) -> T | None:
        """In a tree, so that no one process receives every part's sums."""
        self._passes += 1
        self._bar.note(f"pass {self._passes} over {self.count} partitions")
        level = self.each(function)
        merge = self._dask.delayed(lambda *found: _in_halves(combine, found), pure=False)
        while len(level) > _FAN_IN:
            level = [merge(*level[k : k + _FAN_IN]) for k in range(0, len(level), _FAN_IN)]
        return _in_halves(combine, self._dask.compute(*level))

    def _split(self, name: str, value: Any) -> list[Any]:
        if isinstance(value, str) or np.isscalar(value):
            return [value] * self.count
        if self.sizes and not np.isnan(self.sizes).any() and not hasattr(value, "divisions"):
            value = optional("dask.array", "dask").asarray(value)
            if value.shape[0] != sum(self.sizes):
                raise ValueError(f"{name} has length {value.shape[0]}, but X has {sum(self.sizes)}")
            value = value.rechunk({0: self.sizes})
        if getattr(value, "npartitions", None) != self.count:
            raise ValueError(f"{name} must be a column name, or be partitioned as X is")
        return (
            list(np.ravel(value.to_delayed())) if hasattr(value, "chunks") else value.to_delayed()
        )


Source = BatchSource | DaskSource


def source_of(X: Any, beside: dict[str, Any], bar: Progress) -> Source:
    beside = {name: value for name, value in beside.items() if value is not None}
    return BatchSource(X, beside, bar) if isinstance(X, Batches) else DaskSource(X, beside, bar)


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
    X: Any, offset: Any, compute: Callable[[Any, Any], Any], dtype: Any, tail: tuple[int, ...]
) -> Any:
    """One output a row: lazily for Dask, and batch by batch otherwise."""
    source = source_of(X, {"offset": offset}, Progress(False))

    def on_chunk(chunk: Chunk) -> Any:
        return compute(chunk.X, chunk.beside.get("offset"))

    if isinstance(source, BatchSource):
        return np.concatenate([np.empty((0, *tail), dtype), *map(on_chunk, source.chunks())])
    array = optional("dask.array", "dask")
    lengths = zip(source.each(on_chunk), source.sizes or [np.nan] * source.count, strict=True)
    blocks = [array.from_delayed(task, (length, *tail), dtype) for task, length in lengths]
    return array.concatenate(blocks, allow_unknown_chunksizes=True)
