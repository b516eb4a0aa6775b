"""Preconditioned L-BFGS: the fast route for wide data under a ridge. Unlike conjugate gradients, it
does not start afresh at each Newton step, and so takes about half the passes.

SciPy's L-BFGS-B spends longer on each step than a sparse pass takes.
"""

from collections import deque

import numpy as np

from fastlogit.common import Array
from fastlogit.solvers.objective import Objective, Point, line_search
from fastlogit.solvers.preconditioner import Preconditioner
from fastlogit.solvers.rows import Part
from fastlogit.solvers.task import Run

_MEMORY = 5
# An iteration cuts the decrement tenfold. One that takes more steps than this is too slow.
_PATIENCE = 25


def limited_memory(part: Part, objective: Objective, point: Point, run: Run) -> tuple[Point, bool]:
    """The point reached, and whether it is the optimum."""
    tol = objective.settings.tol
    while not run.exhausted:
        preconditioner = Preconditioner(objective, part.curvature(point.coef))
        if preconditioner.lopsided:
            break
        root = preconditioner.root(objective.free)
        gradient = root.transposed_times(point.gradient)
        pairs: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
        stale_below, mark, steps = point.loss / 4, np.inf, 0
        while point.loss >= stale_below:  # Curvature falls with the loss.
            white = -_solve(gradient, pairs)
            step = root.times(white)
            decrement = objective.decrement(point, step)
            done = decrement <= tol and preconditioner.worst_size(point) <= tol
            if done or decrement <= mark / 10 or steps == _PATIENCE:
                if steps:
                    run.record(point.coef, point.loss)
                if done or steps == _PATIENCE or run.exhausted:
                    return point, done
                mark, steps = decrement, 0
            if (lower := line_search(objective, point, step, stretch=False, hessian=False)) is None:
                run.record(point.coef, point.loss)
                return point, False
            white *= (lower.coef - point.coef).dot(step) / step.dot(step)
            change = (after := root.transposed_times(lower.gradient)) - gradient
            if (curvature := white.dot(change)) > 0:
                pairs.append((white, change, curvature))
            point, gradient, steps = lower, after, steps + 1
        run.record(point.coef, point.loss)
    return point, False


def _solve(gradient: Array, pairs: deque[tuple[Array, Array, float]]) -> Array:
    """The two-loop recursion, from steps, their changes of gradient and the two's products."""
    from scipy.linalg.blas import daxpy

    x, shares = gradient.copy(), []
    for step, change, curvature in reversed(pairs):
        shares.append(step.dot(x) / curvature)
        daxpy(change, x, a=-shares[-1])
    if pairs:
        _, change, curvature = pairs[-1]
        x *= curvature / change.dot(change)
    for step, change, curvature in pairs:
        daxpy(step, x, a=shares.pop() - change.dot(x) / curvature)
    return x
