"""Rows in parts, each read as a data set of its own."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from fastlogit.backends import Engine
from fastlogit.backends.contract import Scaling
from fastlogit.common import Array, add
from fastlogit.data.arrays import BadRow, NoRows
from fastlogit.data.columns import Column
from fastlogit.data.dataset import Dataset, Reading, is_in_parts, read_dataset
from fastlogit.data.encoding import Encoding, TableEncoding
from fastlogit.data.expressions.learning import Lessons
from fastlogit.data.formulas import Formula
from fastlogit.data.keys import label_keys
from fastlogit.data.kinds import Kind
from fastlogit.data.labels import Classes
from fastlogit.data.options import Options
from fastlogit.data.table import Table
from fastlogit.model.evaluator import Part
from fastlogit.parts.first_pass import Counts, FirstPass
from fastlogit.parts.sources import Chunk, Source, source_of
from fastlogit.progress import Progress

type Rows = Dataset | Chunks


@dataclass(frozen=True)
class _Reader:
    """This is all that travels to a worker, beside the function."""

    formula: str | None
    options: Options
    encoding: Encoding
    classes: Classes
    kinds: dict[str, Kind]  # Of the clusters and strata.
    engine: Engine
    scaling: Scaling | None  # For the signature, unless the source can be trusted.
    steps: tuple[Callable[[Dataset], Dataset], ...] = ()

    def run(self, function: Callable[[Dataset], Any], if_empty: Any, chunk: Chunk) -> Any:
        arguments = chunk.arguments(self.formula, self.options)
        try:
            data = Reading(*arguments, self.encoding).dataset(self.classes)
        except NoRows:
            return if_empty and (if_empty(chunk.rows), np.zeros(3))
        labels = {name: self.kinds[name].conform(own) for name, own in data.labels.items()}
        data = data._replace(labels=labels)  # type: ignore[arg-type]
        signature, kept = self._signature(data), data.kept
        try:
            for step in self.steps:
                data = step(data)
            return function(data), signature
        except BadRow as error:
            raise error.among(kept) from None

    @np.errstate(invalid="ignore")  # An infinite value is reported with its row, after this pass.
    def _signature(self, data: Dataset) -> Array:
        """The same for the same rows, in any order and in batches of any size."""
        design = data.design
        if self.scaling is None:
            return np.array([design.rows, 0, 0])
        values = self.engine.kernel(design, self.scaling).predict(
            np.cos(np.arange(design.size)), None, False
        )[0]
        # Each sum ties a column to the predictors of its own row. einsum wakes no BLAS threads.
        beside = *data.outcome[:3], *(label_keys(own) / 2.0**64 for own in data.labels.values())
        sums, sizes = values.sum(), np.abs(values, out=values)
        sizes += 1
        found = [design.rows, sums, sizes.sum()]
        for column in (own for own in beside if own is not None):
            found[1] += (tied := np.einsum("i,i", sizes, column, dtype=float))
            found[2] += (
                tied
                if column.dtype == bool
                else np.einsum("i,i", sizes, np.abs(column), dtype=float)
            )
        return np.nan_to_num(found, posinf=0, neginf=0)


@dataclass(frozen=True)
class Chunks:
    """What a `Dataset` is to rows in memory."""

    source: Source
    reader: _Reader
    sample: Dataset  # It has every label and level.
    counts: Counts
    _first_signature: list[Array] = field(default_factory=list)

    def map(self, function: Callable[[Dataset], Dataset]) -> Chunks:
        reader = replace(self.reader, steps=(*self.reader.steps, function))
        return replace(self, reader=reader, sample=function(self.sample))

    def total[T](
        self,
        function: Callable[[Dataset], T],
        combine: Callable[[T, T], T] = add,
        if_empty: Callable[[int], T] | None = None,
    ) -> T:
        """One pass. `if_empty` takes the length of a chunk whose rows were all left out."""
        found: Any = self.source.total(
            partial(self.reader.run, function, if_empty),
            lambda a, b: (combine(a[0], b[0]), a[1] + b[1]),
        )
        if found and not self._first_signature:
            self._first_signature.append(found[1])
        if found:
            (used, _, size), first = found[1], self._first_signature[0]
            is_counted = used == self.counts.used or (
                used < self.counts.used and self.sample.weighted
            )
            if is_counted and (np.abs(found[1] - first) <= [0, 1e-10 * size, 1e-10 * size]).all():
                return found[0]
        raise ValueError(
            "the source gave other rows on a later pass than on the first. It must give the same "
            "rows each time it is read, in any order. Write one that cannot to a file first"
        )

    def of_labels[T](
        self, function: Callable[[dict[str, Column]], T], combine: Callable[[T, T], T] = add
    ) -> T:
        """One pass over the clusters and strata of every row given, in use or not."""
        kinds = self.reader.kinds

        def visit(chunk: Chunk) -> Any:
            columns: Any = {name: kind.conform(chunk.column(name)) for name, kind in kinds.items()}
            return function(columns) if chunk.rows else None

        return self.source.total(visit, combine)  # type: ignore[return-value]


def read_rows(
    X: Any,
    y: Any,
    options: Options,
    engine: Engine,
    bar: Progress,
    known: Encoding | None = None,
    classes: Classes | None = None,
) -> Rows:
    """As `read_dataset`. For rows in parts it makes the first pass."""
    formula = X if isinstance(X, str) else None
    if not is_in_parts(y if formula else X):
        return read_dataset(X, y, options, known, classes)
    if options.conditional is not None or (options.absorb is not None and known is None):
        raise ValueError(
            f"{options.model} needs each set or level in one place, and it may span several parts. "
            "Collect the columns that the model uses into memory"
        )
    beside = options.beside | ({} if formula else {"y": y})
    needs = partial(
        _needed, formula, options, known, [v for v in beside.values() if isinstance(v, str)]
    )
    source = source_of(y if formula else X, beside, needs, bar)
    elsewhere: dict[str, Any] = dict.fromkeys(options.given, "given by each chunk")
    first = FirstPass(
        formula, replace(options, **elsewhere, _lessons=Lessons()), known, source.count or 1
    )
    found, counts, options = first.run(source)
    with found.locating():
        data = Reading(*found.chunk().arguments(formula, options), known).dataset(classes)
    scaling = None if source.count else Part(data.design, data.outcome, engine).scaling
    kinds = {name: Kind.of(column) for name, column in data.labels.items()}
    # Dask runs parts side by side, so each gets one thread.
    engine = engine._replace(threads=1) if source.count else engine
    reader = _Reader(formula, options, data.encoding, data.classes, kinds, engine, scaling)
    dropped = None if data.dropped is None else counts.dropped
    return Chunks(source, reader, data._replace(dropped=dropped, kept=None), counts)


def _needed(
    formula: str | None, options: Options, known: Encoding | None, named: list[str], schema: Table
) -> Iterable[str] | None:
    if not (formula or isinstance(known, TableEncoding)):
        return None
    own = (
        Formula(formula, schema, named, options.context, response_only=bool(known)).sources
        if formula
        else []
    )
    return [*own, *getattr(known, "sources", ()), *named]
