"""The evaluator over parts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from fastlogit.backends import Engine
from fastlogit.backends.blas import serial_blas
from fastlogit.backends.contract import Scaling
from fastlogit.common import Array, add
from fastlogit.data.dataset import Dataset
from fastlogit.data.fingerprint import Trace
from fastlogit.data.outcome import totals
from fastlogit.data.sparse import better_dense, with_dense
from fastlogit.fitting.problem import Problem
from fastlogit.model.evaluator import Known, Part
from fastlogit.parts.chunks import Chunks, Rows
from fastlogit.solvers.minimize import LARGEST_FACTORED, minimize, sample_start
from fastlogit.solvers.objective import Objective
from fastlogit.solvers.task import Settings


@dataclass(frozen=True)
class Parts:
    chunks: Chunks
    make: Callable[[Dataset], Part]  # With a row for each of the data set's.
    sample: Part
    known: Known | None = None
    in_core = None

    def map(self, function: Callable[[Part], Part]) -> Parts:
        make = self.make
        return Parts(self.chunks, lambda data: function(make(data)), function(self.sample))

    def only(self, counts: Callable[[Dataset], Array]) -> Parts:
        make = self.make
        return Parts(self.chunks, lambda data: make(data).only(counts(data)), self.sample)

    def total[T](self, function: Callable[[Part], T], combine: Callable[[T, T], T] = add) -> T:
        return self.with_data(lambda part, _: function(part), combine)

    def with_data[T](
        self, function: Callable[[Part, Dataset], T], combine: Callable[[T, T], T] = add
    ) -> T:
        make = self.make  # Without `self`, which must not travel.
        return self.chunks.total(lambda data: function(make(data), data), combine)


def _part(dense: Array, engine: Engine, scaling: Scaling, data: Dataset) -> Part:
    """`dense` has the columns of a sparse matrix that the sample holds densely."""
    return Part(with_dense(data.design, dense), data.outcome, engine, scaling)


def problem_of(given: Rows, engine: Engine, weight_type: str | None, bounds: Any = None) -> Problem:
    """In parts it takes a pass: for the totals, together with the sums at the sample's own fit."""
    if isinstance(given, Dataset):
        return Problem(given, engine, weight_type, bounds=bounds)
    data = given.sample._replace(table=None)
    rough = Problem(data._replace(weighted=False), engine, None, bounds=bounds)
    sample = rough.rows.sample
    rows = Parts(
        given,
        partial(_part, better_dense(data.design), given.reader.engine, sample.scaling),
        sample,
    )
    start = None
    if rough.size <= LARGEST_FACTORED:
        with serial_blas():
            objective = Objective(rows, Settings(penalty=rough.penalty), sample.weight)
            start = sample_start(objective, rough.baseline, minimize)

    def first_look(part: Part) -> Any:
        at_start, radius = None, 0.0
        if start is not None:
            at_start, radius = part.evaluate(start, True), part.kernel.longest_row()
        return (totals(part.outcome), at_start), radius, Trace.of(part.outcome)

    (sums, at_start), radius, trace = rows.total(
        first_look, lambda a, b: (add(a[0], b[0]), max(a[1], b[1]), a[2].followed_by(b[2]))
    )
    if start is not None:
        rows = replace(rows, known=Known(start, at_start, radius))
    return Problem(data, engine, weight_type, in_parts=(rows, sums, trace), bounds=bounds)
