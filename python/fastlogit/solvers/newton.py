"""Newton's method (IRLS): the tuned C++ loop where it can run, and the plain one elsewhere.

The stopping rules are those of `solvers/newton.hpp`, which gives their reasons.
"""

import math
from typing import Any

import numpy as np

from fastlogit.common import Array
from fastlogit.solvers.objective import Objective, Point, line_search
from fastlogit.solvers.rows import Part, Rows
from fastlogit.solvers.task import Baseline, Run, Settings, Stop, Summary

FINITE_MOVE = 0.5
TAIL_DECREMENT = 1e-4


def newton(rows: Rows, baseline: Baseline, settings: Settings) -> Summary:
    diagonal_penalty = settings.l2 is None or settings.l2.ndim == 1
    if isinstance(rows, Part) and rows.engine.kind == "cpp" and diagonal_penalty:
        kernel: Any = rows.kernel
        return Summary(*kernel.minimize(rows.outcome, baseline, settings))
    with np.errstate(all="ignore"):
        objective, run = Objective(rows, settings, baseline.total_weight), Run(settings)
        return descend(objective, _first_point(objective, baseline, run), run)


def descend(objective: Objective, point: Point, run: Run) -> Summary:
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
        step, regular = newton_step(point, max(settings.pivot_floor, 1e-14))
        if not regular and settings.pivot_floor > 0:
            return stop(Stop.SINGULAR)

        decrement = objective.decrement(point, step)
        small = decrement <= settings.tol
        tail = last_decrement / 4 < decrement <= TAIL_DECREMENT
        if small or (tail and decrement <= settings.suspect_below):
            move = largest_move(objective.rows, point.coef, step)
            if small and (move <= final_move or last_move <= move < 1e-3):
                return _converge(objective, point, step, run) if regular else stop(Stop.FLAT, step)
            if move >= FINITE_MOVE and decrement <= min(settings.suspect_below, TAIL_DECREMENT):
                return stop(Stop.DIVERGING, step)
            last_move = move

        if run.exhausted:
            return stop(Stop.ITERATIONS, step)
        if (lower := line_search(objective, point, step, tail or not regular)) is None:
            settled = small and regular and last_move < 1e-3
            return _converge(objective, point, step, run) if settled else stop(Stop.STALLED, step)
        point, last_decrement = lower, decrement
        run.record(point.coef, point.loss)


def newton_step(point: Point, floor: float) -> tuple[Array, bool]:
    """-H^-1 g, and whether every squared pivot was above `floor`. If not, the step is damped."""
    from scipy.linalg.lapack import dpotrf, dpotrs

    diagonal = point.hessian.diagonal()
    scale = np.where(diagonal > 1e-200, diagonal, 1.0) ** -0.5
    for damping in 0, 1e-12, 1e-9, 1e-6, 1e-3:
        unit = point.hessian * scale * scale[:, None]
        unit.flat[:: len(unit) + 1] += damping
        factor, failed = dpotrf(unit.T, lower=True, overwrite_a=True)
        if not failed and factor.diagonal().min() ** 2 > (damping / 2 or floor):
            break
    return -scale * dpotrs(factor, scale * point.gradient, lower=True)[0], damping == 0


def largest_move(rows: Rows, coef: Array, step: Array) -> float:
    return rows.total(lambda part: part.kernel.largest_move(part.outcome, coef, step), max)


def _converge(objective: Objective, point: Point, step: Array, run: Run) -> Summary:
    """The step that passed the last test costs no pass, and the quadratic model gives its loss."""
    coef = point.coef + step
    run.objectives[-1] = point.loss + float(point.gradient @ step) / 2
    if run.path:
        run.path[-1] = coef
    hessian = point.hessian if objective.settings.want_hessian else None
    return run.stop(
        Stop.CONVERGED, coef, run.objectives[-1] - objective.penalty(coef), step, hessian
    )


def _first_point(objective: Objective, baseline: Baseline, run: Run) -> Point:
    start = objective.settings.start
    if start is None and objective.settings.max_iter > 0:
        start = _warm_start(objective, baseline)
        if start is not None:
            run.record(baseline.coef, baseline.loss)
    point = objective.at(baseline.coef if start is None else start, hessian=True)
    if own_start := not run.objectives:
        run.record(point.coef, point.loss)
    good = point.finite and point.loss <= baseline.loss + point.noise
    if poor := start is not None and not good and not run.exhausted:
        point = objective.at(baseline.coef, hessian=True)
    if poor or not own_start:
        run.record(point.coef, point.loss)
    return point


def _warm_start(objective: Objective, baseline: Baseline) -> Array | None:
    """The fit of a sample, under a prior worth about one of its rows."""
    sample, settings = objective.rows.sample, objective.settings
    if sample is objective.rows:
        sample = sample.take(slice(None, None, 17))  # A prime, to miss the usual periods.
    rarer = sample.design.rows * min(baseline.event_rate, 1 - baseline.event_rate)
    if sample.design.rows < 2000 or rarer < 3 * len(baseline.coef):
        return None
    loss, _, _ = sample.evaluate(baseline.coef)
    weights = sample.outcome.weights
    weight = float(sample.design.rows if weights is None else weights.sum(dtype=float))
    if not weight > 0:
        return None
    prior = np.full(len(baseline.coef), 0.25 * weight / sample.design.rows)
    if settings.l2 is not None and settings.l2.ndim == 1:
        prior += settings.l2 * weight / baseline.total_weight
    rough = Settings(1e-2, 12, l2=prior, held=settings.held, pivot_floor=0, suspect_below=0)
    return newton(sample, baseline._replace(loss=loss, total_weight=weight), rough).coef
