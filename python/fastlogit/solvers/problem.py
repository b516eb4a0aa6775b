"""A data set on a back end, ready to be solved."""

from functools import cached_property

import numpy as np

from fastlogit.backends import Engine
from fastlogit.backends.contract import Scaling
from fastlogit.common import Array, listing
from fastlogit.data.arrays import BadRow
from fastlogit.data.dataset import Dataset
from fastlogit.data.design import require_room_for_hessian
from fastlogit.data.fingerprint import Fingerprint, Trace
from fastlogit.data.outcome import Totals, require_every_class, totals, weight_kind
from fastlogit.data.sparse import better_dense, with_dense
from fastlogit.solvers.baseline import null_model
from fastlogit.solvers.costs import hessians_are_dear, is_wide
from fastlogit.solvers.limited_memory import head_start
from fastlogit.solvers.newton import newton
from fastlogit.solvers.optimum import Optimum
from fastlogit.solvers.proximal import Proximal
from fastlogit.solvers.rows import Part, Rows
from fastlogit.solvers.task import Settings, Solver, Stop
from fastlogit.solvers.wide import HessianFree


class Problem:
    def __init__(
        self,
        data: Dataset,
        engine: Engine,
        weight_type: str | None,
        scaling: Scaling | None = None,
        in_parts: tuple[Rows, Totals, Trace] | None = None,
    ) -> None:
        """For data in parts, `data` is a sample of them."""
        if scaling is None and data.design.csr:
            data = data._replace(design=with_dense(data.design, better_dense(data.design)))
        part = Part(data.design, data.outcome, engine, scaling)
        self.data = data
        self.rows: Rows
        self._trace: Trace | None
        self.rows, self.totals, self._trace = in_parts or (part, totals(data.outcome), None)
        require_every_class(self.totals, data.classes)
        has_trials = data.outcome.trials is not None
        self.weight_type = (
            weight_kind(weight_type, self.totals, has_trials) if data.weighted else None
        )
        self.held = _held(part)
        self.size = part.size - len(self.held)  # Coefficients to estimate.
        if self.size == 0:
            raise ValueError("the model has no terms: X has no columns and there is no intercept")
        self.baseline = null_model(self.rows, self.totals)
        self._hessian_free = HessianFree()  # It remembers its last fit.

    @property
    def n_obs(self) -> float:
        count = self.totals.copies if self.weight_type == "frequency" else self.totals.rows
        return int(count) if count == int(count) else count

    @cached_property
    def fingerprint(self) -> Fingerprint:
        return (self._trace or Trace.of(self.data.outcome, whole=True)).fingerprint(self.totals)

    def repeated(self, counts: Array, fold: int) -> Problem:
        """With each row counted so often, in the same standard coordinates."""
        part = self.rows.sample
        try:
            return Problem(
                self.data._replace(outcome=part.only(counts).outcome),
                part.engine,
                self.weight_type,
                part.scaling,
            )
        except ValueError as error:
            raise ValueError(
                f"in the training rows of cv fold {fold}: {error}. "
                "Use folds that each train on every class"
            ) from None

    def solve(self, solver: Solver, settings: Settings) -> Optimum:
        """Newton's method picks the way to its step here."""
        sample = self.rows.sample
        baseline = self.baseline
        penalised = settings.l2 is not None
        terms = sample.design.size - (not sample.design.intercept)
        # A table of counts may have more terms than rows: the spare ones are then aliased.
        is_grouped = self.data.outcome.trials is not None or self.totals.saturated_loss > 0
        if not (penalised or is_grouped) and terms > max(self.n_obs, self.totals.rows):
            raise ValueError(
                f"there are more terms ({terms:,}) than rows ({self.totals.rows:,}), so the "
                "coefficients are not determined. Add a penalty, such as l2=1"
            )
        is_newton = solver is newton or isinstance(solver, Proximal)
        if is_newton and penalised and sample is self.rows and is_wide(self.rows.sample):
            solver = self._hessian_free
        else:
            require_room_for_hessian(self.size)
            solver = Proximal() if solver is newton and settings.l1 is not None else solver
        if settings.gauge is not None:
            baseline = baseline._replace(coef=sample.centred(baseline.coef))
            if settings.start is not None and settings.l1 is None:
                settings = settings._replace(start=sample.centred(settings.start))
        dear = solver is newton and sample is self.rows and hessians_are_dear(self.rows.sample)
        optimum = Optimum(solver, self.rows, baseline, settings, head_start if dear else None)
        self.require_finite(optimum.summary.stop != Stop.NOT_FINITE)
        return optimum

    def free_fit(self, factors: Array) -> Array:
        """The optimum with every penalised term at zero. No penalty can repair the free terms, so
        they must have a finite, unique one."""
        free, sample = factors == 0, self.rows.sample
        if free.sum() == 1 or free.all():
            return sample.centred(self.baseline.coef)
        rows = self.rows.map(lambda part: part.select(free))
        inside = np.tile(free, sample.blocks)
        require_room_for_hessian(int(inside.sum()))
        baseline = self.baseline._replace(coef=self.baseline.coef[inside])
        optimum = Optimum(newton, rows, baseline, Settings(held=_held(rows.sample)))
        self.require_finite(optimum.summary.stop != Stop.NOT_FINITE)
        if optimum.basis.null or optimum.summary.stop != Stop.CONVERGED:
            slots = np.flatnonzero(free)[list(optimum.basis.null) or slice(1, None)]
            order = np.arange(len(free))[sample.design.slots]
            names = listing(np.array(self.data.encoding.terms)[np.isin(order, slots)])
            fault = "are collinear" if optimum.aliased else "separate the classes"
            raise ValueError(f"terms with a penalty_factor of 0 {fault}: {names}. Penalise them")
        coef = np.zeros(len(inside))
        coef[inside] = optimum.coef
        return sample.centred(coef)

    def require_finite(self, sums_are_finite: bool) -> None:
        if not sums_are_finite:
            terms = self.data.encoding.terms
            try:
                self.rows.total(lambda part: part.design.require_finite(terms))  # type: ignore[func-returns-value]
            except BadRow as error:
                raise error.among(self.data.kept) from None
            raise ValueError("X has values so far from the rest that their squares overflow")


def _held(part: Part) -> tuple[int, ...]:
    """The slot of an absent intercept, and with several classes the block of the reference."""
    return tuple(sorted({*part.absent_intercepts, *range(part.design.size * (part.blocks > 1))}))
