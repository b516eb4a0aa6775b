"""Solvers that step by gradients alone: gradient descent, BFGS and L-BFGS.

Raw columns would defeat them, so they work on whitened ones: coordinates in which the Hessian at
the start is the identity. A small gradient proves little, so when a solver seems to have arrived,
Newton's tests judge the point; if they disagree it goes on, whitened by the Hessian found there.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
lazy from scipy.optimize import minimize

from fastlogit.backends.blas import serial_blas
from fastlogit.common import Array
from fastlogit.model.evaluator import Evaluator, thinned
from fastlogit.solvers.cholesky import Cholesky
from fastlogit.solvers.loop import Proposal, descend, first_point
from fastlogit.solvers.minimize import sample_start
from fastlogit.solvers.objective import Objective, Point
from fastlogit.solvers.steps.exact import Exact
from fastlogit.solvers.task import Baseline, Run, Settings, Solution

# A round ends after this many iterations, so that separated classes are noticed.
_ROUND = 200


class Whitened:
    """The mean loss as a function of whitened coefficients, for one round of a method."""

    def __init__(self, objective: Objective, origin: Point, hessian: Cholesky, run: Run) -> None:
        self._objective, self._origin, self._hessian, self._run = objective, origin, hessian, run
        self._root_weight = math.sqrt(objective.total_weight)
        self.start = np.zeros(len(origin.coef))
        self._latest, self.reached = (self.start, origin), origin
        self._goal = min(
            objective.settings.tol / 2, float(np.linalg.norm(self(self.start)[1])) / 100
        )
        self._left = _ROUND

    def __call__(self, x: Array) -> tuple[float, Array]:
        if not np.array_equal(x, self._latest[0]):
            coef = self._origin.coef + self._root_weight * self._hessian.from_white(x)
            self._latest = x.copy(), self._objective.at(coef)
        point = self._latest[1]
        loss = point.value / self._objective.total_weight if point.finite else math.inf
        return loss, self._hessian.to_white(point.gradient) / self._root_weight

    def accept(self, x: Array) -> None:
        """Records an iteration, and ends the round as SciPy expects a callback to."""
        size = np.linalg.norm(self(x)[1])
        self.reached, self._left = self._latest[1], self._left - 1
        self._run.record(self.reached.coef, self.reached.value)
        if size <= self._goal or self._run.exhausted or not self._left:
            raise StopIteration


def gradient_descent(loss: Whitened) -> None:
    """Barzilai and Borwein's step sizes, halved until the loss falls."""
    x, rate = loss.start, 1.0
    value, gradient = loss(x)
    while rate > 1e-30:
        step = -rate * gradient
        next_value, next_gradient = loss(x + step)
        # A slope that is still downhill proves a descent too small to show in the loss.
        if not (next_value < value or (next_value < math.inf and next_gradient @ step <= 0)):
            rate /= 2
            continue
        change = next_gradient - gradient
        x, value, gradient = x + step, next_value, next_gradient
        loss.accept(x)
        rate = step @ change / (change @ change) if step @ change > 0 else 2 * rate


def _scipy_method(name: str, options: dict[str, Any], loss: Whitened) -> None:
    minimize(loss, loss.start, jac=True, method=name, callback=loss.accept, options=options)


type Round = Callable[[Whitened], None]
ROUNDS: dict[str, tuple[str, Round]] = {
    "gradient": ("gradient descent", gradient_descent),
    "bfgs": ("BFGS", partial(_scipy_method, "BFGS", {"gtol": 0})),
    "lbfgs": ("L-BFGS", partial(_scipy_method, "L-BFGS-B", {"gtol": 0, "ftol": 0})),
}


class Classic(Exact):
    """Newton's proposal judges each point, and a round of the method leaves it."""

    def __init__(self, objective: Objective, run: Run, method: str) -> None:
        super().__init__(objective, run)
        self.name, self._round = ROUNDS[method]

    def one_round(self, point: Point, factor: Cholesky) -> Point:
        loss = Whitened(self.objective, point, factor, self.run)
        with suppress(StopIteration):
            self._round(loss)
        return loss.reached

    def advance(self, point: Point, proposal: Proposal, stretch: bool) -> Point | None:
        # Gradients cannot cross a tail that only curvature reveals, nor work below rounding error.
        if stretch or (reached := self.one_round(point, self.factor)) is point:
            return super().advance(point, proposal, stretch)
        return self.objective.at(reached.coef, hessian=True)


def classic(method: str, rows: Evaluator, baseline: Baseline, settings: Settings) -> Solution:
    objective, run = Objective(rows, settings, baseline.total_weight), Run(settings)
    step = Classic(objective, run, method)
    with np.errstate(all="ignore"), serial_blas():
        sampled = sample_start(objective, baseline, partial(classic, method))
        point = first_point(objective, baseline, run, False, sampled)
        if sampled is not None and point.finite and not run.exhausted:
            rough = _sample_hessian(objective, point)
            point = step.one_round(point, rough) if rough.least_pivot > 1e-4 else point
        return descend(objective, [step], objective.at(point.coef, hessian=True), run)


def _sample_hessian(objective: Objective, point: Point) -> Cholesky:
    """Good enough to whiten by, and far cheaper than the whole."""
    sample = thinned(objective.rows)
    hessian = sample.evaluate(point.coef, True).hessian * (objective.total_weight / sample.weight)
    objective.penalty.add_to(hessian, objective.total_weight)
    return Cholesky(hessian)
