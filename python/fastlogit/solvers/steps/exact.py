"""Newton's step from the exact Hessian: of all the terms, or of a working set of them."""

import math

import numpy as np

from fastlogit.common import Array
from fastlogit.model.evaluator import sums_of_squares
from fastlogit.solvers.cholesky import Cholesky
from fastlogit.solvers.loop import Proposal, Step
from fastlogit.solvers.objective import Objective, Point, line_search
from fastlogit.solvers.steps.quadratic import Quadratic
from fastlogit.solvers.task import Run, Stop


def is_lopsided(diagonal: Array) -> bool:
    """Whether a term's curvature is so far above the intercept's that outlying rows may supply
    it."""
    return bool(diagonal.max() > 1e6 * diagonal[0])


class Exact(Step):
    name, needs_hessian = "Newton", True

    def propose(self, point: Point) -> Proposal:
        objective, settings, penalty = (
            self.objective,
            self.objective.settings,
            self.objective.penalty,
        )
        if not np.isfinite(point.hessian).all():
            return Proposal(None, trouble=Stop.NOT_FINITE)
        factor = self.factor = Cholesky(point.hessian)
        pivot, regular = factor.least_pivot, factor.regular
        if penalty.has_kinks:
            self.name = "proximal Newton"
            step, squared, pivot = Quadratic.of(factor, point.gradient).minimum(point, penalty)
            regular |= pivot > 1e-10  # The singular part may rest on its kinks.
        else:
            step = -factor.solve(point.gradient)
            squared = -float(point.gradient @ step)
        # A lasso's optimum need not be unique, so it may rest on a singular Hessian.
        is_lasso = penalty.l1 is not None
        if (
            not is_lasso
            and settings.pivot_floor > 0
            and not (regular and pivot > settings.pivot_floor)
        ):
            return Proposal(None, trouble=Stop.SINGULAR)
        if (
            factor.least_pivot < 1e-12
            and is_lopsided(point.hessian.diagonal())
            and objective.is_sum_over_rows
            and objective.rows.sample.family.has_least_squares
        ):
            self.name = "Newton with outlying rows apart"
            model, regular = Quadratic.with_outlying_rows_apart(objective, point.coef)
            step, squared, _ = model.minimum(point, penalty)

        decrement, move = objective.decrement(squared), objective.move_bound(step)
        # A step that moves no row by more than a small u leaves u / 2 of the decrement. Where
        # passes are dear, that spares the one that would confirm it.
        left = decrement * move / 2
        if regular and not settings.want_hessian and move < 0.02 and left <= settings.tol / 50:
            return Proposal(step, decrement, left, settled=True)
        return Proposal(step, decrement, decrement, exact=True, regular=regular or is_lasso)

    def advance(self, point: Point, proposal: Proposal, stretch: bool) -> Point | None:
        """Moving a row's log-odds by u changes its curvature by a factor of at most exp(u)."""
        objective = self.objective
        if objective.rows.known and not (stretch or objective.penalty.has_kinks):
            proposal = proposal._replace(step=self._bent(point, proposal.step))
        if stretch or objective.settings.want_hessian or objective.move_bound(proposal.step) > 0.01:
            return super().advance(point, proposal, stretch)
        if lower := line_search(objective, point, proposal.step, hessian=False):
            self.run.record(lower.coef, lower.value)
        return lower and lower._replace(hessian=point.hessian)

    def _bent(self, point: Point, step: Array) -> Array:
        """Chebyshev's correction, with the third derivative from the sample. It spares a pass."""
        objective, sample = self.objective, self.objective.rows.sample
        back, here, ahead = (sample.evaluate(point.coef + k * step).gradient for k in (-1, 0, 1))
        bend = (ahead + back - 2 * here) * (objective.total_weight / sample.weight / 2)
        bend[list(objective.penalty.held)] = 0
        change = self.factor.solve(bend)
        return step - change if math.hypot(*change) < math.hypot(*step) / 10 else step


class WorkingSet(Step):
    """The terms in use, and as many again of those that most want in. It passes the turn while
    they have over `most` coefficients."""

    name = "working set"

    def __init__(self, objective: Objective, run: Run, most: int) -> None:
        super().__init__(objective, run)
        self._most, self._squares = most, np.zeros(0)

    def propose(self, point: Point) -> Proposal | None:
        whole, penalty, part = self.objective, self.objective.penalty, self.objective.rows.sample
        if not len(self._squares):
            self._squares = (
                np.append(sums_of_squares(whole.rows), np.ones(part.family.own)) + 1e-300
            )
        pull = np.abs(penalty.subgradient(point.coef, point.gradient))
        pull *= pull > 1e-9 * (0 if penalty.l1 is None else penalty.l1)
        in_use = (point.coef != 0) | ~penalty.at_kink(point.coef)
        in_use, pull = (values.reshape(part.equations, -1).max(axis=0) for values in (in_use, pull))
        # Under a ridge, an empty column at zero is at its optimum.
        in_use &= (self._squares > 1e-300) | point.coef.reshape(part.equations, -1).any(axis=0)
        in_use[0] = True
        wanting = np.flatnonzero((pull > 0) & ~in_use)
        entering = wanting[np.argsort(-pull[wanting] / np.sqrt(self._squares[wanting]))]
        in_use[entering := entering[: max(int(in_use.sum()), 50)]] = True
        if (kept := np.tile(in_use, part.equations)).sum() > self._most:
            return None
        settings = whole.settings._replace(penalty=penalty.of(kept), pivot_floor=0)
        slots = in_use[: part.design.size]
        inner = Objective(
            whole.rows.map(lambda own: own.select(slots)), settings, whole.total_weight
        )
        found = Exact(inner, self.run).propose(inner.at(point.coef[kept], True))
        step = np.zeros(len(kept))
        step[kept] = found.step
        return found._replace(
            step=step, bound=found.bound if len(entering) == len(wanting) else math.inf
        )
