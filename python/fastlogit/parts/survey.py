"""The first pass: a sample of the rows that also holds every label and level there is.

Reading that sample like any data set then gives the classes and the encoding of the whole.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import vstack

from fastlogit.common import Array
from fastlogit.data.arrays import as_matrix
from fastlogit.data.columns import (
    Categories,
    Column,
    as_categories,
    as_series,
    is_text,
    missing_values,
    take_rows,
)
from fastlogit.data.encoding import matrix_design
from fastlogit.data.formulas import Formula
from fastlogit.data.labels import MOST_CLASSES, zero_or_one
from fastlogit.data.sparse import is_sparse
from fastlogit.data.table import Table, is_table, per_row
from fastlogit.parts.sources import Chunk, Source

_SAMPLE_ROWS, _SAMPLE_VALUES = 100_000, 2_500_000
_MOST_LEVELS = 200_000


class Counts(NamedTuple):
    rows: int
    complete: int


class _Found(NamedTuple):
    counts: Counts
    spread: Any = None  # A chunk of one row in `stride`.
    stride: int = 1
    carriers: Any = None  # A chunk with a row for each label and level.


@dataclass(frozen=True)
class Survey:
    formula: str | None
    context: Any
    drop: bool
    shares: int  # How many chunks share the sample out, if that is known.

    def run(self, source: Source) -> tuple[Chunk, Counts]:
        if (found := source.total(self._look, self._merge)) is None or not found.spread:
            raise ValueError("X has no rows, or no complete ones")
        return _joined(found.spread, found.carriers), found.counts

    def _look(self, chunk: Chunk) -> _Found:
        before = Table.of(chunk.X).rows if is_table(chunk.X) else np.shape(chunk.X)[0]
        chunk = self._complete(chunk)
        if (rows := _length(chunk)) == 0:
            return _Found(Counts(before, 0))
        stride = 1
        while rows * self.shares > stride * _room(chunk):
            stride *= 2
        return _Found(
            Counts(before, rows),
            _thinned(chunk, stride, rows),
            stride,
            self._carriers(chunk),
        )

    def _merge(self, left: _Found, right: _Found) -> _Found:
        counts = Counts(*map(sum, zip(left.counts, right.counts, strict=True)))
        stride = max(left.stride, right.stride)
        if not (left.spread and right.spread):
            return (left if left.spread else right)._replace(counts=counts)
        if _length(left.spread) + _length(right.spread) > 1.5 * _room(left.spread):
            stride *= 2
        thinned = [
            side.spread
            if side.stride == stride
            else _thinned(side.spread, stride // side.stride, counts.rows)
            for side in (left, right)
        ]
        return _Found(
            counts,
            _joined(*thinned),
            stride,
            self._carriers(_joined(left.carriers, right.carriers)),
        )

    def _complete(self, chunk: Chunk) -> Chunk:
        """With only the columns that the model uses, and without the rows that it drops."""
        X = chunk.X
        named = [value for value in chunk.beside.values() if isinstance(value, str)]
        if is_table(X):
            X = Table.of(X)
            if X.rows == 0:
                return Chunk(X, {})
            names = [*self._formula(X, named).sources, *named] if self.formula else X.names
            X = Table({name: X.series(name) for name in names}, X.rows)
        else:
            X = X.tocsr() if is_sparse(X) else as_matrix(X)
        rows = _length(Chunk(X, {}))
        beside = {
            k: v if isinstance(v, str) else per_row(as_series(v, k), k, rows)
            for k, v in chunk.beside.items()
        }
        if not self.drop:
            return Chunk(X, beside)
        absent = (
            X.incomplete_rows(X.names)
            if isinstance(X, Table)
            else matrix_design(X, True).incomplete_rows()
        )
        for value in beside.values():
            absent |= False if isinstance(value, str) else missing_values(value)
        return (
            _taken(Chunk(X, beside), np.flatnonzero(~absent)) if absent.any() else Chunk(X, beside)
        )

    def _formula(self, table: Table, reserved: list[str]) -> Formula:
        return Formula(self.formula or "", table, reserved, self.context)

    def _carriers(self, chunk: Chunk) -> Chunk:
        X, y, factors = chunk.X, chunk.beside.get("y"), list[Column]()
        if self.formula:
            formula = self._formula(X, [v for v in chunk.beside.values() if isinstance(v, str)])
            y, factors = formula.response(X), formula.categorical_columns(X)
        elif y is None:
            raise ValueError("give y as a column name, or let the batches be (X, y) pairs")
        elif isinstance(X, Table):
            y = X.column(y) if isinstance(y, str) else y
            factors = list(filter(is_text, map(X.column, X.names)))
        rows = np.unique(
            np.concatenate([_first_rows(y)[: MOST_CLASSES + 1], *map(_first_rows, factors)])
        )
        if len(rows) > _MOST_LEVELS:
            raise ValueError(f"a column has over {_MOST_LEVELS:,} levels: is it an identifier?")
        return _taken(chunk, rows)


def _first_rows(column: Column) -> Array:
    """A row for each distinct value. A missing one counts, so that reading it raises the error."""
    if (
        isinstance(column, np.ndarray)
        and column.dtype.kind in "biuf"
        and (ones := zero_or_one(column)) is not None
    ):
        return np.array([ones.argmin(), ones.argmax()])
    found = as_categories(column, "a column")
    rows = np.full(len(found.levels) + 1, -1)
    rows[found.codes] = np.arange(len(found.codes))
    return rows[rows >= 0]


def _length(chunk: Chunk) -> int:
    return chunk.X.rows if isinstance(chunk.X, Table) else int(chunk.X.shape[0])


def _room(chunk: Chunk) -> float:
    X = chunk.X
    width = len(X.names) if isinstance(X, Table) else X.size / max(X.shape[0], 1)
    return min(_SAMPLE_ROWS, _SAMPLE_VALUES / max(width, 1))


def _thinned(chunk: Chunk, stride: int, seed: int) -> Chunk:
    """One row from each run of `stride`, at random, since the data may have a period."""
    firsts = np.arange(0, rows := _length(chunk), stride)
    within = np.random.default_rng(seed).integers(stride, size=len(firsts))
    return _taken(chunk, np.minimum(firsts + within, rows - 1))


def _taken(chunk: Chunk, rows: Array) -> Chunk:
    """A copy, which does not keep the chunk alive."""
    X = chunk.X
    if isinstance(X, Table):
        X = Table(
            {name: take_rows(column := X.column(name), column, rows) for name in X.names}, len(rows)
        )
    else:
        X = X[rows]
    return Chunk(
        X, {k: v if isinstance(v, str) else take_rows(v, v, rows) for k, v in chunk.beside.items()}
    )


def _joined(left: Chunk, right: Chunk) -> Chunk:
    X: Any
    rows = _length(left) + _length(right)
    if isinstance(left.X, Table) != isinstance(right.X, Table):
        raise ValueError("some parts are data frames, and others are not")
    if isinstance(left.X, Table):
        X = Table(
            {
                name: _join(left.X.column(name), Table.of(right.X).column(name))
                for name in left.X.names
            },
            rows,
        )
    elif left.X.shape[1] != right.X.shape[1]:
        raise ValueError(f"one part has {left.X.shape[1]} columns, and another {right.X.shape[1]}")
    elif is_sparse(left.X) != is_sparse(right.X):
        raise ValueError("some parts are sparse matrices, and others are not")
    elif is_sparse(left.X):
        X = vstack([left.X, right.X], format="csr")
    else:
        X = np.concatenate([left.X, right.X])
    return Chunk(
        X,
        {k: v if isinstance(v, str) else _join(v, right.beside[k]) for k, v in left.beside.items()},
    )


def _join(left: Column, right: Column) -> Column:
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        return np.concatenate([left, right])
    left = as_categories(left, "a column")
    right = as_categories(right, "a column")
    position = {level: k for k, level in enumerate(dict.fromkeys([*left.levels, *right.levels]))}
    moved = np.array([*(position[level] for level in right.levels), -1], np.int32)[right.codes]
    codes = np.concatenate([left.codes.astype(np.int32), moved])
    ordered = left.ordered and right.ordered and left.levels == right.levels
    return Categories(codes, list(position), left.declared, ordered)
