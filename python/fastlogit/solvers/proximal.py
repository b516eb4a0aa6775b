"""Proximal Newton: each step minimises the quadratic model plus the l1 penalty, exactly.

Rows in memory go to the C++ loop where it can run. `solvers/proximal.hpp` gives the rules' reasons.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from fastlogit.backends.blas import serial_blas
from fastlogit.common import Array
from fastlogit.solvers.cholesky import Cholesky
from fastlogit.solvers.newton import TAIL_DECREMENT, first_point, largest_move, warm_start
from fastlogit.solvers.objective import Objective, Point, line_search, secant_update
from fastlogit.solvers.rows import Part, Rows, Sums, evaluate
from fastlogit.solvers.task import Baseline, Run, Settings, Stop, Summary

# Below this many rows times terms squared, a new Hessian costs less than the step that it saves.
_CHEAP_HESSIAN = 3e7
_MOST_ROUNDS = 200


class Proximal:
    """A solver that remembers its last point and Hessian. Along a path of penalties on the same
    rows, the next fit then takes its first step without a pass, and measures curvature seldom."""

    def __init__(self) -> None:
        self.coef = self.anchor = np.zeros(0)  # The Hessian was measured at the anchor.
        self.sums = Sums(math.nan, np.zeros(0), None)
        self._in_core: Any = None

    def __call__(self, rows: Rows, baseline: Baseline, settings: Settings) -> Summary:
        if isinstance(rows, Part) and rows.engine.kind == "cpp":
            core: Any = rows.engine.module
            kernel: Any = rows.kernel
            self._in_core = self._in_core or core.Memory()
            return Summary(*kernel.minimize(rows.outcome, baseline, settings, self._in_core))
        with np.errstate(all="ignore"), serial_blas():
            objective = _Remembering(self, rows, settings, baseline.total_weight)
            run = Run(settings)
            if len(self.coef):
                point = objective.at(self.coef)
                run.record(point.coef, point.loss)
            else:
                point = first_point(
                    objective, baseline, run, True, warm_start(objective, baseline, Proximal())
                )
            return self._descend(objective, point, run)

    def _descend(self, objective: _Remembering, point: Point, run: Run) -> Summary:
        settings = objective.settings
        l1 = objective.l1
        sample = objective.rows.sample
        cheap = sample is objective.rows and sample.design.rows * len(l1) ** 2 < _CHEAP_HESSIAN
        last_decrement = 0.0
        while True:
            if not (point.finite and np.isfinite(self.sums.hessian).all()):
                return run.stop(Stop.NOT_FINITE, point.coef, self.sums.loss)
            smooth = objective.smooth()
            if settings.l1 is not None:
                target = quadratic_minimum(smooth, l1, settings.l2, sample)
            elif (factor := Cholesky(smooth.hessian, max(settings.pivot_floor, 1e-14))).regular:
                target = point.coef - factor.solve(smooth.gradient)
            else:
                return run.stop(Stop.STALLED, point.coef, self.sums.loss)
            step = target - point.coef
            squared = max(float(step @ smooth.hessian @ step), 0)
            decrement = math.sqrt(squared / objective.total_weight)
            steady = last_decrement > 0 and decrement > last_decrement / 5
            final_move = math.sqrt(settings.tol) if steady else 0.1
            if (
                decrement <= settings.tol
                and largest_move(objective.rows, point.coef, step, final_move) <= final_move
            ):
                loss = (
                    self.sums.loss + self.sums.gradient @ step + step @ self.sums.hessian @ step / 2
                )
                return run.converge(target, loss, loss + objective.penalty(target), step)
            if run.exhausted:
                return run.stop(Stop.ITERATIONS, point.coef, self.sums.loss)
            # By convexity the objective falls at least this fast along the step.
            slope = min(
                smooth.gradient @ step + l1 @ (np.abs(target) - np.abs(point.coef)), -squared
            )
            start = point._replace(gradient=slope * step / (step @ step))
            before = self.sums
            slow = last_decrement > 0 and decrement > last_decrement / 12
            drifted = np.abs(target - self.anchor).max() > 1
            refresh = cheap or slow or drifted or _is_lopsided(self.sums.hessian, sample.blocks)
            tail = steady and decrement <= TAIL_DECREMENT
            if (lower := line_search(objective, start, step, tail, hessian=refresh)) is None:
                return run.stop(Stop.STALLED, point.coef, before.loss)
            if not refresh:
                secant_update(
                    self.sums.hessian, lower.coef - point.coef, self.sums.gradient - before.gradient
                )
            point, last_decrement = lower, decrement
            run.record(point.coef, point.loss)


def _is_lopsided(hessian: Array, blocks: int) -> bool:
    """Whether an outlying row may supply a term's curvature."""
    diagonal = hessian.diagonal().reshape(blocks, -1)
    return bool(diagonal.max() > 300 * diagonal[:, 0].mean())


class _Remembering(Objective):
    """The whole objective, with a subgradient. The solver keeps the unpenalised sums."""

    def __init__(
        self, solver: Proximal, rows: Rows, settings: Settings, total_weight: float
    ) -> None:
        super().__init__(rows, settings, total_weight)
        self.solver = solver
        self.l1 = np.zeros(rows.sample.size) if settings.l1 is None else settings.l1

    def at(self, coef: Array, hessian: bool = False) -> Point:
        solver = self.solver
        if hessian or coef is not solver.coef:
            sums = evaluate(self.rows, coef, hessian)
            solver.coef, solver.anchor = coef, coef if hessian else solver.anchor
            solver.sums = sums if hessian else sums._replace(hessian=solver.sums.hessian)
        point = self.point(coef, solver.sums._replace(hessian=None))
        return point._replace(gradient=point.gradient + self.l1 * np.sign(coef))

    def smooth(self) -> Point:
        """At the last point evaluated."""
        sums = self.solver.sums
        return self.point(self.solver.coef, sums._replace(hessian=sums.hessian.copy()))


def quadratic_minimum(point: Point, l1: Array, l2: Any, sample: Part) -> Array:
    """Coordinate descent finds which coefficients are zero. It crawls on correlated columns, so
    the working set of the others is then solved for directly, as far as their signs hold."""
    coef = point.coef.copy()
    gradient = point.gradient.copy()
    hessian = point.hessian
    hessian = hessian if hessian.flags.f_contiguous else hessian.T
    descend = partial(sample.engine.module.descend_coordinates, hessian, l1, 50, coef, gradient)
    solved = False
    for _ in range(_MOST_ROUNDS):
        if descend() == 0 and solved:
            break
        # Signs may change again after a quiet sweep, and sweeps are cheap beside a factoring.
        for _ in range(np.count_nonzero(coef) // 32):
            descend()
        if sample.blocks > 1:
            shift = _common_shift(*(v.reshape(sample.blocks, -1) for v in (coef, l1, l2)))
            coef -= shift
            gradient -= hessian @ shift
        solved = _solve_nonzero(hessian, l1, coef, gradient)
    return coef


def _common_shift(coef: Array, l1: Array, l2: Array) -> Array:
    """Shifting a term alike in every class changes only its penalty, so the Hessian is singular
    that way. The best shift is a median of the coefficients and of the points where the ridge
    would balance each count of signs."""
    classes = len(coef)
    signs = np.linspace(-1, 1, classes + 1)[:, None]
    balances = coef.mean(axis=0) + signs * l1[0] / np.maximum(l2[0], 1e-200)
    return np.tile(np.sort(np.vstack([coef, balances]), axis=0)[classes] * (l1[0] > 0), classes)


def _solve_nonzero(hessian: Array, l1: Array, coef: Array, gradient: Array) -> bool:
    """Minimises over the nonzero terms, in place, and says whether it did so accurately. A term
    that reaches zero is pinned there: to let it back in before the others adjust would zigzag."""
    working = np.flatnonzero((coef != 0) | (l1 == 0))
    if not len(working):
        return True
    columns, now = hessian[:, working], coef[working]
    factor, signs = Cholesky(columns[working], 1e-14), np.sign(now) * (l1[working] > 0)
    step = -factor.solve(gradient[working] + l1[working] * signs)
    pins: dict[int, Array] = {}  # How the free terms follow when each pinned one moves by 1.
    while (room := np.where(signs * step < 0, -now / step, np.inf)).min() < 1:
        j = int(room.argmin())
        now += room[j] * step
        follow = factor.solve(np.eye(1, len(now), j)[0])
        for i, earlier in pins.items():
            follow -= follow[i] * earlier
        now[j], pins[j] = 0, follow / follow[j]
        step = (1 - room[j]) * (step - step[j] * pins[j])
    gradient += columns @ (now + step - coef[working])
    coef[working] = now + step
    return factor.regular or not pins
