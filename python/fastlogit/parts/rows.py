"""The evaluator over parts."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastlogit.backends import Engine
from fastlogit.backends.blas import serial_blas
from fastlogit.backends.contract import Scaling
from fastlogit.common import Array
from fastlogit.data.arrays import NoRows
from fastlogit.data.columns import Categories
from fastlogit.data.dataset import Dataset, read_dataset
from fastlogit.data.outcome import totals
from fastlogit.data.sparse import better_dense, with_dense
from fastlogit.data.table import Table
from fastlogit.parts.sources import Chunk, Source, source_of
from fastlogit.parts.survey import Survey
from fastlogit.progress import Progress
from fastlogit.solvers.newton import newton, warm_start
from fastlogit.solvers.objective import Objective
from fastlogit.solvers.problem import Problem
from fastlogit.solvers.rows import Known, Part, add
from fastlogit.solvers.task import Settings

_BESIDE = ("weights", "trials", "offset")


@dataclass(frozen=True)
class _Reader:
    """From a chunk to a part. This is all that travels to a worker, beside the coefficients."""

    formula: str | None
    options: dict[str, Any]
    engine: Engine
    scaling: Scaling | None = None
    dense: Any = ()  # The columns of a sparse matrix that the sample holds densely.

    def dataset(self, chunk: Chunk) -> Dataset:
        beside = dict(chunk.beside)
        X, y = (self.formula, chunk.X) if self.formula else (chunk.X, beside.pop("y", None))
        return read_dataset(X, y, **beside, **self.options)

    def __call__(self, chunk: Chunk) -> Part | None:
        try:
            data = self.dataset(chunk)
        except NoRows:
            return None
        return Part(with_dense(data.design, self.dense), data.outcome, self.engine, self.scaling)


@dataclass(frozen=True)
class Parts:
    source: Source
    reader: _Reader
    sample: Part
    steps: tuple[Callable[[Part], Part], ...] = ()
    known: Known | None = None
    _first_signature: list[Array] = field(default_factory=list)

    def map(self, function: Callable[[Part], Part]) -> Parts:
        return replace(
            self, sample=function(self.sample), steps=(*self.steps, function), known=None
        )

    def total[T](self, function: Callable[[Part], T], combine: Callable[[T, T], T] = add) -> T:
        reader = self.reader
        steps = self.steps
        checked = self.source.count is None

        def visit(chunk: Chunk) -> Any:
            if (part := reader(chunk)) is None:
                return None
            signature = _signature(part) if checked else np.zeros(3)
            for step in steps:
                part = step(part)
            return function(part), signature

        found = self.source.total(visit, lambda a, b: (combine(a[0], b[0]), a[1] + b[1]))
        if not self._first_signature and found:
            self._first_signature.append(found[1])
        if (
            not found
            or (np.abs(found[1] - self._first_signature[0]) > [0, *[1e-10 * found[1][2]] * 2]).any()
        ):
            raise changed_rows()
        return found[0]


def _signature(part: Part) -> Array:
    """The same for the same rows, in any order and in batches of any size."""
    values = part.product(np.cos(np.arange(part.design.size)))
    for column in part.outcome[:3]:
        if column is not None:
            values += 0.5 * column * (1 + np.abs(values))
    return np.array([len(values), values.sum(), np.abs(values).sum()])


def require_row_by_row(encoding: Any, table: Table) -> None:
    """A transform that looks at other rows, as for a mean or knots, would differ between parts."""
    for variable in (v for v in encoding.variables if v.expression):

        def first_values(count: int, variable: Any = variable) -> Array:
            fresh = replace(encoding.evaluator, state={})
            found = fresh(variable, table.select(variable.sources, slice(count)))
            columns = found.values() if isinstance(found, dict) else [found]
            return np.array(
                [(c.decoded() if isinstance(c, Categories) else c)[:50] for c in columns], object
            ).T

        whole = first_values(table.rows)
        try:
            same = all(np.array_equal(first_values(n), whole[:n]) for n in (1, 50))
        except ValueError:
            same = False
        if not same:
            raise ValueError(
                f"{variable.name!r} learns from all the rows at once, which data in parts cannot "
                "give it. State its parameters, such as a mean or the knots and bounds"
            )


def changed_rows() -> ValueError:
    return ValueError(
        "the batches gave other rows on a later pass than on the first. make_iterator must start "
        "again from the same rows each time it is called"
    )


def problem_in_parts(
    X: Any, y: Any, engine: Engine, weight_type: str | None, bar: Progress, **options: Any
) -> Problem:
    """Two passes: the survey, and the totals together with the sums at the sample's own fit."""
    if options.pop("cluster") is not None:
        raise ValueError("cluster needs the data in memory, because a group may span several parts")
    formula = X if isinstance(X, str) else None
    beside = {name: options.pop(name) for name in _BESIDE}
    source = source_of(y, beside, bar) if formula else source_of(X, beside | {"y": y}, bar)
    survey = Survey(formula, options["context"], options["missing"] == "drop", source.count or 1)
    chunk, surveyed = survey.run(source)
    data = _Reader(formula, options, engine).dataset(chunk)
    if data.table:
        require_row_by_row(data.encoding, data.table)
    rough = Problem(data, engine, None)
    sample = rough.rows.sample
    options = options | {"known": data.encoding, "classes": data.classes}
    # Dask runs parts side by side, so each gets one thread.
    on_parts = engine._replace(threads=1) if source.count else engine
    reader = _Reader(formula, options, on_parts, sample.scaling, better_dense(data.design))
    rows = Parts(source, reader, sample)
    start = None
    if rough.size <= 2000:
        with serial_blas():
            start = warm_start(
                Objective(rows, Settings(held=rough.held), sample.weight), rough.baseline, newton
            )

    def first_look(part: Part) -> Any:
        if start is None:
            return (totals(part.outcome), None, part.design.rows), 0.0
        radius = part.kernel.longest_row()
        return (totals(part.outcome), part.evaluate(start, True), part.design.rows), radius

    (sums, at_start, kept), radius = rows.total(
        first_look, lambda a, b: (add(a[0], b[0]), max(a[1], b[1]))
    )
    if kept > surveyed.complete or (
        kept < surveyed.complete and not data.weighted and "trials" not in chunk.beside
    ):
        raise changed_rows()
    if start is not None:
        rows = replace(rows, known=Known(start, at_start, radius))
    dropped = None if data.dropped is None else surveyed.rows - surveyed.complete
    return Problem(
        data._replace(dropped=dropped, table=None), engine, weight_type, in_parts=(rows, sums)
    )
