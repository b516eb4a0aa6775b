"""The first pass: a sample of the rows that also holds every label and level there is.

Reading that sample like any data set then gives the classes and the encoding of the whole.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import vstack

from fastlogit.common import Array, repeated
from fastlogit.data.arrays import BadRow, NoRows, as_matrix
from fastlogit.data.columns import Column, Declared, Scattered, common_order
from fastlogit.data.dataset import Reading
from fastlogit.data.design import MOST_TERMS
from fastlogit.data.encoding import Encoding
from fastlogit.data.expressions.learning import Lessons, Request, Unlearned
from fastlogit.data.groups import Groups, of_option
from fastlogit.data.kinds import Kind, is_empty
from fastlogit.data.labels import MOST_CLASSES, zero_or_one
from fastlogit.data.libraries import read_column, with_gaps
from fastlogit.data.options import Options
from fastlogit.data.sparse import is_sparse
from fastlogit.data.table import Table, is_table
from fastlogit.parts.sources import Chunk, Place, Source

_SAMPLE_ROWS, _SAMPLE_VALUES = 100_000, 2_500_000
_MOST_LEVELS = 200_000

type Key = tuple[bool, str]  # Whether a column is one of X's, and its name.


class Sample(NamedTuple):
    """Rows as they were given, copied so that they keep no chunk alive."""

    X: Any  # A matrix, or the names of a table's columns.
    named: dict[str, str]  # The arguments that name a column.
    columns: dict[Key, Column | Scattered]
    origins: Array  # For each row, its chunk's place and its number within the chunk.

    @property
    def rows(self) -> int:
        return len(self.origins)

    def chunk(self) -> Chunk:
        own = {name: column for (in_x, name), column in self.columns.items() if in_x}
        beside = {name: column for (in_x, name), column in self.columns.items() if not in_x}
        X = Table.of_columns(self.X, own, self.rows) if isinstance(self.X, list) else self.X
        return Chunk(X, self.named | beside)

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Gives a bad row the number that the user knows it by."""
        try:
            yield
        except BadRow as error:
            *place, row = self.origins[error.row].tolist()
            raise Place(*place).locate(BadRow(error.before, row, error.after)) from None

    def take(self, rows: Array) -> Sample:
        X = self.X if isinstance(self.X, list) else self.X[rows]
        columns = {key: column.take(rows) for key, column in self.columns.items()}
        return Sample(X, self.named, columns, self.origins[rows])


class Counts(NamedTuple):
    used: int
    dropped: int


class _Found(NamedTuple):
    counts: Counts
    spread: tuple[Sample, ...] = ()  # One row in `stride`, in pieces that are joined last.
    stride: int = 1
    carriers: Any = None  # A sample with a row for each label and level.
    orders: Any = None  # For each column, the ways in which the chunks list its categories.
    requests: dict[str, Request] = {}  # noqa: RUF012 (Of expressions that have yet to learn.)
    learned_again: bool = False
    widths: frozenset[tuple[str, int]] = frozenset()  # Of the floats that make factors.


@dataclass(frozen=True)
class FirstPass:
    formula: str | None
    options: Options
    known: Encoding | None  # Of a fitted model, for which the rows are read again.
    shares: int  # How many chunks share the sample out, if that is known.
    # The stride so far, so that a later chunk does not copy rows only to have them thinned out.
    _stride: list[int] = field(default_factory=lambda: [1], init=False)

    def run(self, source: Source) -> tuple[Sample, Counts, Options]:
        """The options come back with what the formula has learned, in passes before this one."""
        lessons: Any = self.options._lessons
        first = self
        while found := source.total(first._look, first._merge):
            if found.requests:
                lessons = lessons.after(found.requests)
            elif found.learned_again and lessons.totals and not lessons.earlier:
                lessons = Lessons(earlier=lessons)
            else:
                break
            first = replace(self, options=replace(self.options, _lessons=lessons))
        if found is None or not found.spread:
            raise ValueError("X has no rows, or no complete ones with weight")
        for name in repeated(name for name, _ in found.widths):
            raise ValueError(
                f"{name} has floats of one width in some parts and of another in others, so its "
                "levels would not match. State its type to whatever reads them"
            )
        sample = _joined(*found.spread, found.carriers)
        for key, orders in found.orders.items():
            column: Any = sample.columns[key]
            if column.levels is not None:
                orders |= {(level,) for level in column.used()}
                sample.columns[key] = column.recoded(
                    common_order(orders, column.declared, column.name)
                )
        return sample, found.counts, first.options

    def _read(self, chunk: Chunk) -> Reading:
        return Reading(*chunk.arguments(self.formula, self.options), self.known)

    def _look(self, chunk: Chunk) -> _Found:
        chunk = chunk._replace(X=Table.of(chunk.X)) if is_table(chunk.X) else chunk
        try:
            reading = self._read(chunk)
        except NoRows as error:
            return _Found(Counts(0, error.dropped), learned_again=error.learned_again)
        except Unlearned as error:
            return _Found(Counts(0, 0), requests=error.requests)
        selection = reading.selection
        counts = Counts(selection.rows, selection.dropped)
        whole = _as_sample(chunk, reading)
        used = np.arange(selection.given) if selection.kept is None else selection.kept
        if not len(carriers := self._carriers(reading)):
            return _Found(counts)
        stride = self._stride[0]
        while len(used) * self.shares > stride * _room(whole):
            stride *= 2
        orders = {
            key: {tuple(column.levels or ())}
            for key, column in whole.columns.items()
            if isinstance(column, Column) and column.declared >= Declared.LISTED
        }

        def taken(rows: Array) -> Sample:
            origins = np.column_stack([np.tile(chunk.place, (len(rows), 1)), rows])
            return whole.take(rows)._replace(origins=origins)

        sources = (
            name for item in reading.variables if item.is_factor for name in item.variable.sources
        )
        columns = [whole.columns[True, name] for name in sources if not self.known]
        widths = frozenset(
            (c.name, c.values.itemsize)
            for c in columns
            if c.values.dtype.kind == "f" and (c.values % 1 > 0).any()
        )
        spread = taken(used[_thinned(len(used), stride, chunk.place.number)])
        return _Found(
            counts,
            (spread,),
            stride,
            taken(used[carriers]),
            orders,
            {},
            selection.learned_again,
            widths,
        )

    def _merge(self, left: _Found, right: _Found) -> _Found:
        counts = Counts(*map(sum, zip(left.counts, right.counts, strict=True)))
        stride = max(left.stride, right.stride)
        again, requests = left.learned_again or right.learned_again, left.requests | right.requests
        for text in left.requests.keys() & right.requests.keys():
            requests[text] = left.requests[text].merged(right.requests[text])
        if not (left.spread and right.spread):
            found = left if left.spread else right
            return found._replace(counts=counts, requests=requests, learned_again=again)
        if sum(own.rows for own in left.spread + right.spread) > 1.5 * _room(left.spread[0]):
            stride *= 2
        if self.shares == 1:  # Chunks come one after another, so this cannot vary between runs.
            self._stride[0] = stride
        spread: tuple[Sample, ...] = ()
        for side in left, right:
            if side.stride < stride or len(side.spread) > 64:
                whole = _joined(*side.spread)
                spread += (whole.take(_thinned(whole.rows, stride // side.stride, counts.used)),)
            else:
                spread += side.spread
        carriers = _joined(left.carriers, right.carriers)
        with carriers.locating():
            carriers = carriers.take(self._carriers(self._read(carriers.chunk())))
        orders = {
            key: left.orders.get(key, set()) | right.orders.get(key, set())
            for key in left.orders | right.orders
        }
        return _Found(
            counts,
            spread,
            stride,
            carriers,
            orders,
            requests,
            again,
            left.widths | right.widths,
        )

    def _carriers(self, reading: Reading) -> Array:
        rows = _with_labels(reading, MOST_TERMS if self.options.ordinal else MOST_CLASSES)
        return np.union1d(rows, _witnesses(reading)) if self.known and len(rows) else rows


def _as_sample(chunk: Chunk, reading: Reading) -> Sample:
    """Every row, of the columns that the model uses."""
    X, rows = chunk.X, reading.selection.given
    named = {name: value for name, value in chunk.beside.items() if isinstance(value, str)}
    columns: dict[Key, Column | Scattered] = {
        (False, name): read_column(value, name, rows)
        for name, value in chunk.beside.items()
        if name not in named
    }
    if isinstance(X, Table):
        columns |= {(True, name): X.stored(name) for name in [*reading.sources, *named.values()]}
    X = X.names if isinstance(X, Table) else X.tocsr() if is_sparse(X) else as_matrix(X)
    return Sample(X, named, columns, np.broadcast_to(0, rows))


def _with_labels(reading: Reading, most_labels: int) -> Array:
    """Among the rows in use, one with weight for each label and level."""
    beside = reading.selection.beside
    y, rows = beside["y"], np.arange(reading.selection.rows)
    factors = [
        item.value for item in reading.variables if item.is_factor and not item.variable.levels
    ]
    factors = [column.dense() if isinstance(column, Scattered) else column for column in factors]
    if "trials" in beside:  # Some row must show an event, and some row a non-event.
        successes = y.numbers()
        y = Column(y.name, (successes > 0) + 2 * (successes < beside["trials"].numbers()))
    if counts := [beside[name].numbers() != 0 for name in ("weights", "trials") if name in beside]:
        rows = np.flatnonzero(np.logical_and.reduce(counts))
        y, factors = y.take(rows), [column.take(rows) for column in factors]
    if not len(rows):
        return rows
    found = np.concatenate([_first_rows(y)[: most_labels + 2], *map(_first_rows, factors)])
    if len(found := np.unique(found)) > _MOST_LEVELS:
        raise ValueError(f"a column has over {_MOST_LEVELS:,} levels: is it an identifier?")
    return rows[found]


def _witnesses(reading: Reading) -> Array:
    """What `margins` must see beforehand: each group of `by`, each level and the range of a source
    column, and a value that shows it to be no flag."""
    found, table = [np.zeros(0, np.intp)], reading.table
    if by := of_option("by", reading.selection.beside):
        groups = Groups.crossed(list(map(Groups.of, by)))
        found.append(_first_rows(Column("", groups.codes)))
    columns: list[Any] = (
        [Column("", own) for own in reading.design.dense_columns()] if reading.design else []
    )
    for column in map(table.column, reading.sources) if table else columns:
        if column.levels is not None:
            found.append(np.unique(column.values, return_index=True)[1])
        elif not column.is_time and not np.isnan(x := column.numbers()).all():
            found.append(
                np.array([np.nanargmin(x), np.nanargmax(x), ((x != 0) & (x != 1)).argmax()])
            )
    return np.concatenate(found)


def _first_rows(column: Column) -> Array:
    """A row for each distinct value."""
    plain = column.levels is None and column.gaps is None and not column.is_time
    if plain and (ones := zero_or_one(column.values)) is not None:
        return np.array([ones.argmin(), ones.argmax()])
    if (absent := column.absent()) is not None:
        return absent.argmax(keepdims=True)  # Reading it will raise the error.
    found = column.coded()
    rows = np.full(len(found.levels or ()), -1)
    rows[found.values] = np.arange(found.rows)
    return rows[rows >= 0]


def _room(sample: Sample) -> float:
    X = sample.X
    width = len(sample.columns) if isinstance(X, list) else X.size / max(X.shape[0], 1)
    return min(_SAMPLE_ROWS, _SAMPLE_VALUES / max(width, 1))


def _thinned(rows: int, stride: int, seed: int) -> Array:
    """One row from each run of `stride`, at random, since the data may have a period."""
    firsts = np.arange(0, rows, stride)
    return np.minimum(
        firsts + np.random.default_rng(seed).integers(stride, size=len(firsts)), rows - 1
    )


def _joined(*samples: Sample) -> Sample:
    """In halves, so that no row is copied many times."""
    if len(samples) == 1:
        return samples[0]
    left, right = _joined(*samples[: len(samples) // 2]), _joined(*samples[len(samples) // 2 :])
    X = left.X
    if isinstance(X, list) != isinstance(right.X, list):
        raise ValueError("some parts are data frames, and others are not")
    if odd := left.columns.keys() ^ right.columns.keys():
        raise ValueError(f"some parts have the column {odd.pop()[1]!r}, and others do not")
    if not isinstance(X, list):
        if X.shape[1] != right.X.shape[1]:
            raise ValueError(f"one part has {X.shape[1]} columns, and another {right.X.shape[1]}")
        if is_sparse(X) != is_sparse(right.X):
            raise ValueError("some parts are sparse matrices, and others are not")
        X = vstack([X, right.X], format="csr") if is_sparse(X) else np.concatenate([X, right.X])
    columns = {key: _join(column, right.columns[key]) for key, column in left.columns.items()}
    return Sample(X, left.named, columns, np.concatenate([left.origins, right.origins]))


def _join(left: Any, right: Any) -> Column | Scattered:
    """A reader of files may give each part's column another type."""
    kind = Kind.of(right if is_empty(left) else left)
    try:
        left, right = kind.conform(left), kind.conform(right)
    except ValueError:
        raise ValueError(
            f"{left.name} has one type in some parts and another in others. State its type to "
            "whatever reads them"
        ) from None
    if isinstance(left, Scattered):
        at, values = np.append(left.at, right.at + left.rows), np.append(left.values, right.values)
        return Scattered(left.name, left.rows + right.rows, at, values)
    if left.levels is not None or right.levels is not None:
        sides = [with_gaps(side.coded(), side.absent()) for side in (left, right)]
        levels = list(dict.fromkeys(level for side in sides for level in side.levels or ()))
        codes = np.concatenate([side.recoded(levels).values for side in sides])
        return Column(left.name, codes, levels, kind.declared)
    gaps = [np.zeros(side.rows, bool) if side.gaps is None else side.gaps for side in (left, right)]
    values = np.concatenate([left.values, right.values])
    joined = Column(left.name, values, zone=left.zone, python_dates=kind.python_dates)
    return with_gaps(joined, np.concatenate(gaps) if any(g.any() for g in gaps) else None)
