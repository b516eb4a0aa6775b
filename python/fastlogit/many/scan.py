"""One fit for each of many columns, beside the same covariates."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fastlogit.common import Array, listing, optional
from fastlogit.data.arrays import as_numbers
from fastlogit.data.dataset import Dataset, is_in_parts, read_dataset
from fastlogit.data.design import take
from fastlogit.data.effects import itself
from fastlogit.data.encoding import Encoding, MatrixEncoding, Variable
from fastlogit.data.expressions.tree import Source
from fastlogit.data.outcome import require_every_class, totals
from fastlogit.fitting.optimum import Optimum
from fastlogit.fitting.problem import Problem
from fastlogit.many.columns import ManyColumns, spans
from fastlogit.many.fits import Fits
from fastlogit.many.form import Form, Job
from fastlogit.many.ledger import Ledger, Status
from fastlogit.model.evaluator import Part
from fastlogit.progress import Progress
from fastlogit.results.diagnosis import diagnose
from fastlogit.results.prediction import bare_predictor
from fastlogit.solvers.minimize import minimize
from fastlogit.solvers.task import Settings
from fastlogit.warnings import FitWarning

_TERM = "each"

type _Tile = tuple[int, Array]  # The first column's number, and the columns.


class Scan(Form):
    shown, keeps_fits = slice(-1, None), False

    def __init__(self, job: Job, X: Any, y: Any, each: Any) -> None:
        if job.request.trace:
            raise ValueError("trace does not apply with each=, which keeps no whole fits")
        self._columns = columns = ManyColumns("each", each, y if isinstance(X, str) else X)
        self.keys = columns.keys
        options = replace(job.options, _reserved=columns.names or ())
        data = read_dataset(np.empty((columns.rows, 0)) if X is None else X, y, options)
        columns.require_rows(data.given or data.design.rows)
        require_every_class(totals(data.outcome), data.classes)
        super().__init__(job, data)
        self._name_hard_covariates()
        self._encoding = _with_column(data.encoding)

    @property
    def terms(self) -> tuple[str, ...]:
        return (_TERM,)

    @property
    def suits_core(self) -> bool:
        return super().suits_core and self._covariates is not None

    def run(self, bar: Progress) -> Fits:
        matrix = getattr(self._columns, "matrix", None)
        if not is_in_parts(matrix):
            return super().run(bar)
        # Dask runs blocks side by side, so each gets one thread.
        dask, worker = optional("dask", "dask"), copy.copy(self)
        del worker._covariates  # Its kernels cannot travel.
        worker._columns = copy.copy(self._columns)
        worker._columns.matrix = np.empty((self._columns.rows, 0), matrix.dtype)  # type: ignore[union-attr]
        request = replace(self.job.request, threads=self.job.request.threads or 1)
        worker.job, matrix = self.job._replace(request=request), matrix.rechunk({0: -1})  # type: ignore[union-attr]
        shared, firsts = (
            dask.delayed(worker, traverse=False),
            np.cumsum([0, *matrix.chunks[1][:-1]]).tolist(),
        )
        task = dask.delayed(_on_worker, pure=False)
        tasks = [
            task(shared, first, block)
            for first, block in zip(firsts, matrix.to_delayed()[0], strict=True)
        ]
        ledgers: list[Ledger] = []
        for some in spans(len(tasks), 256):
            for found in dask.compute(*tasks[some]):
                ledgers += found
                bar.advance(sum(len(ledger.status) for ledger in found))
        return self.collected(ledgers)

    def tiles(self) -> Iterator[tuple[int, _Tile]]:
        for span in spans(len(self.keys), self.tile_length(self._columns.bytes_each)):
            yield span.stop - span.start, (span.start, self._in_use(self._columns.numbers(span)))

    def in_core(self, tile: _Tile, ledger: Ledger) -> None:
        core, problem = self._core
        coef, std_err, loss, dropped = core.scan(tile[1], self.data.dropped is not None).T
        # The likelihood's constant is known only for all the rows.
        good = np.isfinite(coef) & ((dropped == 0) | (problem.totals.log_binomial == 0))
        ledger.status[good], ledger.coef[good, 0] = Status.OK, coef[good]
        ledger.log_likelihood[good], ledger.n_obs[:] = (
            problem.totals.log_binomial - loss[good],
            problem.n_obs - dropped,
        )
        if self.cov == "model":
            ledger.std_err[good, 0] = std_err[good]

    def member(self, tile: _Tile, k: int, ledger: Ledger) -> Dataset:
        data, values = self.data, np.ascontiguousarray(tile[1][:, k])
        self._columns.require_usable(values, tile[0] + k, data.dropped is not None, data.kept)
        design, slot = data.design, data.design.dense_size
        slots = np.arange(design.size)[design.slots]
        design = design._replace(
            columns=(*design.columns, values), order=np.append(slots + (slots >= slot), slot)
        )
        data = data._replace(design=design, encoding=self._encoding)
        if (absent := np.isnan(values)).any():
            data = data.take(np.flatnonzero(~absent))
        ledger.n_obs[k] = self.count(data)
        return data

    def _in_use(self, tile: Array) -> Array:
        return tile if self.data.kept is None else take(tile, self.data.kept)

    @cached_property
    def _covariates(self) -> tuple[Problem, Optimum] | None:
        """Their own fit. A term that is aliased there, or a row that is separated, is so in every
        member. None if they have no unpenalised fit."""
        request, data = self.job.request, self.data
        if not data.encoding.terms or self.method.penalised:
            return None
        problem = Problem(data, request.engine, self.weight_type)
        optimum = problem.solve(minimize, Settings(penalty=problem.penalty, want_hessian=True))
        return (problem, optimum) if optimum.converged else None

    def _name_hard_covariates(self) -> None:
        if self._covariates is None:
            return
        problem, optimum = self._covariates
        request = self.job.request
        found = diagnose(
            optimum, bare_predictor(problem, problem.coefficients(optimum), request.placement)
        )
        separated = {} if request.firth or request.bounds is not None else found.separated
        for kind, names in ("collinear", found.aliased), ("separated", separated):
            if names:
                self.notes.append(
                    FitWarning(f"These covariates are {kind} in every fit: {listing(names, 20)}.")
                )

    @cached_property
    def _core(self) -> tuple[Any, Problem]:
        request, data = self.job.request, self.data
        problem, optimum = self._covariates  # type: ignore[misc]
        rows = optimum.basis.rows.sample
        part = Part(rows.design, rows.outcome, request.engine, rows.scaling, recodes=False)
        core = request.engine.module.Shared(part.kernel, part.outcome)  # type: ignore[attr-defined]
        weights = data.outcome.row_weights
        counts = weights if weights is None or self.weight_type == "frequency" else weights > 0
        held = problem.penalty._replace(held=optimum.basis.held)
        core.begin_scan(
            counts,
            optimum.solution.coef,
            problem.totals.weight,
            Settings(request.tol, request.most_iterations, None, held),
        )
        return core, problem


def _on_worker(shared: Scan, first: int, block: Array) -> list[Ledger]:
    scan, quiet = copy.copy(shared), Progress(False)
    block = as_numbers(block, "each")
    tiles = spans(block.shape[1], scan.tile_length(scan._columns.bytes_each))
    return [
        scan.fitted(s.stop - s.start, (first + s.start, scan._in_use(block[:, s])), quiet)
        for s in tiles
    ]


def _with_column(encoding: Encoding) -> Encoding:
    if isinstance(encoding, MatrixEncoding):
        return replace(encoding, width=encoding.width + 1)
    name = _TERM
    while name in encoding.terms:
        name += "_"
    variables = *encoding.variables, Variable(name, (name,), Source(name, None))
    return replace(
        encoding, variables=variables, effects=(*encoding.effects, itself(len(variables) - 1, name))
    )
