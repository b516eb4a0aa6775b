"""The evaluator over parts."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from fastlogit.backends import Engine
from fastlogit.backends.blas import serial_blas
from fastlogit.backends.contract import Scaling
from fastlogit.common import Array
from fastlogit.data.arrays import BadRow, NoRows
from fastlogit.data.dataset import Reading
from fastlogit.data.encoding import Encoding
from fastlogit.data.fingerprint import Trace
from fastlogit.data.labels import Classes
from fastlogit.data.options import Options
from fastlogit.data.outcome import totals
from fastlogit.data.sparse import better_dense, with_dense
from fastlogit.fitting.problem import Problem
from fastlogit.model.evaluator import Known, Part, add
from fastlogit.parts.first_pass import FirstPass
from fastlogit.parts.sources import Chunk, Source, source_of
from fastlogit.progress import Progress
from fastlogit.solvers.minimize import minimize, sample_start
from fastlogit.solvers.objective import Objective
from fastlogit.solvers.task import Settings


@dataclass(frozen=True)
class _Reader:
    """From a chunk to a part. This is all that travels to a worker, beside the coefficients."""

    formula: str | None
    options: Options
    encoding: Encoding
    classes: Classes
    engine: Engine
    scaling: Scaling
    dense: Array  # The columns of a sparse matrix that the sample holds densely.

    def run[T](self, function: Callable[[Part], T], chunk: Chunk) -> T | None:
        arguments = chunk.arguments(self.formula, self.options)
        try:
            data = Reading(*arguments, self.encoding, in_parts=True).dataset(self.classes)
        except NoRows:
            return None
        part = Part(with_dense(data.design, self.dense), data.outcome, self.engine, self.scaling)
        try:
            return function(part)
        except BadRow as error:
            raise error.among(data.kept) from None


@dataclass(frozen=True)
class Parts:
    source: Source
    reader: _Reader
    sample: Part
    steps: tuple[Callable[[Part], Part], ...] = ()
    known: Known | None = None
    in_core = None
    _first_signature: list[Array] = field(default_factory=list)

    def map(self, function: Callable[[Part], Part]) -> Parts:
        return replace(
            self, sample=function(self.sample), steps=(*self.steps, function), known=None
        )

    def total[T](self, function: Callable[[Part], T], combine: Callable[[T, T], T] = add) -> T:
        steps = self.steps
        checked = self.source.count is None

        def visit(part: Part) -> Any:
            signature = _signature(part) if checked else np.zeros(3)
            for step in steps:
                part = step(part)
            return function(part), signature

        found: Any = self.source.total(
            partial(self.reader.run, visit), lambda a, b: (combine(a[0], b[0]), a[1] + b[1])
        )
        if not self._first_signature and found:
            self._first_signature.append(found[1])
        if (
            not found
            or (np.abs(found[1] - self._first_signature[0]) > [0, *[1e-10 * found[1][2]] * 2]).any()
        ):
            raise changed_rows()
        return found[0]


@np.errstate(invalid="ignore")  # An infinite value is reported with its row, after this pass.
def _signature(part: Part) -> Array:
    """The same for the same rows, in any order and in batches of any size."""
    values = part.product(np.cos(np.arange(part.design.size)))
    for column in part.outcome[:3]:
        if column is not None:
            values += 0.5 * column * (1 + np.abs(values))
    return np.nan_to_num([len(values), values.sum(), np.abs(values).sum()], posinf=0, neginf=0)


def changed_rows() -> ValueError:
    return ValueError(
        "the batches gave other rows on a later pass than on the first. make_iterator must start "
        "again from the same rows each time it is called"
    )


def problem_in_parts(
    X: Any, y: Any, options: Options, engine: Engine, bar: Progress, bounds: Any
) -> Problem:
    """Two passes: the first, and the totals together with the sums at the sample's own fit."""
    for name in "cluster", "strata", "conditional", "absorb":
        if getattr(options, name) is not None:
            raise ValueError(
                f"{name} needs the data in memory, because a group may span several parts"
            )
    if options.ordinal:
        raise ValueError("ordinal=True needs the data in memory")
    formula, beside = X if isinstance(X, str) else None, options.beside
    source = source_of(y, beside, bar) if formula else source_of(X, beside | {"y": y}, bar)
    elsewhere: dict[str, Any] = dict.fromkeys(beside, "given by each chunk")
    options = replace(options, **elsewhere)
    found, counted = FirstPass(formula, options, source.count or 1).run(source)
    with found.locating():
        data = Reading(*found.chunk().arguments(formula, options), None, in_parts=True).dataset()
    rough = Problem(data._replace(weighted=False), engine, None, bounds=bounds)
    sample = rough.rows.sample
    # Dask runs parts side by side, so each gets one thread.
    on_parts = engine._replace(threads=1) if source.count else engine
    dense = better_dense(data.design)
    reader = _Reader(formula, options, data.encoding, data.classes, on_parts, sample.scaling, dense)
    rows = Parts(source, reader, sample)
    start = None
    if rough.size <= 2000:
        with serial_blas():
            start = sample_start(
                Objective(rows, Settings(penalty=rough.penalty), sample.weight),
                rough.baseline,
                minimize,
            )

    def first_look(part: Part) -> Any:
        at_start, radius = None, 0.0
        if start is not None:
            at_start, radius = part.evaluate(start, True), part.kernel.longest_row()
        return (totals(part.outcome), at_start, part.design.rows), radius, Trace.of(part.outcome)

    (sums, at_start, used), radius, trace = rows.total(
        first_look, lambda a, b: (add(a[0], b[0]), max(a[1], b[1]), a[2].followed_by(b[2]))
    )
    if used > counted.used or (used < counted.used and not data.weighted):
        raise changed_rows()
    if start is not None:
        rows = replace(rows, known=Known(start, at_start, radius))
    dropped = None if data.dropped is None else counted.dropped
    data = data._replace(dropped=dropped, table=None, kept=None)
    return Problem(data, engine, options.weight_type, in_parts=(rows, sums, trace), bounds=bounds)
