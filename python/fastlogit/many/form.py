"""What the four forms share. Members go to the C++ core a tile at a time. Each that is no ordinary
success there, or whose options the core does not take, goes the way of `fit`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastlogit.backends.blas import serial_blas
from fastlogit.data.arrays import BadRow, NoCovariance, NoRows, OneClass, TooFewRows
from fastlogit.data.dataset import Dataset
from fastlogit.data.options import Options
from fastlogit.data.outcome import UNSTATED, totals, weight_kind
from fastlogit.data.sparse import better_dense, with_dense
from fastlogit.fitting.limits import Limits
from fastlogit.fitting.problem import Problem
from fastlogit.inference.predictor import Predictor
from fastlogit.many.fits import Fits, Shared
from fastlogit.many.ledger import Found, Ledger, Status
from fastlogit.model.evaluator import Part
from fastlogit.progress import Progress
from fastlogit.request import Request
from fastlogit.results.fit import Fit
from fastlogit.warnings import FitWarning

_TILE_BYTES, _MOST_IN_TILE = 2**23, 4096


class Job(NamedTuple):
    request: Request
    options: Options
    rescue: Request | None  # For separated members.

    @classmethod
    def of(cls, request: Request, options: Options, fallback: bool) -> Job:
        request.check_against(options)
        return (
            cls(replace(request, firth=False), options, request)
            if fallback
            else cls(request, options, None)
        )


@dataclass(frozen=True)
class CoreOptions:
    """The fields of the core's `Options` that it needs."""

    intercept: bool
    covariance: bool
    l1: float
    l2: float
    tol: float
    max_iter: int


class Form:
    keys: tuple[Any, ...]
    shown = slice(None)  # The terms that are reported.
    keeps_fits = True

    def __init__(self, job: Job, data: Dataset, weight_type: str | None = None) -> None:
        """`data` has the rows that the members are made from."""
        request, design = job.request, data.design
        self.job, self.data = (
            job,
            data._replace(design=with_dense(design, better_dense(design)), table=None),
        )
        if data.weighted and not weight_type:
            weight_type = weight_kind(
                job.options.weight_type, totals(data.outcome), data.outcome.trials is not None
            )
        self.weight_type, self.cov = weight_type, request.covariance_kind(data, weight_type)
        self.method = request.method(data, weight_type, job.options.unnamed)
        self.notes: list[FitWarning] = []
        if request.firth or job.rescue:
            self.method.require_weight_type("a Firth fit")
        if self.keeps_fits:
            if not data.encoding.terms:
                raise ValueError(
                    "the model has no terms: X has no columns and there is no intercept"
                )
            if request.bounds is not None:
                Limits.of(request.bounds, data.encoding)
        try:
            if not np.isfinite(self.part().product(np.ones(design.size))).all():
                design.require_finite(data.encoding.terms)
        except BadRow as error:
            raise error.among(data.kept) from None

    @property
    def terms(self) -> tuple[str, ...]:
        return self.data.encoding.terms

    @property
    def suits_core(self) -> bool:
        request = self.job.request
        unusual = request.penalty_factor, request.bounds, request.start
        return (
            request.engine.kind == "cpp"
            and self.cov in (None, "model", UNSTATED)
            and request.solver == "newton"
            and not (request.firth or request.standardize or request.trace)
            and all(option is None for option in unusual)
        )

    @property
    def core_options(self) -> CoreOptions:
        request = self.job.request
        return CoreOptions(
            self.data.design.intercept,
            self.cov == "model",
            request.l1,
            request.l2,
            request.tol,
            request.most_iterations,
        )

    def part(self) -> Part:
        """On a kernel that the core takes, whatever the contrasts."""
        return Part(self.data.design, self.data.outcome, self.job.request.engine, recodes=False)

    def tile_length(self, bytes_each: int) -> int:
        """It only bounds memory, and never changes an answer."""
        return max(
            min(_TILE_BYTES // bytes_each, _MOST_IN_TILE), 2 * self.job.request.engine.threads
        )

    def tiles(self) -> Iterator[tuple[int, Any]]:
        """The count of members in each, and whatever makes them."""
        raise NotImplementedError

    def in_core(self, tile: Any, ledger: Ledger) -> None:
        raise NotImplementedError

    def member(self, tile: Any, k: int, ledger: Ledger) -> Dataset:
        """Its rows. This enters their count, for a member that will have no fit."""
        raise NotImplementedError

    def enter(self, ledger: Ledger, fields: tuple[Any, ...]) -> None:
        """From the kernels' order of terms to the model's."""
        found, design = Found(*fields), self.data.design
        if design.order is not None:
            order = design.order - (not design.intercept)
            found = found._replace(coef=found.coef[:, order], roots=found.roots[:, order])
        ledger.enter_found(found, self.weight_type == "frequency")

    def count(self, data: Dataset) -> float:
        sums = totals(data.outcome)
        return sums.copies if self.weight_type == "frequency" else sums.rows

    def run(self, bar: Progress) -> Fits:
        return self.collected([self.fitted(count, tile, bar) for count, tile in self.tiles()])

    def fitted(self, count: int, tile: Any, bar: Progress) -> Ledger:
        ledger = Ledger.blank(count, len(self.terms))
        if self.suits_core:
            self.in_core(tile, ledger)
        bar.advance(count - len(left := ledger.open))
        if left:
            with serial_blas():
                for k in left:
                    self._fit_alone(tile, k, ledger)
                    bar.advance()
        return ledger

    def collected(self, ledgers: list[Ledger], **fields: Any) -> Fits:
        data, request = self.data, self.job.request
        offset = data.named.get("offset", data.outcome.offset is not None)
        predictor = Predictor(
            data.encoding,
            np.zeros(len(data.encoding.terms)),
            (),
            None,
            offset,
            data.dropped is not None,
            request.placement,
        )
        shared = Shared(
            predictor if self.keeps_fits else None,
            data.classes,
            self.method,
            self.cov,
            data.dropped or 0,
            request.bounds is not None,
            **fields,
        )
        return Fits._of(self.keys, self.terms, ledgers, shared, self.notes)

    def _fit_alone(self, tile: Any, k: int, ledger: Ledger) -> None:
        job, has_errors = self.job, self.cov not in (None, UNSTATED)
        try:
            data = self.member(tile, k, ledger)
            problem = Problem(data, job.request.engine, self.weight_type, bounds=job.request.bounds)
            ledger.enter_fit(k, fit := self._fit(job.request, problem), self.shown, has_errors)
            if job.rescue and ledger.status[k] == Status.SEPARATED:
                ledger.status[k], ledger.coef[k], ledger.std_err[k] = (
                    Status.NOT_CONVERGED,
                    np.nan,
                    np.nan,
                )
                ledger.enter_fit(k, fit := self._fit(job.rescue, problem), self.shown, has_errors)
                ledger.status[k] = Status.FIRTH if fit.converged else Status.NOT_CONVERGED
        except OneClass, NoRows:
            ledger.status[k] = Status.ONE_CLASS
        except TooFewRows:
            ledger.status[k] = Status.ALIASED
        else:
            if self.keeps_fits:
                ledger.whole[k] = fit

    def _fit(self, request: Request, problem: Problem) -> Fit:
        try:
            return request.fit(problem, self.job.options.unnamed)
        except NoCovariance:
            outcome = problem.data.outcome._replace(cluster=None)
            problem.data = problem.data._replace(outcome=outcome, survey=None, group_names={})
            return replace(request, cov=None).fit(problem, self.job.options.unnamed)
