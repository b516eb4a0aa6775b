"""Profile-likelihood intervals: where the best loss, with one coefficient pinned, is z^2 / 2 above
the optimum's."""

import math

import numpy as np

from fastlogit.backends.blas import serial_blas
from fastlogit.common import Array
from fastlogit.fitting.basis import Basis, find_basis
from fastlogit.fitting.optimum import Optimum
from fastlogit.fitting.problem import Problem
from fastlogit.solvers.cholesky import Cholesky
from fastlogit.solvers.firth import FirthObjective
from fastlogit.solvers.objective import Objective, Point, line_search
from fastlogit.solvers.penalty import Penalty
from fastlogit.solvers.task import Settings


@serial_blas()
def profile_intervals(
    problem: Problem, optimum: Optimum, coef: Array, z: float, firth: bool
) -> Array:
    """Terms by 2. `coef` is as reported: NaN and infinite entries mark the special terms."""
    bounds = np.full((len(coef), 2), np.nan)
    with np.errstate(all="ignore"):
        objective, terms = _objective(problem, optimum.basis, firth)
        best = objective.at(optimum.solution.coef, hessian=True)
        hessian = Cholesky(best.hessian)
        for j in np.flatnonzero(np.isfinite(coef)):
            reach = z * math.sqrt(terms[j] @ hessian.solve(terms[j]))
            bounds[j] = [
                s * _bound(objective, best, best.value, s * terms[j], reach, z) for s in (-1, 1)
            ]
        if optimum.boundaries:
            _separated_bounds(problem, optimum, coef, best.value, z, bounds)
    return bounds


def _objective(problem: Problem, basis: Basis, firth: bool) -> tuple[Objective, Array]:
    """The loss, and each term's coefficient as a linear function of the loss's coordinates."""
    kind = FirthObjective if firth else Objective
    terms = problem.rows.sample.to_user(basis.to_source(np.eye(len(basis.rows.sample.scaling[0]))))
    terms[:, list(basis.held)] = 0
    return kind(
        basis.rows, Settings(penalty=Penalty(held=basis.held)), problem.totals.weight
    ), terms


def _separated_bounds(
    problem: Problem, optimum: Optimum, coef: Array, lowest: float, z: float, bounds: Array
) -> None:
    """A separated term is bounded on one side at most. The search comes in from far out."""
    sample = problem.rows.sample
    basis = find_basis(problem.rows, (*problem.penalty.held, *optimum.aliased))
    objective, terms = _objective(problem, basis, firth=False)
    far = objective.at(basis.from_source(optimum.far_along(10)), hessian=True)
    aliased = np.isin(np.arange(sample.design.size)[sample.design.slots], optimum.aliased)
    bounds[~np.isfinite(coef) & ~aliased] = -np.inf, np.inf
    for j in np.flatnonzero(np.isinf(coef)):
        side = -np.sign(coef[j])
        reach = 5 * abs(sample.to_user(optimum.direction)[j])
        bounds[j, int(side > 0)] = side * _bound(objective, far, lowest, side * terms[j], reach, z)


def _bound(
    objective: Objective, point: Point, lowest: float, term: Array, reach: float, z: float
) -> float:
    """The largest value of `term @ coef` in the interval, by Newton's method on the square root of
    the excess loss, which is nearly linear in it."""
    origin = low = float(term @ point.coef)
    high, value = math.inf, origin + reach
    for _ in range(60):
        point, loss, slope = _pinned(objective, point, term, value, lowest + z * z / 2)
        root = math.sqrt(2 * max(loss - lowest, 0))
        low, high = (value, high) if root < z else (low, value)
        guess = value + (z - root) * root / slope if slope > 0 and root > 0 else math.inf
        if abs(root - z) < 1e-5:
            return guess
        if high < math.inf:
            value = guess if low < guess < high else (low + high) / 2
        elif (value := min(guess, origin + 2 * (value - origin))) > origin + 1000 * reach:
            return math.inf
    return math.nan


def _pinned(
    objective: Objective, point: Point, term: Array, value: float, goal: float
) -> tuple[Point, float, float]:
    """Minimises with `term @ coef` held at `value`, just well enough to tell the loss from `goal`.
    Also gives that loss and its slope in `value`."""
    along = Cholesky(point.hessian).solve(term)
    point = objective.at(point.coef + along * (value - term @ point.coef) / (term @ along), True)
    for _ in range(100):
        hessian = Cholesky(point.hessian)
        along, free = hessian.solve(term), hessian.solve(point.gradient)
        slope = float(term @ free / (term @ along))
        step = slope * along - free
        gain = -float(point.gradient @ step) / 2
        if gain < min(1e-3, 1e-3 * abs(point.value - goal)) + 1e-11:
            return (
                point._replace(coef=point.coef + step, gradient=slope * term),
                point.value - gain,
                slope,
            )
        if (lower := line_search(objective, point, step, stretch=False)) is None:
            break
        point = lower
    return point, point.value, slope
