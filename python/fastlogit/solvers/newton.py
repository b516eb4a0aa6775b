"""Newton's method (IRLS): the tuned C++ loop where it can run, and the plain one elsewhere.

The stopping rules are those of `solvers/newton.hpp`, which gives their reasons.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastlogit.backends.blas import serial_blas
from fastlogit.common import Array
from fastlogit.solvers.cholesky import Cholesky
from fastlogit.solvers.objective import Objective, Point, line_search
from fastlogit.solvers.rows import Part, Rows, thinned
from fastlogit.solvers.task import Baseline, Run, Settings, Solver, Stop, Summary

FINITE_MOVE = 0.5
TAIL_DECREMENT = 1e-4

# From a point, its factored Hessian and whether to stretch the step, to a lower point, recorded.
Advance = Callable[[Point, Cholesky, bool], Point | None]


def newton(rows: Rows, baseline: Baseline, settings: Settings) -> Summary:
    diagonal_penalty = settings.l2 is None or settings.l2.ndim == 1
    if isinstance(rows, Part) and rows.engine.kind == "cpp" and diagonal_penalty:
        kernel: Any = rows.kernel
        return Summary(*kernel.minimize(rows.outcome, baseline, settings, None))
    with np.errstate(all="ignore"), serial_blas():
        objective = Objective(rows, settings, baseline.total_weight)
        run = Run(settings)
        point = first_point(objective, baseline, run, True, warm_start(objective, baseline, newton))
        return descend(objective, point, run, partial(newton_advance, objective, run))


def descend(objective: Objective, point: Point, run: Run, advance: Advance) -> Summary:
    """Tests each point that `advance` reaches, and says why it stopped."""
    settings = objective.settings
    final_move = min(
        FINITE_MOVE, settings.tol if settings.want_hessian else math.sqrt(settings.tol)
    )
    last_decrement = last_move = math.inf

    def stop(reason: Stop, step: Array | None = None) -> Summary:
        return run.stop(reason, point.coef, point.loss - objective.penalty(point.coef), step)

    while True:
        if not (point.finite and np.isfinite(point.hessian).all()):
            return stop(Stop.NOT_FINITE)
        hessian = Cholesky(point.hessian, max(settings.pivot_floor, 1e-14))
        step, regular = -hessian.solve(point.gradient), hessian.regular
        if not regular and settings.pivot_floor > 0:
            return stop(Stop.SINGULAR)

        decrement = objective.decrement(point, step)
        if regular and _proves_last(objective, step, decrement):
            return _converge(objective, point, step, run)
        small = decrement <= settings.tol
        tail = last_decrement / 4 < decrement <= TAIL_DECREMENT
        if small or (tail and decrement <= settings.suspect_below):
            move = largest_move(objective.rows, point.coef, step, final_move)
            if small and (move <= final_move or last_move <= move < 1e-3):
                return _converge(objective, point, step, run) if regular else stop(Stop.FLAT, step)
            if move >= FINITE_MOVE and decrement <= min(settings.suspect_below, TAIL_DECREMENT):
                return stop(Stop.DIVERGING, step)
            last_move = move

        if run.exhausted:
            return stop(Stop.ITERATIONS, step)
        if (lower := advance(point, hessian, tail or not regular)) is None:
            settled = small and regular and last_move < 1e-3
            return _converge(objective, point, step, run) if settled else stop(Stop.STALLED, step)
        point, last_decrement = lower, decrement


def newton_advance(
    objective: Objective, run: Run, point: Point, hessian: Cholesky, stretch: bool
) -> Point | None:
    step = -hessian.solve(point.gradient)
    # Moving a row's log-odds by u changes its curvature by a factor of at most exp(u).
    keep = not (stretch or objective.settings.want_hessian) and _bound(objective.rows, step) < 0.01
    if lower := line_search(objective, point, step, stretch, hessian=not keep):
        run.record(lower.coef, lower.loss)
    return lower._replace(hessian=point.hessian) if lower and keep else lower


def largest_move(rows: Rows, coef: Array, step: Array, enough: float = 0) -> float:
    """Or a bound on it, if that is known without a pass and is small enough."""
    if (bound := _bound(rows, step)) <= enough:
        return bound
    return rows.total(lambda part: part.kernel.largest_move(part.outcome, coef, step), max)


def _proves_last(objective: Objective, step: Array, decrement: float) -> bool:
    """A Newton step that moves no row by more than a small u leaves u / 2 of the decrement. Where
    passes are dear, that spares the one that would confirm it."""
    settings, move = objective.settings, _bound(objective.rows, step)
    return not settings.want_hessian and move < 0.02 and decrement * move / 2 <= settings.tol / 50


def _bound(rows: Rows, step: Array) -> float:
    if rows.known is None:
        return math.inf
    return (4 if rows.sample.blocks > 1 else 1) * rows.known.radius * math.hypot(*step)


def _converge(objective: Objective, point: Point, step: Array, run: Run) -> Summary:
    coef = point.coef + step
    value = point.loss + float(point.gradient @ step) / 2
    hessian = point.hessian if objective.settings.want_hessian else None
    return run.converge(coef, value - objective.penalty(coef), value, step, hessian)


def first_point(
    objective: Objective, baseline: Baseline, run: Run, hessian: bool, warm: Array | None = None
) -> Point:
    """Records the start, and leaves at once one that is worse than the baseline."""
    start = objective.settings.start if warm is None else warm
    point = objective.at(baseline.coef if start is None else start, hessian)
    run.record(*((point.coef, point.loss) if warm is None else (baseline.coef, baseline.loss)))
    good = point.finite and point.loss <= baseline.loss + point.noise
    if poor := start is not None and not good and not run.exhausted:
        point = objective.at(baseline.coef, hessian)
    if poor or warm is not None:
        run.record(point.coef, point.loss)
    return point


def warm_start(objective: Objective, baseline: Baseline, solver: Solver) -> Array | None:
    """The fit of a sample, under a prior worth about one of its rows."""
    settings = objective.settings
    if settings.start is not None or settings.max_iter == 0:
        return None
    if objective.rows.known:
        return objective.rows.known.start
    sample = thinned(objective.rows)
    rows, weight = sample.design.rows, sample.weight
    rarer = rows * min(baseline.event_rate, 1 - baseline.event_rate)
    if (
        rows < max(2000, 500 * sample.design.sparse_terms)
        or rarer < 3 * sample.design.size
        or weight == 0
    ):
        return None
    prior = np.full(len(baseline.coef), 0.5 * weight / rows)
    if settings.l2 is not None and settings.l2.ndim == 1:
        prior += settings.l2 * weight / baseline.total_weight
    rough = Settings(1e-2, 12, l2=prior, held=settings.held, pivot_floor=0, suspect_below=0)
    if settings.l1 is not None:
        rough = rough._replace(l1=settings.l1 * weight / baseline.total_weight)
    loss = sample.evaluate(baseline.coef).loss
    return solver(sample, baseline._replace(loss=loss, total_weight=weight), rough).coef
