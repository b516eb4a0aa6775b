"""Penalised fits of more terms than a Hessian can hold.

A ridge starts with L-BFGS. Otherwise, or when that is slow, Newton's steps come from conjugate
gradients. Under an l1 penalty they keep to the terms that are nonzero or want to be, and stop at
zero; while those are few, they are solved for directly. The test is on every term's gradient.
"""

import math
from functools import cached_property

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
from fastlogit.solvers.row_space import RowSpace
from fastlogit.solvers.rows import Part, Rows, Sums, sums_of_squares
from fastlogit.solvers.task import Baseline, Run, Settings, Stop, Summary
from fastlogit.solvers.working_set import solve_within, used_slots, working_slots

# After this many steps, or products in one, the problem is hard and a Hessian pays after all.
_MANY_STEPS, _MANY_PRODUCTS = 20, 100
_LARGEST_BLOCK = 200  # Of dense terms that are whitened.


class _Memory:
    """What a fit leaves to the next along a path of penalties on the same rows."""

    def __init__(self, part: Part) -> None:
        self.part = part
        self.row_space: RowSpace | None = None
        self._last: tuple[Array, Sums] | None = None

    def sums(self, coef: Array) -> Sums:
        if self._last is None or not np.array_equal(coef, self._last[0]):
            self._last = coef, self.part.evaluate(coef)
        return self._last[1]

    @cached_property
    def greatest_curvature(self) -> Array:
        return np.tile(np.maximum(sums_of_squares(self.part) / 4, 1e-300), self.part.blocks)


class _Penalised(Objective):
    """The gradient is the smallest subgradient."""

    def __init__(self, memory: _Memory, settings: Settings, total_weight: float) -> None:
        super().__init__(memory.part, settings, total_weight)
        self.memory = memory

    def at(self, coef: Array, hessian: bool = False) -> Point:
        point, l1 = self.point(coef, self.memory.sums(coef)), self.settings.l1
        if l1 is None:
            return point
        pull = np.where(coef == 0, -np.clip(point.gradient, -l1, l1), l1 * np.sign(coef))
        return point._replace(gradient=point.gradient + pull)


class HessianFree:
    def __init__(self) -> None:
        self._memory: _Memory | None = None

    def __call__(self, rows: Rows, baseline: Baseline, settings: Settings) -> Summary:
        assert isinstance(rows, Part) and settings.l2 is not None
        if settings.l2.ndim == 2:  # A direct solve met collinear terms, and the basis has changed.
            return newton(rows, baseline, settings)
        if (used := used_slots(rows)).mean() < 0.5:
            if rows.size > LARGEST_DIRECT:  # Too wide for a change of basis.
                settings = settings._replace(pivot_floor=0)
            return solve_within(HessianFree(), rows, baseline, settings, used)
        if self._memory is None or self._memory.part is not rows:
            self._memory = _Memory(rows)
        objective, run = _Penalised(self._memory, settings, baseline.total_weight), Run(settings)
        with np.errstate(all="ignore"), serial_blas():
            if settings.l1 is None and settings.max_iter > 0:
                point, done = _ridge(objective, baseline, run)
            else:
                point, done = first_point(objective, baseline, run, hessian=False), False
            reason, point = (
                (Stop.CONVERGED, point) if done else _descend(objective, baseline, point, run)
            )
            return run.stop(reason, point.coef, point.loss - objective.penalty(point.coef))


def _ridge(objective: _Penalised, baseline: Baseline, run: Run) -> tuple[Point, bool]:
    """The point that the quick routes reach, and whether it is the optimum."""
    memory, settings, l2 = objective.memory, objective.settings, objective.settings.l2
    assert l2 is not None
    space = memory.row_space = memory.row_space or RowSpace.of(memory.part, settings)
    warm, solved = space.solve(baseline, settings) if space else (None, False)
    point = first_point(objective, baseline, run, hessian=False, warm=warm)
    # The small fit has settled the intercepts, and the ridge bounds how far off the slopes are.
    if warm is not None and solved and np.array_equal(point.coef, warm):
        step = np.divide(-point.gradient, l2, out=np.zeros(len(l2)), where=l2 > 0)
        if objective.decrement(point, step) <= settings.tol:
            return point, True
    return limited_memory(memory.part, objective, point, run)


def _descend(
    objective: _Penalised, baseline: Baseline, point: Point, run: Run
) -> tuple[Stop, Point]:
    part, settings = objective.memory.part, objective.settings
    direct, diagonal = direct_size(part), objective.memory.greatest_curvature + objective.diagonal()
    preconditioner, decrement = None, math.inf
    while point.finite and not run.exhausted:
        slots = working_slots(part, point, diagonal, settings, direct)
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
            decrement = math.inf
        else:
            curvature = part.curvature(point.coef)
            if preconditioner is None or decrement > 0.02 or preconditioner.lopsided:
                preconditioner = Preconditioner(
                    objective, curvature, part.design.dense_size <= _LARGEST_BLOCK
                )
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
