"""Penalised fits of more terms than a Hessian can hold.

A ridge starts with L-BFGS. Otherwise, or when that is slow, Newton's steps come from conjugate
gradients. Under an l1 penalty they keep to the terms that are nonzero or want to be, and stop at
zero; while those are few, they are solved for directly. The test is on every term's gradient.
"""

import math

import numpy as np

from fastlogit.backends.blas import serial_blas
from fastlogit.common import Array
from fastlogit.solvers.conjugate import allowed_signs, conjugate_step
from fastlogit.solvers.costs import LARGEST_DIRECT, direct_size
from fastlogit.solvers.limited_memory import limited_memory
from fastlogit.solvers.newton import first_point, newton
from fastlogit.solvers.objective import Objective, Point
from fastlogit.solvers.preconditioner import Preconditioner
from fastlogit.solvers.proximal import Proximal
from fastlogit.solvers.row_space import row_space_start
from fastlogit.solvers.rows import Part, Rows
from fastlogit.solvers.task import Baseline, Run, Settings, Stop, Summary
from fastlogit.solvers.working_set import solve_within, used_slots, working_slots

# After this many steps, or products in one, the problem is hard and a Hessian pays after all.
_MANY_STEPS, _MANY_PRODUCTS = 20, 100
_LARGEST_BLOCK = 200  # Of dense terms that are whitened.


class _Lasso(Objective):
    """The gradient is the smallest subgradient."""

    def at(self, coef: Array, hessian: bool = False) -> Point:
        point, l1 = super().at(coef), self.settings.l1
        if l1 is None:
            return point
        pull = np.where(coef == 0, -np.clip(point.gradient, -l1, l1), l1 * np.sign(coef))
        return point._replace(gradient=point.gradient + pull)


def hessian_free(rows: Rows, baseline: Baseline, settings: Settings) -> Summary:
    assert isinstance(rows, Part) and settings.l2 is not None
    if settings.l2.ndim == 2:  # A direct solve met collinear terms, and the basis has changed.
        return newton(rows, baseline, settings)
    if (used := used_slots(rows)).mean() < 0.5:
        if rows.size > LARGEST_DIRECT:  # Too wide for a change of basis.
            settings = settings._replace(pivot_floor=0)
        return solve_within(hessian_free, rows, baseline, settings, used)
    objective, run = _Lasso(rows, settings, baseline.total_weight), Run(settings)
    with np.errstate(all="ignore"), serial_blas():
        smooth = settings.l1 is None and settings.max_iter > 0
        warm = row_space_start(rows, baseline, settings) if smooth else None
        point, done = first_point(objective, baseline, run, hessian=False, warm=warm), False
        if smooth:
            point, done = limited_memory(rows, objective, point, run)
        reason, point = (
            (Stop.CONVERGED, point) if done else _descend(rows, objective, baseline, point, run)
        )
        return run.stop(reason, point.coef, point.loss - objective.penalty(point.coef))


def _descend(
    part: Part, objective: Objective, baseline: Baseline, point: Point, run: Run
) -> tuple[Stop, Point]:
    settings, direct = objective.settings, direct_size(part)
    preconditioner, decrement = None, math.inf
    while point.finite and not run.exhausted:
        curvature = part.curvature(point.coef)
        if preconditioner is None or decrement > 0.02 or preconditioner.lopsided:
            preconditioner = Preconditioner(
                objective, curvature, part.design.dense_size <= _LARGEST_BLOCK
            )
        slots = working_slots(part, point, preconditioner.diagonal, settings, direct)
        if slots is not None:
            solver = newton if settings.l1 is None else Proximal()
            task = settings._replace(start=point.coef, max_iter=100, watch=None, trace=False)
            here = baseline._replace(coef=point.coef, loss=math.inf)
            reason, coef, *_ = solve_within(solver, part, here, task, slots)
            point = objective.at(coef)
            if reason != Stop.CONVERGED:
                run.record(point.coef, point.loss)
                return Stop(reason), point
            done = _only_rounding(point.gradient, settings, ~np.tile(slots, part.blocks))
        else:
            step, products = conjugate_step(objective, point, curvature, preconditioner)
            if products > _MANY_PRODUCTS or len(run.objectives) > _MANY_STEPS:
                direct = LARGEST_DIRECT
            decrement = objective.decrement(point, step)
            if (lower := _projected_search(objective, point, step)) is None:
                return Stop.CONVERGED if decrement <= settings.tol else Stop.STALLED, point
            point = lower
            # Truncated steps understate the decrement, so the gradient has to agree.
            done = (
                max(decrement / 10, preconditioner.worst_size(point, whitened=True)) <= settings.tol
            )
        run.record(point.coef, point.loss)
        if done:
            return Stop.CONVERGED, point
    return Stop.ITERATIONS if point.finite else Stop.NOT_FINITE, point


def _only_rounding(gradient: Array, settings: Settings, outside: Array) -> bool:
    return settings.l1 is None or bool((np.abs(gradient) <= 1e-9 * settings.l1)[outside].all())


def _projected_search(objective: Objective, point: Point, step: Array) -> Point | None:
    """Halves the step until it descends. A penalised coefficient stops at zero."""
    side = allowed_signs(point, objective.settings)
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
