"""Newton's method for more terms than a Hessian can hold.

Steps come from conjugate gradients on Hessian-vector products. Under an l1 penalty they keep to the
terms that are nonzero or want to be, and stop at zero. While those are few, they are solved for
directly as a problem of their own. Either way the test is on the gradient of all the terms.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastlogit.backends.blas import serial_blas
from fastlogit.common import Array
from fastlogit.solvers.newton import first_point
from fastlogit.solvers.objective import Objective, Point
from fastlogit.solvers.proximal import Proximal
from fastlogit.solvers.rows import Part, Rows
from fastlogit.solvers.task import Baseline, Run, Settings, Stop, Summary

_SMALL_WORKING_SET = 1000
_MOST_PRODUCTS = 1000  # For one step.
_ROUNDS = 4


def is_wide(part: Part) -> bool:
    """Whether factoring the Hessian would cost more than some hundred passes."""
    return part.size > 2000 or part.size**2 > max(500**2, 1000 * part.design.rows)


class _Lasso(Objective):
    """The gradient is the smallest subgradient."""

    def penalty(self, coef: Array) -> float:
        l1 = self.settings.l1
        return super().penalty(coef) + (0.0 if l1 is None else float(l1 @ np.abs(coef)))

    def at(self, coef: Array, hessian: bool = False) -> Point:
        point, l1 = super().at(coef), self.settings.l1
        if l1 is None:
            return point
        pull = np.where(coef == 0, -np.clip(point.gradient, -l1, l1), l1 * np.sign(coef))
        return point._replace(gradient=point.gradient + pull)


def hessian_free(rows: Rows, baseline: Baseline, settings: Settings) -> Summary:
    assert isinstance(rows, Part)
    objective = _Lasso(rows, settings, baseline.total_weight)
    run = Run(settings)

    def stop(reason: Stop) -> Summary:
        return run.stop(reason, point.coef, point.loss - objective.penalty(point.coef))

    with np.errstate(all="ignore"), serial_blas():
        point = first_point(objective, baseline, run, hessian=False)
        diagonal = None
        decrement = math.inf
        solved: Array | None = None  # The working set, when `point` is its optimum.
        while True:
            if not point.finite:
                return stop(Stop.NOT_FINITE)
            if solved is not None and _only_rounding(point.gradient, settings, ~solved):
                return stop(Stop.CONVERGED)
            if run.exhausted:
                return stop(Stop.ITERATIONS)
            curvature = rows.curvature(point.coef)
            if diagonal is None or decrement > 0.02:
                diagonal = np.maximum(curvature.diagonal() + objective.diagonal(), 1e-300)
            if (slots := _working_slots(rows, point, diagonal, settings)) is not None:
                solved = np.tile(slots, rows.blocks)
                reason, coef = _solve_within(rows, baseline, settings, point.coef, slots)
                point = objective.at(coef)
                if reason != Stop.CONVERGED:
                    return stop(Stop(reason))
            else:
                solved = None
                step = _step(objective, point, curvature.product, diagonal)
                decrement = objective.decrement(point, step)
                if (lower := _projected_search(objective, point, step)) is None:
                    return stop(Stop.CONVERGED if decrement <= settings.tol else Stop.STALLED)
                point = lower
            run.record(point.coef, point.loss)
            # Truncated steps understate the decrement, so the gradient has to agree.
            if (
                solved is None
                and max(decrement / 10, _size(objective, point, diagonal)) <= settings.tol
            ):
                return stop(Stop.CONVERGED)


def _size(objective: Objective, point: Point, diagonal: Array) -> float:
    return objective.decrement(point, -point.gradient / diagonal)


def _only_rounding(gradient: Array, settings: Settings, outside: Array) -> bool:
    return settings.l1 is not None and bool((np.abs(gradient) <= 1e-9 * settings.l1)[outside].all())


def _step(
    objective: Objective, point: Point, product: Callable[[Array], Array], diagonal: Array
) -> Array:
    from scipy.sparse.linalg import LinearOperator, cg

    settings = objective.settings
    size = _size(objective, point, diagonal)
    scale = diagonal**-0.5  # Jacobi's preconditioner, as a change of units.
    scale[list(settings.held)] = 0
    damping = 0.0
    if settings.l1 is not None:
        scale[(point.coef == 0) & (point.gradient == 0) & (settings.l1 > 0)] = 0
        damping = min(size, 0.1)  # There may be more free terms than the rows can tell apart.

    def times(v: Array) -> Array:
        return np.asarray(scale * (product(scale * v) + objective.pull(scale * v)) + damping * v)

    # Solve only as well as the quadratic model deserves, and no better than `tol` needs.
    accuracy = min(max(min(math.sqrt(size), 0.25), 0.3 * settings.tol / (size or 1)), 0.25)
    operator = LinearOperator((len(scale), len(scale)), times, dtype=float)
    goal, step = -scale * point.gradient, np.zeros(len(scale))
    enough = accuracy * float(np.linalg.norm(goal))
    for _ in range(_ROUNDS):
        step += scale * cg(operator, goal, rtol=0, atol=enough, maxiter=_MOST_PRODUCTS)[0]
        # Terms that would cross zero stop there, and the others adjust to that.
        crossing = (point.coef + step) * _sides(point, settings) < 0
        if not crossing.any():
            break
        step[crossing], scale[crossing] = -point.coef[crossing], 0
        goal = -scale * (point.gradient + product(step) + objective.pull(step))
    return step if point.gradient @ step < 0 else -point.gradient / diagonal


def _sides(point: Point, settings: Settings) -> Any:
    """The sign that each coefficient under an l1 penalty may have after a step."""
    if settings.l1 is None:
        return 0
    return (settings.l1 > 0) * np.sign(np.where(point.coef == 0, -point.gradient, point.coef))


def _projected_search(objective: Objective, point: Point, step: Array) -> Point | None:
    """Halves the step until it descends. A penalised coefficient stops at zero."""
    side = _sides(point, objective.settings)
    for halvings in range(40):
        coef = point.coef + step / 2**halvings
        coef[coef * side < 0] = 0
        lower = objective.at(coef)
        if (
            lower.finite
            and lower.loss <= point.loss + 1e-4 * point.gradient @ (coef - point.coef) + point.noise
        ):
            return lower
    return None


def _working_slots(part: Part, point: Point, diagonal: Array, settings: Settings) -> Array | None:
    """The slots in use and as many again of those that most want in, unless that is too many."""
    if settings.l1 is None:
        return None
    used = ((point.coef != 0) | (settings.l1 == 0)).reshape(part.blocks, -1).any(axis=0)
    urge = (point.gradient**2 / diagonal).reshape(part.blocks, -1).max(axis=0) * ~used
    wanting = int(np.count_nonzero(urge))
    most = _SMALL_WORKING_SET // part.blocks
    entering = min(wanting, max(int(used.sum()), 100 // part.blocks, 1))
    # With many rows, so many candidates will not come down to a few.
    if used.sum() + entering > most or min(wanting, part.design.rows / 10) > 3 * most:
        return None
    used[np.argsort(-urge)[:entering]] = True
    return used


def _solve_within(
    part: Part, baseline: Baseline, settings: Settings, coef: Array, slots: Array
) -> tuple[int, Array]:
    inside = np.tile(slots, part.blocks)
    narrow = settings._replace(
        start=coef[inside],
        l1=None if settings.l1 is None else settings.l1[inside],
        l2=None if settings.l2 is None else settings.l2[inside],
        gauge=None if settings.gauge is None else settings.gauge[slots],
        held=tuple(np.flatnonzero(np.isin(np.flatnonzero(inside), settings.held)).tolist()),
        max_iter=100,
        watch=None,
    )
    summary = Proximal()(
        part.select(slots), baseline._replace(coef=coef[inside], loss=math.inf), narrow
    )
    coef = np.zeros(len(coef))
    coef[inside] = summary.coef
    return summary.stop, coef
