"""A data set on a back end, ready to be solved."""

from functools import cached_property
from typing import Any

import numpy as np

from fastlogit.backends import Engine
from fastlogit.backends.contract import Scaling
from fastlogit.common import Array, listing
from fastlogit.data.arrays import BadRow, TooFewRows
from fastlogit.data.dataset import Dataset
from fastlogit.data.design import MOST_TERMS, require_room_for_hessian
from fastlogit.data.fingerprint import Fingerprint, Trace
from fastlogit.data.outcome import Totals, require_every_class, totals, weight_kind
from fastlogit.data.sparse import better_dense, with_dense
from fastlogit.fitting.baseline import null_model
from fastlogit.fitting.bounded import find_bounded_optimum
from fastlogit.fitting.limits import Limits
from fastlogit.fitting.optimum import Optimum, find_optimum
from fastlogit.model.evaluator import Evaluator, Part
from fastlogit.solvers.minimize import minimize, needs_hessian
from fastlogit.solvers.penalty import Penalty
from fastlogit.solvers.task import Baseline, Settings, Solver, Stop


class Problem:
    def __init__(
        self,
        data: Dataset,
        engine: Engine,
        weight_type: str | None,
        scaling: Scaling | None = None,
        in_parts: tuple[Evaluator, Totals, Trace | None] | None = None,
        bounds: Any = None,
    ) -> None:
        """For data in parts, `data` is a sample of them."""
        if scaling is None and data.design.csr:
            data = data._replace(design=with_dense(data.design, better_dense(data.design)))
        part = Part(data.design, data.outcome, engine, scaling)
        if bounds is not None and part.family.has_reference:
            raise ValueError(
                "bounds do not apply with multinomial=True: what they allowed would depend on "
                "which class is the reference"
            )
        self.limits, self._bounds = (
            None if bounds is None else Limits.of(bounds, data.encoding),
            bounds,
        )
        if (
            self.limits
            and self.limits.of_first_term()
            and data.design.intercept
            and scaling is None
        ):
            if data.outcome.structure:
                raise ValueError("bounds name the intercept, which this model does not have")
            uncentred = engine.kernel(data.design._replace(intercept=False), None)
            part = Part(data.design, data.outcome, engine, (uncentred.centre, uncentred.scale))
        self.data = data
        self.rows: Evaluator
        self._trace: Trace | None
        self.rows, self.totals, self._trace = in_parts or (part, totals(data.outcome), data.trace)
        require_every_class(self.totals, data.classes)
        has_trials = data.outcome.trials is not None
        self.weight_type = (
            weight_kind(weight_type, self.totals, has_trials) if data.weighted else None
        )
        # The limits and the held coefficients, to which any strengths are added.
        lower, upper = self.limits.standard(part) if self.limits else (None, None)
        self.penalty = Penalty(None, None, lower, upper, part.held())
        # The coefficients to estimate, but for absorbed effects.
        self.size = part.size - len(self.penalty.held) - part.family.own * part.family.absorbs
        if self.size == 0 and not part.family.cancels_intercept:
            raise ValueError("the model has no terms: X has no columns and there is no intercept")
        self.baseline = null_model(self.rows, self.totals)

    @property
    def n_obs(self) -> float:
        count = self.totals.copies if self.weight_type == "frequency" else self.totals.rows
        return int(count) if count == int(count) else count

    @cached_property
    def fingerprint(self) -> Fingerprint:
        return (self._trace or Trace.of(self.data.outcome, whole=True)).fingerprint(self.totals)

    def repeated(self, counts: Any, fold: int) -> Problem:
        """With each row counted so often, in the same standard coordinates."""
        rows = self.rows.only(counts)
        part = rows.sample
        try:
            in_parts = (
                None if rows is part else (rows, rows.total(lambda own: totals(own.outcome)), None)
            )
            data = self.data._replace(outcome=part.outcome)
            return Problem(
                data, part.engine, self.weight_type, part.scaling, in_parts, self._bounds
            )
        except ValueError as error:
            raise ValueError(
                f"in the training rows of cv fold {fold}: {error}. "
                "Use folds that each train on every class"
            ) from None

    def solve(self, solver: Solver, settings: Settings, first: Solver | None = None) -> Optimum:
        """A `first` solver makes the first run."""
        design, penalty = self.data.design, settings.penalty
        terms = design.size - (not design.intercept or self.rows.sample.family.cancels_intercept)
        # A table of counts may have more terms than rows: the spare ones are then aliased.
        is_grouped = self.data.outcome.trials is not None or self.totals.saturated_loss > 0
        if not (penalty.shrinks or is_grouped) and terms > max(self.n_obs, self.totals.rows):
            raise TooFewRows(
                f"there are more terms ({terms:,}) than rows ({self.totals.rows:,}) in use, so the "
                "coefficients are not determined. Add a penalty, such as l2=1"
            )
        if self.size > MOST_TERMS and (solver is not minimize or needs_hessian(self.rows, penalty)):
            require_room_for_hessian(self.size)
        if penalty.shrinks:  # Nothing runs off. Only a plain ridge can follow a change of basis.
            floor = (
                0 if penalty.shared or penalty.has_kinks or self.data.outcome.structure else 1e-11
            )
            settings = settings._replace(pivot_floor=floor, suspect_below=0)
        return self._optimum(solver, self.rows, self.baseline, settings, first)

    def coefficients(self, optimum: Optimum) -> Array:
        """Finite, by term and in the user's units. With several equations, a row for each."""
        sample = self.rows.sample
        coef = sample.to_user(optimum.coef)
        if self.limits:
            return self.limits.exactly(coef, optimum, sample)
        return coef.reshape(sample.equations, -1) if sample.family.has_reference else coef

    def free_fit(self, factors: Array) -> Array:
        """The optimum with every penalised term as near zero as its limits allow. No penalty can
        repair the free terms, so they must have a finite, unique one."""
        free, sample, penalty = factors == 0, self.rows.sample, self.penalty
        coef = penalty.clip(self.baseline.coef)
        if free.all() or (
            free.sum() == 1 and (coef is self.baseline.coef or (coef == self.baseline.coef).all())
        ):
            return sample.centred(coef)
        if penalty.lower is not None:
            moving = sample.for_all(free, True)
            lower, upper = (
                np.where(moving, limit, coef) for limit in (penalty.lower, penalty.upper)
            )
            penalty, free = (
                penalty._replace(lower=lower, upper=upper),
                free | (coef != 0)[: len(free)],
            )
        rows, inside = (
            self.rows.map(lambda part: part.select(free)),
            sample.for_all(free, True),
        )
        require_room_for_hessian(int(free.sum()) * sample.equations)
        baseline = self.baseline._replace(coef=self.baseline.coef[inside])
        optimum = self._optimum(minimize, rows, baseline, Settings(penalty=penalty.of(inside)))
        if optimum.aliased or optimum.boundaries or not optimum.converged:
            slots = np.flatnonzero(free)[list(optimum.basis.null) or slice(1, None)]
            order = np.arange(len(free))[sample.design.slots]
            names = listing(np.array(self.data.encoding.terms)[np.isin(order, slots)])
            fault = "are collinear" if optimum.aliased else "separate the classes"
            raise ValueError(f"terms with a penalty_factor of 0 {fault}: {names}. Penalise them")
        coef = np.zeros(len(inside))
        coef[inside] = optimum.coef
        return sample.centred(coef)

    def _optimum(
        self,
        solver: Solver,
        rows: Evaluator,
        null: Baseline,
        settings: Settings,
        first: Solver | None = None,
    ) -> Optimum:
        find = find_optimum if settings.penalty.lower is None else find_bounded_optimum
        optimum = find(solver, rows, null, settings, first)
        self.require_finite(optimum.solution.stop != Stop.NOT_FINITE)
        return optimum

    def require_finite(self, sums_are_finite: bool) -> None:
        if not sums_are_finite:
            terms = self.data.encoding.terms
            try:
                self.rows.total(lambda part: part.design.require_finite(terms))  # type: ignore[func-returns-value]
            except BadRow as error:
                raise error.among(self.data.kept) from None
            raise ValueError("X has values so far from the rest that their squares overflow")
