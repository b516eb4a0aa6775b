"""A Newton step from Hessian-vector products, by preconditioned conjugate gradients."""

import math
from typing import Any

import numpy as np
lazy from scipy.sparse.linalg import LinearOperator, cg

from fastlogit.common import Array
from fastlogit.solvers.objective import Objective, Point
from fastlogit.solvers.preconditioner import Preconditioner
from fastlogit.solvers.rows import Curvature
from fastlogit.solvers.task import Settings

_MOST_PRODUCTS = 1000  # For one solve.
_ROUNDS = 4


def conjugate_step(
    objective: Objective, point: Point, curvature: Curvature, preconditioner: Preconditioner
) -> tuple[Array, int]:
    """The step, and how many products it took."""
    settings, size = objective.settings, preconditioner.size(point)
    free, damping, products = objective.free, 0.0, 0
    if settings.l1 is not None:
        free &= (point.coef != 0) | (point.gradient != 0) | (settings.l1 == 0)
        damping = min(size, 0.1)  # There may be more free terms than the rows can tell apart.

    def hessian_times(v: Array) -> Array:
        nonlocal products
        products += 1
        return np.asarray(curvature.product(v) + objective.pull(v))

    root = preconditioner.root(free)

    def whitened(v: Array) -> Array:
        return root.transposed_times(hessian_times(root.times(v))) + damping * v

    operator = LinearOperator((len(free), len(free)), whitened, dtype=float)
    # Solve only as well as the quadratic model deserves, and no better than `tol` needs.
    needed = 0.3 * settings.tol / (preconditioner.worst_size(point, whitened=True) or 1)
    goal, step = -root.transposed_times(point.gradient), np.zeros(len(free))
    enough = min(max(math.sqrt(size), needed), 0.25) * float(np.linalg.norm(goal))
    for _ in range(_ROUNDS):
        step += root.times(cg(operator, goal, rtol=0, atol=enough, maxiter=_MOST_PRODUCTS)[0])
        # Terms that would cross zero stop there, and the others adjust to that.
        crossing = (point.coef + step) * allowed_signs(point, settings) < 0
        if not crossing.any():
            break
        step[crossing], free[crossing] = -point.coef[crossing], False
        root = preconditioner.root(free)
        goal = -root.transposed_times(point.gradient + hessian_times(step))
    downhill = point.gradient @ step < 0
    return step if downhill else -point.gradient / preconditioner.diagonal, products


def allowed_signs(point: Point, settings: Settings) -> Any:
    """The sign that each coefficient under an l1 penalty may have after a step."""
    if settings.l1 is None:
        return 0
    return (settings.l1 > 0) * np.sign(np.where(point.coef == 0, -point.gradient, point.coef))
