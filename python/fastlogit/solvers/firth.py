"""Firth's bias reduction: the likelihood times Jeffreys' prior, sqrt(det X'WX).

Its gradient is that of plain logistic regression after adding to each row half an event and half a
non-event, weighted by its leverage. The Hessian of those rows is an upper bound on the true one,
and mostly a close one.
"""

import math
import operator
from collections import deque
from functools import partial

import numpy as np

from fastlogit.backends.blas import serial_blas
from fastlogit.common import Array, add
from fastlogit.model.evaluator import Evaluator, Part, Sums, evaluate
from fastlogit.solvers.cholesky import Cholesky
from fastlogit.solvers.loop import Proposal, descend
from fastlogit.solvers.minimize import minimize
from fastlogit.solvers.objective import Objective, Point
from fastlogit.solvers.penalty import Penalty
from fastlogit.solvers.steps.exact import Exact
from fastlogit.solvers.task import Baseline, Run, Settings, Solution, Stop

_SLOW = 12  # Iterations. By then, the bound is known to be a poor one.
# A variance of a row's log-odds. In thousands of small fits, second maxima came only above 20.
_VAGUE = 4
_MOST_PAIRED = 1000  # Rows, of the highest leverage.


class FirthObjective(Objective):
    """`unit` is the weight of one observation, which sets the strength of the prior."""

    is_sum_over_rows = False

    def __init__(
        self, rows: Evaluator, settings: Settings, total_weight: float, unit: float = 1
    ) -> None:
        super().__init__(rows, settings, total_weight)
        self.unit = unit
        # At the last point: the inverse information, and the largest variance of a row's log-odds.
        self.inverse, self.vaguest = np.zeros(0), math.inf

    def sums(self, coef: Array, hessian: bool) -> Sums:
        loss, gradient, information = evaluate(self.rows, coef, True)
        self.penalty.add_to(information, self.total_weight)
        if not np.isfinite(information).all():
            return Sums(math.nan, gradient, information)
        if not (factor := Cholesky(information)).regular:  # The prior is zero there.
            return Sums(math.inf, gradient, information)
        self.inverse = factor.inverse()
        self.inverse[list(self.penalty.held)] = 0
        (pull, curvature), self.vaguest = self.rows.total(
            partial(_prior_sums, coef, self.unit * self.inverse, hessian),
            lambda a, b: (add(a[0], b[0]), max(a[1], b[1])),
        )
        prior = self.unit * factor.log_determinant() / 2
        return Sums(loss - prior, gradient + pull, information + curvature)

    def excess_curvature(self, coef: Array) -> Array:
        """Of the bound over the true Hessian: the sum of H_il^2 (a_i - a_l)(a_i - a_l)' / 4 over
        pairs of rows, where H is the hat matrix and a = (1 - 2p) x."""
        inverse = self.inverse

        def influential(part: Part) -> list[Array]:
            p = part.probabilities(coef)
            weights = p * (1 - p) * part.weights
            leverage = weights * part.kernel.quadratic_forms(inverse)
            rows = np.sort(np.argsort(-leverage)[:_MOST_PAIRED])
            return [
                np.column_stack([leverage[rows], weights[rows], p[rows], part.take(rows).matrix()])
            ]

        found = np.vstack(self.rows.total(influential, operator.iadd))
        found = found[np.argsort(-found[:, 0])[:_MOST_PAIRED]]
        (_, weights, p), X = found.T[:3], found[:, 3:]
        X[:, list(self.penalty.held)] = 0
        squares, A = (X @ inverse @ X.T) ** 2 * weights * weights[:, None], X * (1 - 2 * p)[:, None]
        return np.asarray(self.unit * A.T @ (squares.sum(axis=1)[:, None] * A - squares @ A) / 2)


def _prior_sums(
    coef: Array, inverse: Array, hessian: bool, part: Part
) -> tuple[tuple[Array, Array | float], float]:
    """The gradient and curvature of the added half rows. Slight curvature is not worth a pass."""
    leverage = part.kernel.quadratic_forms(inverse)
    vaguest = leverage.max(initial=0)
    p = part.probabilities(coef)
    variance = p * (1 - p)
    leverage *= variance
    if part.outcome.weights is not None:
        leverage *= part.outcome.weights
    worth_it = hessian and leverage.max(initial=0) > 0.05
    p -= 0.5
    p *= leverage
    return (part.kernel.transposed(p), part.gram(variance * leverage) if worth_it else 0.0), vaguest


class _Corrected(Exact):
    """Newton's step from the bound, with BFGS updates or, where those are slow, the true
    Hessian."""

    objective: FirthObjective

    def __init__(self, objective: FirthObjective, run: Run) -> None:
        super().__init__(objective, run)
        self._secants: deque[tuple[Array, Array]] = deque(maxlen=4)

    def advance(self, point: Point, proposal: Proposal, stretch: bool) -> Point | None:
        if not (lower := super().advance(point, proposal, stretch)):
            return None
        hessian = lower.hessian
        if len(self.run.objectives) > _SLOW:
            # The objective is not convex. Where it curves down, the size of that curvature serves.
            root = Cholesky(hessian).root()
            white = np.linalg.solve(
                root.T, np.linalg.solve(root.T, self.objective.excess_curvature(lower.coef)).T
            )
            shares, directions = np.linalg.eigh(white)
            root = np.sqrt(np.maximum(np.abs(1 - shares), 1e-3))[:, None] * directions.T @ root
            return lower._replace(hessian=root.T @ root)
        self._secants.append((lower.coef - point.coef, lower.gradient - point.gradient))
        for step, change in self._secants if np.abs(self._secants[0][0]).max() < 0.3 else ():
            pull = hessian @ step
            if step @ change > 1e-3 * (step @ pull) > 0:
                hessian += np.outer(change, change / (step @ change)) - np.outer(
                    pull, pull / (step @ pull)
                )
        return lower


def firth(rows: Evaluator, baseline: Baseline, settings: Settings, unit: float = 1) -> Solution:
    # Asking for the Hessian tightens the test on the last step, as linear convergence needs.
    settings = settings._replace(suspect_below=0, want_hessian=True)
    objective = FirthObjective(rows, settings, baseline.total_weight, unit)

    def descent_from(start: Array) -> Solution:
        run, point = Run(settings), objective.at(settings.penalty.clip(start), hessian=True)
        run.record(point.coef, point.value)
        if point.value == math.inf:
            return run.stop(Stop.SINGULAR, point.coef, point.value)
        return descend(objective, [_Corrected(objective, run)], point, run)

    with np.errstate(all="ignore"), serial_blas():
        start = settings.start
        start = _ridge_fit(rows, baseline, settings.penalty, unit) if start is None else start
        best = descent_from(start)
        failed = best.stop not in (Stop.CONVERGED, Stop.ITERATIONS)
        # Where the data leave some row's log-odds vague, the prior can make a second maximum.
        if start.any() and (failed or objective.vaguest > _VAGUE):
            other = descent_from(0 * start)
            better = other.stop == Stop.CONVERGED and other.loss < best.loss - 1e-9 * abs(best.loss)
            best = other if failed or better else best
    loss, _, information = evaluate(rows, best.coef, True)
    is_stuck = best.stop == Stop.FLAT or (best.stop == Stop.SINGULAR and not settings.pivot_floor)
    stop = Stop.STALLED if is_stuck else best.stop
    return best._replace(stop=stop, loss=loss, hessian=information)


def _ridge_fit(rows: Evaluator, baseline: Baseline, limits: Penalty, unit: float) -> Array:
    """A slight ridge is quick to fit, and keeps separated terms near where the prior will."""
    ridge = np.full(len(baseline.coef), 0.1 * unit)
    ridge[0] = 0
    settings = Settings(penalty=limits._replace(l2=ridge), pivot_floor=0, suspect_below=0)
    return minimize(rows, baseline, settings).coef
