"""Preconditioned L-BFGS: the fast route where Hessians are dear and the penalty, if any, is smooth.

Unlike conjugate gradients it does not start afresh at each Newton step, and so takes about half the
passes. SciPy's L-BFGS-B spends longer on each step than a sparse pass takes.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator

import numpy as np
lazy from scipy.linalg.blas import daxpy

from fastlogit.backends.blas import serial_blas
from fastlogit.common import Array
from fastlogit.solvers.costs import dense_blocks_in_steps, newton_in_steps
from fastlogit.solvers.newton import first_point, newton
from fastlogit.solvers.objective import Objective, Point, line_search
from fastlogit.solvers.preconditioner import Preconditioner
from fastlogit.solvers.rows import Part, Rows
from fastlogit.solvers.task import Baseline, Run, Settings, Stop, Summary

_MEMORY = 5


def head_start(rows: Rows, baseline: Baseline, settings: Settings) -> Summary:
    """L-BFGS for as long as it is quick, and then Newton. Without a penalty Newton always has the
    last word, since only a Hessian can rule out collinear and separated terms."""
    assert isinstance(rows, Part)
    objective, run = Objective(rows, settings, baseline.total_weight), Run(settings)
    with np.errstate(all="ignore"), serial_blas():
        start = first_point(objective, baseline, run, hessian=False)
        point, done = limited_memory(rows, objective, start, run)
        if done and settings.l2 is not None:
            return run.stop(Stop.CONVERGED, point.coef, point.loss - objective.penalty(point.coef))
    left = settings.max_iter - (len(run.objectives) - 1)
    last = newton(rows, baseline, settings._replace(start=point.coef, close=done, max_iter=left))
    # Trouble is studied on Newton's own way, which stops before the iterates run off.
    return (
        run.followed_by(last) if last.stop == Stop.CONVERGED else newton(rows, baseline, settings)
    )


def limited_memory(part: Part, objective: Objective, point: Point, run: Run) -> tuple[Point, bool]:
    """The point reached, and whether it is the optimum. An iteration cuts the decrement tenfold,
    and one that takes too many steps ends the attempt."""
    settings = objective.settings
    # Where the classes' coefficients sum to zero, steps keep them so, and need no gauge.
    level = (lambda v: v) if settings.gauge is None else part.centred
    objective = Objective(part, settings._replace(gauge=None), objective.total_weight)
    patience = min(newton_in_steps(part) / 5, 50)
    # With two classes and no sparse term, the dense block would be the whole Hessian.
    whole = part.size == part.design.dense_size
    price = math.inf if whole else dense_blocks_in_steps(part)
    whitened = price < 5
    while point.finite and not run.exhausted:
        preconditioner = Preconditioner(objective, part.curvature(point.coef), whitened)
        if preconditioner.lopsided:
            break
        # Whitening brings an iteration down to about seven steps, and some four are left.
        limit = patience if whitened else min(patience, 7 + price / 4)
        first_loss, mark, steps = point.loss, math.inf, 0
        for point, decrement in _steps(objective, point, preconditioner, level):  # noqa: B020
            done = _arrived(settings, preconditioner, point, decrement)
            slow = steps >= limit
            stale = point.loss < first_loss / 4  # Curvature falls with the loss.
            if done or slow or stale or decrement <= mark / 10:
                if steps:
                    run.record(point.coef, point.loss)
                if done or steps >= patience or run.exhausted:
                    return point, done
                if slow or stale:
                    whitened |= slow
                    break
                mark, steps = decrement, 0
            steps += 1
        else:
            run.record(point.coef, point.loss)
            break
    return point, False


def _arrived(settings: Settings, bounds: Preconditioner, point: Point, decrement: float) -> bool:
    """The decrement is only an estimate. A ridge bounds the true one, and otherwise the margin
    lets a single Hessian confirm it."""
    if settings.l2 is None:
        return decrement <= settings.tol / 30
    return decrement <= settings.tol and bounds.worst_size(point) <= settings.tol


def _steps(
    objective: Objective,
    point: Point,
    preconditioner: Preconditioner,
    level: Callable[[Array], Array],
) -> Iterator[tuple[Point, float]]:
    """Each point and its estimated decrement, until no step descends."""
    root = preconditioner.root(objective.free)
    gradient = root.transposed_times(level(point.gradient))
    pairs: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
    while True:
        white = _direction(gradient, pairs)
        step = level(root.times(white))
        yield point, objective.decrement(point, step)
        if (lower := line_search(objective, point, step, stretch=False, hessian=False)) is None:
            return
        white *= (lower.coef - point.coef).dot(step) / step.dot(step)
        change = (after := root.transposed_times(level(lower.gradient))) - gradient
        if (curvature := white.dot(change)) > 0:
            pairs.append((white, change, curvature))
        point, gradient = lower, after


def _direction(gradient: Array, pairs: deque[tuple[Array, Array, float]]) -> Array:
    """The two-loop recursion, from steps, their changes of gradient and the two's products."""
    x, shares = -gradient, []
    for step, change, curvature in reversed(pairs):
        shares.append(step.dot(x) / curvature)
        daxpy(change, x, a=-shares[-1])
    if pairs:
        _, change, curvature = pairs[-1]
        x *= curvature / change.dot(change)
    for step, change, curvature in pairs:
        daxpy(step, x, a=shares.pop() - change.dot(x) / curvature)
    return x
